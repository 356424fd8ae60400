"""Programs, commands and recipes written against a release keep working."""

import json

import pytest

import interface
from helpers import ROOT

RELEASES = sorted((ROOT / "tests/fixtures").glob("release-*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)
def test_nothing_that_was_released_is_broken(release):
    names, options = ((release / it).read_text() for it in (interface.STUB, interface.OPTIONS))
    assert [*interface.broken_names(names, interface.stub())] == []
    assert [*interface.broken_options(json.loads(options), interface.options())] == []


@pytest.mark.parametrize(
    "old, new, culprit",
    [
        ("def gc(", "def collect(", "codemill.gc"),
        ("*, deep=False", "*, thorough=False", "codemill.verify"),
        ("keep=1", "keep=2", "codemill.gc"),
        ("    lossless: object\n", "", "CodeTokenizer.lossless"),
        ("    ray_address: object\n", "", "ray_address"),
        ("UsageError(CodemillError, ValueError, ", "UsageError(CodemillError, ", "UsageError"),
    ],
)
def test_a_broken_name_is_noticed(old, new, culprit):
    stub = interface.stub()
    assert culprit in " ".join(interface.broken_names(stub, stub.replace(old, new)))


@pytest.mark.parametrize(
    "old, new",
    [
        ('"--deep"', '"--thorough"'),
        ('"codemill gc"', '"codemill clean"'),
        ('"best_fit", ', ""),
        ('"0.7"', '"0.8"'),
        ('"revision"', '"version"'),
        ("codemill_stages.fim.Fim", "codemill_stages.fill.Fim"),
    ],
)
def test_a_broken_flag_or_option_is_noticed(old, new):
    text = json.dumps(interface.options())
    assert [*interface.broken_options(json.loads(text), json.loads(text.replace(old, new)))]

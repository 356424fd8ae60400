"""What was written against a release keeps working, or the changelog gives the upgrade step."""

import json

import pytest

import interface
from helpers import ROOT

RELEASES = sorted((ROOT / "tests/fixtures").glob("release-*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)
def test_nothing_that_was_released_is_broken_unannounced(release):
    names, options = ((release / it).read_text() for it in (interface.STUB, interface.OPTIONS))
    breaks = [
        *interface.broken_names(names, interface.stub()),
        *interface.broken_options(json.loads(options), interface.options()),
    ]
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [found for found in breaks if f"`{found.name}`" not in changelog] == []


@pytest.mark.parametrize(
    "old, new, culprit",
    [
        ("def gc(", "def collect(", "gc"),
        ("*, deep=False", "*, thorough=False", "verify"),
        ("keep=1", "keep=2", "gc"),
        ("    lossless: object\n", "", "CodeTokenizer.lossless"),
        ("    ray_address: object\n", "", "ray_address"),
        ("UsageError(CodemillError, ValueError, ", "UsageError(CodemillError, ", "UsageError"),
    ],
)
def test_a_broken_name_is_noticed(old, new, culprit):
    stub = interface.stub()
    breaks = interface.broken_names(stub, stub.replace(old, new))
    assert any(culprit in found.name for found in breaks)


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

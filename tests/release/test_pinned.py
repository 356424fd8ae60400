"""What the first release built and stored. Nothing in its fixtures is ever made again."""

import json
import pickle

import pytest
from pinned import FIXTURES, build, identity, lay_out

import codemill
from helpers import ROOT

PINS = json.loads((FIXTURES / "pins.json").read_text())


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("pinned"))


@pytest.mark.parametrize("name", PINS)
def test_a_recipe_gives_the_version_and_tokens_that_it_gave(sources, tmp_path, name):
    dataset = build(name, sources, tmp_path)
    assert identity(dataset) == PINS[name]


def test_a_version_of_mixed_repositories_is_reproduced(sources, tmp_path):
    stored = codemill.open_dataset(FIXTURES / "mixed")
    again = codemill.reproduce(
        stored, tmp_path, moved={"/fixture": sources}, workers=0, progress=False
    )
    assert identity(again.dataset) == identity(stored)


def test_pickles_still_load(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/fixtures")  # the paths in them are relative
    tokenizer, dataset, windows = (
        pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
        for name in ("tokenizer", "dataset", "windows")
    )
    stored = codemill.open_dataset("format-1/packed")
    text = "def f():\n    return 1\n"
    assert tokenizer.encode(text, "python") == stored.tokenizer.encode(text, "python")
    assert (dataset.version, dataset.tokens().tolist()) == (
        stored.version,
        stored.tokens().tolist(),
    )
    fresh = codemill.Windows(stored, 16, stride=8)
    assert len(windows) == len(fresh) > 2
    for old, new in zip(windows, fresh, strict=True):
        assert {name: it.tolist() for name, it in old.items()} == {
            name: it.tolist() for name, it in new.items()
        }

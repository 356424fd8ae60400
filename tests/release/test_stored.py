"""What each release stored opens whole. Nothing in these fixtures is ever made again."""

import json

import pytest

import codemill
from helpers import ROOT

FIXTURES = ROOT / "tests/fixtures"
EXPECTED = json.loads((FIXTURES / "format-2/expected.json").read_text())
OUTPUTS = sorted(str(it.parent.relative_to(FIXTURES)) for it in FIXTURES.glob("*/*/latest"))


def texts(dataset):
    return sorted([it["repo"], it["path"], it["text"]] for it in codemill.texts(dataset))


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_stored_version_verifies_and_serves_as_a_source(output, tmp_path):
    stored = codemill.open_dataset(FIXTURES / output)
    assert codemill.verify(stored, deep=True) == []
    first = texts(stored)[0]
    assert any(row["kept"] for row in codemill.why(stored, f"{first[0]}/{first[1]}"))
    assert codemill.report(stored, tmp_path / "report.html").stat().st_size

    recipe = codemill.Recipe([FIXTURES / output], ["write"], tmp_path / "out")
    again = codemill.run(recipe, workers=0, progress=False)
    left_out = [row for row in again.ledger().to_pylist() if not row["kept"]]
    assert {row["reason"] for row in left_out} <= {"conversation"}  # tokens do not give turns back
    assert len(again) + len(left_out) == len(stored)
    files = [it for it in texts(stored) if not it[1].startswith("chats.jsonl")]
    assert [it for it in files if it not in texts(again)] == []


@pytest.mark.parametrize("name", ["chat", "text", "context"])
def test_format_2_has_its_texts_and_columns(name):
    stored = codemill.open_dataset(FIXTURES / "format-2" / name / "v1")
    assert texts(stored) == EXPECTED[name]["texts"]
    stars = {it["path"]: it["stars"] for it in stored.index().to_pylist()}
    assert stars["a.dart"] == list(EXPECTED["samples"]).index("dart")


@pytest.mark.parametrize("name", ["chat", "context"])
def test_a_tokenizer_of_format_2_keeps_its_ids(name):
    stored = codemill.open_dataset(FIXTURES / "format-2" / name)
    for language, text in EXPECTED["samples"].items():
        assert stored.tokenizer.encode(text, language) == EXPECTED[name]["ids"][language]
    assert sum(int(it.loss_mask.sum()) for it in stored.documents()) == EXPECTED[name]["learned"]

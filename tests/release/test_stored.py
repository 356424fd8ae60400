"""What each release stored opens whole. Nothing in these fixtures is ever made again."""

import json
from itertools import product

import pytest

import codemill
from helpers import ROOT

FIXTURES = ROOT / "tests/fixtures"
EXPECTED = {it.parent.name: json.loads(it.read_text()) for it in FIXTURES.glob("*/expected.json")}
SAMPLES = EXPECTED["format-2"]["samples"]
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


@pytest.mark.parametrize("format", sorted(EXPECTED))
@pytest.mark.parametrize("name", ["chat", "text", "context"])
def test_a_stored_version_has_its_texts_and_columns(format, name):
    stored = codemill.open_dataset(FIXTURES / format / name / "v1")
    assert texts(stored) == EXPECTED[format][name]["texts"]
    stars = {it["path"]: it["stars"] for it in stored.index().to_pylist()}
    assert stars["a.dart"] == list(SAMPLES).index("dart")


@pytest.mark.parametrize(
    "format, name", [*product(sorted(EXPECTED), ["chat", "context"]), ("format-3", "samples")]
)
def test_a_stored_tokenizer_keeps_its_ids(format, name):
    stored, expected = codemill.open_dataset(FIXTURES / format / name), EXPECTED[format][name]
    for language, text in SAMPLES.items():
        assert stored.tokenizer.encode(text, language) == expected["ids"][language]
    assert sum(int(it.loss_mask.sum()) for it in stored.documents()) == expected["learned"]


def test_stored_samples_have_their_texts_and_lead_to_their_files():
    stored = codemill.open_dataset(FIXTURES / "format-3/samples")
    assert texts(stored) == EXPECTED["format-3"]["samples"]["texts"]
    assert {it["kind"] for it in stored.index().to_pylist()} == {"file", "edit", "completion"}
    assert "app/b.py#1" in codemill.why(stored, "app/b.py")[0]["made"]

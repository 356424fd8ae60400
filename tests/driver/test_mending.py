"""A version that is damaged, or that a rerun builds otherwise, never passes in silence."""

import os
from typing import ClassVar

import pyarrow as pa
import pytest

import codemill
from codemill._util.hashing import file_entry
from codemill.dataset import manifest
from helpers import code, contents, corpus, write

QUIET = {"workers": 0, "progress": False}


@pytest.mark.parametrize(
    "name",
    [
        "npy/train-00000.npy",
        "index.parquet",
        "tokenizer/tokenizer.json",
        "manifest.json",
        "provenance.json",
    ],
)
def test_a_rerun_mends_a_zeroed_file_and_leaves_the_others(mill, caplog, name):
    version = mill.repo({"a.py": code(1)}).path
    sound, other = contents(version), (version / "ledger.parquet").stat()
    (version / name).write_bytes(bytes((version / name).stat().st_size))
    assert contents(mill.repo({}).path) == sound
    assert codemill.verify(version) == []
    assert f"{version / name} " in caplog.text and "mended" in caplog.text
    assert (version / "ledger.parquet").stat().st_ino == other.st_ino


def test_rebuilding_a_damaged_version_mends_it(mill):
    original = mill.repo({"a.py": code(1)})
    (original.path / "npy/train-00000.npy").unlink()
    assert codemill.reproduce(original, **QUIET).reproduced
    assert codemill.verify(original, deep=True) == []


def test_every_file_is_synced_before_the_version_has_its_name(mill, monkeypatch):
    synced = {}

    def fsync(descriptor):
        synced.setdefault(os.fstat(descriptor).st_ino, bool([*mill.output.glob("[0-9a-f]*")]))

    monkeypatch.setattr(os, "fsync", fsync)
    version = mill.repo({"a.py": code(1)}).path
    assert {synced[it.stat().st_ino] for it in (version, *version.rglob("*"))} == {False}
    assert synced[mill.output.stat().st_ino] and synced[(mill.output / "latest").stat().st_ino]


def test_verify_names_files_that_do_not_belong(mill):
    version = write(mill.repo({"a.py": code(1)}).path, {"arrow/train/cache-1.arrow": "x"})
    (problem,) = codemill.verify(version)
    assert "arrow/train/cache-1.arrow does not belong" in problem


class Changing(codemill.DocumentStage):
    """Stands for a stage that a new release has corrected."""

    writes: ClassVar = ("text",)

    def process(self, doc):
        if doc.path == "f0.py" and (how := os.environ.get("CORRECTION")):
            return codemill.Drop("wrong") if how == "drop" else {"text": "# new\n" + doc.text}
        return None


@pytest.mark.parametrize("how", ["drop", "rewrite"])
def test_rebuilding_names_the_stage_that_gives_another_result(mill, monkeypatch, how):
    original = mill.repos(corpus(1, 4), "filter", Changing(), "dedup", "tag")
    monkeypatch.setenv("CORRECTION", how)
    again = codemill.reproduce(original, mill.folder / "again", **QUIET)
    assert again.differences == [
        "the stage changing gives another result for 1 file, such as r0/f0.py"
    ]


def test_a_corrected_licence_is_blamed_on_ingest_and_not_on_the_source(mill, monkeypatch):
    original = mill.repos(corpus(1, 2), "filter")
    monkeypatch.setattr(
        "codemill_stages.ingest.documents.header_licenses",
        lambda texts, _: pa.repeat("MIT", len(texts)),
    )
    monkeypatch.setattr("codemill_stages.ingest.Ingest.version", 99)
    code_, difference, tokens = codemill.reproduce(
        original, mill.folder / "again", **QUIET
    ).differences
    assert tokens.startswith("the tokens are the same")
    assert code_ == "the code of ingest has changed"
    assert difference.startswith("the stage ingest gives another result for 2 files")


def test_trace_warns_where_a_stage_has_changed_the_text(mill, monkeypatch):
    monkeypatch.setenv("CORRECTION", "rewrite")
    dataset = mill.repos(corpus(1, 2), Changing())
    caveats = {}
    for name in ("f0.py", "f1.go"):
        (place,) = codemill.why(dataset, name)[0]["segments"]
        caveats[name] = codemill.trace(dataset, place["shard"], place["offset"] + 5).caveat
    assert caveats["f1.go"] is None and caveats["f0.py"].startswith("changing may have moved lines")


@pytest.mark.parametrize("formats", [["bin"], ["npy", "bin"]])
def test_verify_sees_tokens_that_were_written_twice_before_the_checksum_was_taken(mill, formats):
    dataset = mill.repo({"a.py": code(1)}, {"shard": {"formats": formats}})
    (path := dataset.path / "bin/train.bin").write_bytes(path.read_bytes() * 2)
    files = dataset.manifest["files"] | {"bin/train.bin": file_entry(path)}
    manifest.write_sealed(dataset.path / "manifest.json", dataset.manifest | {"files": files})
    (problem,) = codemill.verify(dataset.path)
    assert f"tokens instead of {dataset.manifest['tokens']}" in problem

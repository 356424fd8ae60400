"""`verify`, `export` and `diff` give with workers what they give without."""

import pytest

import codemill
from helpers import Mill, cli, cli_json, contents, corpus

SHARD = {"shard": {"max_tokens": 500}}
PARTS = {"ingest": {"partition_size": "2k"}}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    mill = Mill(tmp_path_factory.mktemp("inspecting"))
    old = mill.repos(corpus(2), PARTS, SHARD)
    assert len(old.shard_sizes()) > 2
    return old, mill.repos({"r0/f0.py": "a = 1\n", "r1/new.py": "b = 2\n"}, PARTS, SHARD)


@pytest.mark.parametrize("format, text", [("megatron", False), ("parquet", False), ("jsonl", True)])
def test_export(versions, tmp_path, format, text):
    for workers in (0, 2):
        codemill.export(versions[0], format, tmp_path / str(workers), text=text, workers=workers)
    assert contents(tmp_path / "0") == contents(tmp_path / "2") != {}


def test_diff(versions):
    alone, shared = (
        cli_json("diff", *(it.path for it in versions), "--workers", it) for it in (0, 2)
    )
    assert alone == shared
    assert "new.py" in str(shared)


def test_verify(mill):
    dataset = mill.repos(corpus(1), SHARD)
    assert codemill.verify(dataset, deep=True, workers=2) == []
    (dataset.path / "npy/train-00001.npy").unlink()
    done = cli("verify", dataset.path, "--workers", 2, code=1)
    assert "train-00001.npy is missing" in done.stdout

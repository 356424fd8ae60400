"""Estimates from a sample, against the run itself."""

import gzip
import shutil

import pytest

import codemill
from codemill import CodemillError
from codemill.driver import estimate
from helpers import GPT2, cache_of, cli, code, corpus, jsonl, write

STAGES = [{"encode": {"tokenizer": GPT2}}, "shard"]
ROWS = jsonl({"text": code(n, 1 + n % 9)} for n in range(2000))


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(estimate, "_SAMPLE_BYTES", 200_000)
    monkeypatch.setattr(estimate, "_PARTITION_BYTES", 40_000)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("source", ["rows.jsonl", "rows.jsonl.gz", "repos/*"])
def test_an_estimate_is_near_the_run_and_leaves_nothing(tmp_path, source):
    write(tmp_path, {"rows.jsonl": ROWS, "rows.jsonl.gz": gzip.compress(ROWS.encode())})
    write(tmp_path / "repos", corpus(10, 100) if "*" in source else {})
    recipe = codemill.Recipe([tmp_path / source], STAGES, tmp_path / "out")
    before, found = set(tmp_path.iterdir()), codemill.estimate(recipe)
    assert set(tmp_path.iterdir()) == before and found.sampled < 0.7
    dataset = codemill.run(recipe, workers=0, progress=False)
    off = 0.5 if source.endswith(".gz") else 0.1  # its compression is guessed
    assert found.documents == pytest.approx(len(dataset), rel=off)
    assert found.tokens == pytest.approx(dataset.manifest["tokens"], rel=off)
    shards = size_of(dataset.path) - size_of(dataset.path / "tokenizer")
    assert found.version_bytes == pytest.approx(shards, rel=off + 0.2)


@pytest.mark.parametrize("free, fits", [(500_000, False), (10_000_000, True)])
def test_a_run_that_cannot_fit_stops_before_the_work(tmp_path, monkeypatch, free, fits):
    usage = shutil.disk_usage(write(tmp_path, {"rows.jsonl": ROWS}))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=free))
    recipe = codemill.Recipe([tmp_path / "rows.jsonl"], STAGES, tmp_path / "out")
    if fits:
        assert len(codemill.run(recipe, workers=0, progress=False)) == 2000
        return
    with pytest.raises(CodemillError, match=r"needs about \d\.\d MB .* has 500.0 kB free"):
        codemill.run(recipe, workers=0, progress=False)
    assert not list(cache_of(tmp_path / "out").glob("entries/*/*"))


def test_a_dry_run_prints_the_estimate(tmp_path):
    write(tmp_path, {"app/a.py": code(1), "r.yaml": "{sources: [app], stages: [write]}"})
    said = cli("run", "r.yaml", "-o", "out", "--dry-run", "--workers", 1, cwd=tmp_path).stdout
    assert "from 100.0% of the input" in said and "1 document," in said and "with 1 worker" in said

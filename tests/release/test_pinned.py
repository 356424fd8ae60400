"""What the first release built and stored. Nothing in its fixtures is ever made again."""

import os
import pickle
import signal
import subprocess
import sys

import cloudpickle
import pytest
from pinned import FIXTURES, IN_PARTS, PINS, build, identity, lay_out

import codemill
from codemill.runner.executors.base import InProcess
from helpers import ROOT, tasks_run

FULLEST = "every stage, trained"

# Dies as it hands out a task, with its workers in the middle of others.
DOOMED = f"""
import itertools, os, pathlib, signal, sys
from codemill.runner.executors.pool import ProcessPool
from pinned import IN_PARTS, build

submit, count = ProcessPool.submit, itertools.count(1)

def dying(pool, function):
    if next(count) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
    return submit(pool, function)

ProcessPool.submit = dying
build({FULLEST!r}, pathlib.Path(sys.argv[1]), sys.argv[2], overrides=IN_PARTS, workers=2)
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("pinned"))


@pytest.mark.parametrize("name", PINS)
def test_a_recipe_gives_the_version_and_tokens_that_it_gave(sources, tmp_path, name):
    dataset = build(name, sources, tmp_path)
    assert identity(dataset) == PINS[name]


@pytest.mark.parametrize("workers", [1, 2, pytest.param(16, marks=pytest.mark.heavy)])
def test_with_any_number_of_workers(sources, tmp_path, workers):
    dataset = build(FULLEST, sources, tmp_path, overrides=IN_PARTS, workers=workers)
    assert tasks_run(dataset)["tag"] > 16
    assert identity(dataset) == PINS[FULLEST]


@pytest.mark.parametrize("name", PINS)
def test_with_work_cut_up_for_16_workers_and_every_task_run_twice(
    sources, tmp_path, monkeypatch, name
):
    submit = InProcess.submit

    def twice(executor, function):
        task = cloudpickle.dumps(function)
        submit(executor, pickle.loads(task)).result()
        return submit(executor, pickle.loads(task))

    monkeypatch.setattr(InProcess, "submit", twice)
    monkeypatch.setattr(InProcess, "workers", 16)
    dataset = build(name, sources, tmp_path, overrides=IN_PARTS)
    assert identity(dataset) == PINS[name]
    assert codemill.verify(dataset, deep=True) == []


@pytest.mark.heavy
def test_after_kills(sources, tmp_path):
    """Each run gets a little further than the one before, until one ends."""
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    for kills in range(99):
        command = [sys.executable, "-c", DOOMED, sources, tmp_path, str(40 + 10 * kills)]
        if (code := subprocess.run(command, env=os.environ | path).returncode) != -signal.SIGKILL:
            break
    assert code == 0 and kills > 2
    dataset = codemill.open_dataset(tmp_path)
    assert identity(dataset) == PINS[FULLEST]
    assert codemill.verify(dataset, deep=True) == []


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

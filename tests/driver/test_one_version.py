"""The workers, the partitions, retries and kills do not change the version."""

import functools
import os
import pickle
import signal
import subprocess
import sys

import cloudpickle
import pytest

import codemill
from builds import FULLEST, IN_PARTS, NAMES, build, identity, lay_out
from codemill.runner.executors.base import InProcess
from helpers import tasks_run

# Dies as it hands out a task, with its workers in the middle of others.
DOOMED = f"""
import itertools, os, pathlib, signal, sys
from codemill.runner.executors.pool import ProcessPool
from builds import IN_PARTS, build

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
    return lay_out(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="module")
def expected(sources, tmp_path_factory):
    """What a plain run in this process gives."""
    return functools.cache(
        lambda name: identity(build(name, sources, tmp_path_factory.mktemp("out")))
    )


@pytest.mark.parametrize("workers", [1, 2, pytest.param(16, marks=pytest.mark.heavy)])
def test_with_any_number_of_workers(sources, expected, tmp_path, workers):
    dataset = build(FULLEST, sources, tmp_path, overrides=IN_PARTS, workers=workers)
    assert tasks_run(dataset)["tag"] > 16
    assert identity(dataset) == expected(FULLEST)


@pytest.mark.parametrize("name", NAMES)
def test_with_work_cut_up_for_16_workers_and_every_task_run_twice(
    sources, expected, tmp_path, monkeypatch, name
):
    plain, submit = expected(name), InProcess.submit

    def twice(executor, function):
        task = cloudpickle.dumps(function)
        submit(executor, pickle.loads(task)).result()
        return submit(executor, pickle.loads(task))

    monkeypatch.setattr(InProcess, "submit", twice)
    monkeypatch.setattr(InProcess, "workers", 16)
    dataset = build(name, sources, tmp_path, overrides=IN_PARTS)
    assert identity(dataset) == plain
    assert codemill.verify(dataset, deep=True) == []


@pytest.mark.heavy
def test_after_kills(sources, expected, tmp_path):
    """Each run gets a little further than the one before, until one ends."""
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    for kills in range(99):
        command = [sys.executable, "-c", DOOMED, sources, tmp_path, str(40 + 10 * kills)]
        if (code := subprocess.run(command, env=os.environ | path).returncode) != -signal.SIGKILL:
            break
    assert code == 0 and kills > 2
    dataset = codemill.open_dataset(tmp_path)
    assert identity(dataset) == expected(FULLEST)
    assert codemill.verify(dataset, deep=True) == []

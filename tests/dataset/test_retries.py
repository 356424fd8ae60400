"""A cluster may run any task of `shard` again, even while its first try still runs."""

import os
from dataclasses import replace

import pytest

import codemill
from codemill.dataset.formats import FORMATS
from codemill_stages.shard import writing
from helpers import Mill, contents, corpus

SHARD = {"shard": {"formats": list(FORMATS), "max_tokens": 200}}


class Killed(BaseException):
    pass


def build(mill):
    return mill.repos(corpus(1, 6), SHARD)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    dataset = build(Mill(tmp_path_factory.mktemp("clean")))
    assert len(dataset.shard_sizes()) > 2
    return contents(dataset.path)


def twice(write, shards):
    write(shards)
    return write(shards)


def after_a_killed_try(write, shards):
    def dying():
        yield shards[0]
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr("codemill.dataset.formats.remove", lambda path: None)  # no time to tidy up
        write(dying())
    return write(shards)


def during_the_first_try(write, shards):
    def stalling():
        yield shards[0]
        results.append(write(shards))
        yield from shards[1:]

    results = []
    assert [write(stalling())] == results
    return results[0]


def before_a_late_try_that_never_ends(write, shards):
    def late():
        yield replace(shards[0], tokens=shards[0].tokens * 0)  # stands for a half-written file
        raise Killed

    result = write(shards)
    with pytest.raises(Killed):
        write(late())
    return result


@pytest.mark.parametrize(
    "retry", [twice, after_a_killed_try, during_the_first_try, before_a_late_try_that_never_ends]
)
def test_every_format_has_the_files_of_a_single_try(mill, monkeypatch, clean, retry):
    write_split, retried = writing.write_split, []

    def retrying(format, split, shards, scratch):
        retried.append(format)
        return retry(lambda some: write_split(format, split, some, scratch), list(shards))

    monkeypatch.setattr(writing, "write_split", retrying)
    dataset = build(mill)
    assert retried == list(FORMATS.values())
    assert contents(dataset.path) == clean
    assert codemill.verify(dataset) == []


def test_a_second_spill_does_not_touch_the_file_that_a_shard_is_reading(mill, monkeypatch, clean):
    def spilling_twice(partition, scratch, number):
        writing.spill(partition, scratch, number)
        path = writing._spill_path(scratch, number)
        with path.open("rb") as reading:
            writing.spill(partition, scratch, number)
            replaced.append(os.fstat(reading.fileno()).st_ino != path.stat().st_ino)

    replaced = []
    monkeypatch.setattr("codemill_stages.shard.spill", spilling_twice)
    assert contents(build(mill).path) == clean
    assert set(replaced) == {True}

"""`context.shuffle` and `context.join`, against plain Python."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from codemill import Drop, GlobalStage, Result
from codemill.store import shuffle
from codemill.store.exchange import Shelf
from codemill.store.paths import store_path
from codemill.store.routing import free, shuffled
from codemill.toolkit import label_keys
from helpers import contents, corpus, reasons, tasks_run


def call(functions):
    return [function() for function in functions]


def tables(sender, rows):
    keys = np.random.default_rng(sender).integers(0, 2**64, rows, np.uint64)
    table = pa.table({"key": keys, "from": np.full(rows, sender), "row": np.arange(rows)})
    return [table[: rows // 3], table[:0], table[rows // 3 :]]


@pytest.mark.parametrize("count", [1, 7, 256, 257, 700])
def test_every_row_reaches_its_bucket_in_order_and_freeing_leaves_nothing(tmp_path, count):
    senders = [partial(tables, number, rows) for number, rows in enumerate([300, 0, 1, 500])]
    buckets = shuffled(senders, count, Shelf(store_path(tmp_path)), "rows", call)
    expected = [[] for _ in range(count)]
    for row in pa.concat_tables(table for sender in senders for table in sender()).to_pylist():
        expected[row["key"] % count].append(row)
    assert [bucket.read().to_pylist() for bucket in buckets] == expected
    assert list(map(len, buckets)) == list(map(len, expected))
    free(buckets)
    assert not list(tmp_path.iterdir())


def test_pieces_grow_with_the_data_and_not_as_tasks_times_buckets(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "SPILL_BYTES", 24_000)
    monkeypatch.setattr("codemill.store.routing.FAN_OUT", 8)

    def pieces(size):
        senders = [partial(tables, number, 1000) for number in range(size)]
        buckets = shuffled(senders, size, Shelf(store_path(tmp_path)), str(size), call)
        assert sum(map(len, buckets)) == 1000 * size
        return sum(len(list(bucket)) for bucket in buckets)

    assert pieces(64) < 5 * pieces(16)


def send_names(batch):
    table = batch.read(["path"])
    return table.append_column("key", [label_keys(table["path"])])


def later_ones(bucket):
    table = bucket.read().sort_by("number")
    paths = table["path"].to_pylist()
    return table.filter(np.array([path in paths[:row] for row, path in enumerate(paths)], bool))


def drop_them(partition, rows):
    assert partition.read(["path"])["path"].take(rows["row"]) == rows["path"]
    return Result(drops=dict.fromkeys(rows["row"].to_pylist(), Drop("taken name")))


class FirstOfEachName(GlobalStage):
    reads = ("path",)

    def run(self, partitions, context):
        batches = context.batches(partitions)
        buckets = context.shuffle((partial(send_names, batch) for batch in batches), 5)
        return context.join(partitions, (partial(later_ones, own) for own in buckets), drop_them)


def test_workers_decide_by_key_whatever_the_partitions(mill):
    files = corpus(3, 6) | {"r2/own.py": "x = 1\n"}
    whole = mill.repos(files, FirstOfEachName())
    kept = sorted(f"{doc.repo}/{doc.path}" for doc in whole.documents())
    assert kept == sorted(name for name in files if name.startswith(("r0", "r2/own")))
    assert set(reasons(whole).values()) == {None, "taken name"}
    assert tasks_run(mill.repos({}, FirstOfEachName())) == {}
    small = {"ingest": {"partition_size": 1000}}
    parted = mill.repos({}, small, FirstOfEachName(), output=mill.folder / "other", workers=2)
    assert contents(parted.path) == contents(whole.path)

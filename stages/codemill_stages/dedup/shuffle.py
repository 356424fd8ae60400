"""How dedup divides its work, and how rows get from the tasks of one round to those of the next.

A round goes either by *batch*, a run of partitions, or by *share*, such as a range of keys. A task
puts all that it has to send in one blob on the shelf, and each task of the next round gets its own
range of every blob. Only the places of those ranges pass through the main process.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from codemill import Partition, Shelf
from codemill.toolkit import Ints, Keys, edges, rows_by_partition, starts

#: Documents by their places among all that reach the stage.
Numbers = NDArray[np.intp]

#: The most in one batch, which bounds a worker's memory.
_BATCH_PARTITIONS, _BATCH_DOCUMENTS = 16, 40_000


@dataclass(frozen=True)
class Batch:
    """Some documents of a run of partitions."""

    partitions: Sequence[Partition]
    #: The number of each one's first document, and last the number after them all.
    firsts: Ints
    #: Ascending.
    numbers: Numbers

    @property
    def name(self) -> str:
        return str(self.firsts[0])

    def only(self, numbers: Numbers) -> "Batch":
        """With those of these ascending numbers that lie in its partitions."""
        start, end = numbers.searchsorted(self.firsts[[0, -1]])
        return replace(self, numbers=numbers[start:end])

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """A partition at a time."""
        for partition, rows in rows_by_partition(self.partitions, self.numbers - self.firsts[0]):
            table = partition.read(columns)
            yield table if len(rows) == len(table) else table.take(rows)

    def read(self, columns: Sequence[str]) -> pa.Table:
        return pa.concat_tables(self.tables(columns))


def batches(partitions: Sequence[Partition], workers: int) -> list[Batch]:
    """Two for each worker, or more if they would be too large."""
    most = min(-(-len(partitions) // (2 * workers)), _BATCH_PARTITIONS)
    firsts, cuts = starts(partitions), [0]
    for end in range(1, len(partitions) + 1):
        is_full = end - cuts[-1] == most or firsts[end] - firsts[cuts[-1]] >= _BATCH_DOCUMENTS
        if is_full or end == len(partitions):
            cuts.append(end)
    return [
        Batch(partitions[start:end], firsts[start : end + 1], np.arange(firsts[start], firsts[end]))
        for start, end in pairwise(cuts)
    ]


def holding(batches: Iterable[Batch], numbers: Numbers) -> list[Batch]:
    """Those that have any of these documents, with no others."""
    return [own for it in batches if len((own := it.only(numbers)).numbers)]


def share_count(items: int, workers: int, least: int, most: int) -> int:
    """One for each worker, as far as that leaves between `least` and `most` items in each."""
    return max(min(workers, items // least), -(-items // most), 1)


def key_range(keys: Keys, count: int) -> Ints:
    """In which of `count` equal ranges each key lies."""
    return ((keys >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)


def as_bytes(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def from_bytes(data: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def divided(table: pa.Table, shares: ArrayLike, count: int) -> Iterator[pa.Table]:
    """The rows of each share, in the order that they had."""
    shares = np.asarray(shares, np.min_scalar_type(count))  # small integers sort in linear time
    table = table.take(np.argsort(shares, kind="stable"))
    bounds = edges(np.bincount(shares, minlength=count)).tolist()
    return (table.slice(start, end - start) for start, end in pairwise(bounds))


class Sent(NamedTuple):
    name: str
    #: Where each share starts in the blob, and last its size.
    bounds: Ints


@dataclass(frozen=True)
class Inbox:
    """What one task has been sent."""

    shelf: Shelf
    ranges: Sequence[tuple[str, int, int]]

    def __iter__(self) -> Iterator[pa.Table]:
        return map(from_bytes, self.shelf.get_all(self.ranges))

    def read(self) -> pa.Table:
        return pa.concat_tables(self)


def send(shelf: Shelf, name: str, table: pa.Table, shares: ArrayLike, count: int) -> Sent:
    """`shares` says for each row which of `count` tasks gets it."""
    parts = [as_bytes(it) if len(it) else b"" for it in divided(table, shares, count)]
    shelf.put(name, *parts)
    return Sent(name, edges([len(it) for it in parts]))


def inboxes(shelf: Shelf, sent: Iterable[Sent]) -> dict[int, Inbox]:
    """By share, for those that have any rows."""
    ranges: dict[int, list[tuple[str, int, int]]] = {}
    for name, bounds in sent:
        for share, (start, end) in enumerate(pairwise(bounds.tolist())):
            if end > start:
                ranges.setdefault(share, []).append((name, start, end))
    return {share: Inbox(shelf, ranges[share]) for share in sorted(ranges)}

"""A partition: a few MB of documents, held as a stack of layers in the cache."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from codemill._util.arrays import Ints, edges, groups_of
from codemill._util.hashing import checksum
from codemill.store.layer import Layer

#: The column that gives a document's place among all those that a stage was given.
NUMBER = "number"
_BATCH_ROWS = 100_000
_OPENING_ROWS = 1000  # as many cost as much as opening a partition's columns


@dataclass(frozen=True, slots=True)
class Partition:
    """Documents in the order in which they were ingested. Cheap to copy and to send to a worker."""

    #: The runner's own. A stage goes by `len`, `columns` and `read`.
    layers: tuple[Layer, ...]
    #: The columns that the stage which holds it has not declared.
    hidden: frozenset[str] = frozenset()

    def __len__(self) -> int:
        """How many documents are still in it."""
        return self.layers[-1].kept

    @property
    def columns(self) -> set[str]:
        return set[str]().union(*(layer.columns for layer in self.layers)) - self.hidden

    def read(self, columns: Iterable[str]) -> pa.Table:
        """Those of `columns` that it has, for the documents that are still in it."""
        kept_mask, names = cache(Layer.kept_mask), list(columns)
        stacks = {
            name: self.layers[depth:] for depth, own in _makers(self, names).items() for name in own
        }
        found = filter(stacks.__contains__, names)
        return pa.table({name: _column(name, stacks[name], kept_mask) for name in found})


def _makers(partition: Partition, columns: Iterable[str]) -> dict[int, set[str]]:
    """By its place in the stack, the columns that each layer was the last to write whole."""
    wanted, makers = set(columns), {}
    if undeclared := wanted & partition.hidden:
        raise TypeError(f"it does not declare the column {min(undeclared)!r}. Add that to `reads`")
    for depth, layer in reversed(list(enumerate(partition.layers))):
        if own := wanted & layer.whole_columns:
            makers[depth] = own
            wanted -= own
    return makers


def _column(
    name: str, stack: Sequence[Layer], kept_mask: Callable[[Layer], NDArray[np.bool_]]
) -> pa.Array:
    parts = [stack[0].column(name)]
    picks = np.arange(len(parts[0]))  # where each row's value is, among all the parts
    for layer in stack:
        if layer is not stack[0] and name in layer.columns and layer.entry.meta["patched"]:
            rows = layer.patched_rows()
            picks[rows] = sum(map(len, parts)) + np.arange(len(rows))
            parts.append(layer.column(name))
        if layer.kept < layer.rows:
            picks = picks[kept_mask(layer)]
    if len(parts) > 1:
        return pa.concat_arrays(parts).take(picks)
    return parts[0] if len(picks) == len(parts[0]) else _take(parts[0], picks)


def _take(column: pa.Array, rows: Ints) -> pa.Array:
    """Arrow's own `take` copies the ids of a document one by one, which is fifty times as slow."""
    if not pa.types.is_large_list(column.type):
        return column.take(rows)
    offsets, nulls = np.asarray(column.offsets), column.is_null().take(rows)
    lengths = np.diff(offsets)[rows]
    values = pa.LargeListViewArray.from_arrays(offsets[rows], lengths, column.values).flatten()
    return pa.LargeListArray.from_arrays(edges(lengths), values, column.type, mask=nulls)


def columns_of(partitions: Iterable[Partition]) -> set[str]:
    """Those that any of them has."""
    return {name for partition in partitions for name in partition.columns}


def columns_digest(partition: Partition, columns: Iterable[str]) -> str:
    """Equal digests mean that `read(columns)` gives equal tables."""
    makers, made, effects = _makers(partition, columns), set[str](), []
    for depth, layer in enumerate(partition.layers):
        made.update(makers.get(depth, ()))
        if made and (effect := layer.effect_on(made)):
            effects.append(effect)
    return checksum(repr((len(partition), effects)).encode())


def history_digest(partition: Partition) -> str:
    """Equal digests mean equal columns and equal ledgers."""
    return checksum(
        b"".join(layer.stage.encode() + layer.entry.header for layer in partition.layers)
    )


def text_size(partition: Partition) -> int:
    """About how many bytes of text are still in it."""
    first = partition.layers[0]
    return first.entry.blobs["text"].size * len(partition) // max(first.rows, 1)


@dataclass(frozen=True)
class Batch:
    """A run of partitions for one task, where one partition would be too little work."""

    partitions: Sequence[Partition]
    #: The `number` of its first document.
    first: int

    def __len__(self) -> int:
        return sum(map(len, self.partitions))

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """A partition at a time, with the column `number` first."""
        for partition, first in zip(self.partitions, starts(self.partitions), strict=False):
            table = partition.read(columns)
            numbers = self.first + first + np.arange(len(partition))
            yield pa.table([numbers, *table.columns], [NUMBER, *table.column_names])

    def read(self, columns: Sequence[str]) -> pa.Table:
        return pa.concat_tables(self.tables(columns), promote_options="default")


def batched(
    partitions: Sequence[Partition],
    workers: int,
    weights: ArrayLike | None = None,
    limit: float = _BATCH_ROWS,
) -> list[Batch]:
    """Batches of about equal weight, as `groups_of` cuts them. By default the rows count."""
    if weights is None:
        weights = [partition.layers[0].rows + _OPENING_ROWS for partition in partitions]
    firsts = starts(partitions).tolist()
    return [Batch(partitions[run], firsts[run.start]) for run in groups_of(weights, limit, workers)]


def latest_counts(partitions: Sequence[Partition]) -> Counter[str]:
    """The sums of the `counts` in the results that were added last."""
    sums = Counter[str]()
    for partition in partitions:
        sums.update(partition.layers[-1].entry.meta["counts"])
    return sums


def latest_count(partitions: Sequence[Partition], name: str) -> int:
    return latest_counts(partitions)[name]


def reasons_for_drops(partitions: Sequence[Partition]) -> set[str]:
    layers = (layer for partition in partitions for layer in partition.layers)
    return {reason for layer in layers for reason in layer.entry.meta["reasons"]}


def as_loaded(partition: Partition, column: str) -> pa.Array:
    """A column as the first stage made it, with the rows that have been dropped."""
    return partition.layers[0].column(column)


def starts(partitions: Sequence[Partition]) -> Ints:
    """Where each partition starts among all documents, and last their number."""
    return edges([len(partition) for partition in partitions])


def rows_by_partition(
    partitions: Sequence[Partition], documents: NDArray[np.intp]
) -> Iterator[tuple[Partition, NDArray[np.intp]]]:
    """From ascending numbers among all documents, each partition that has some and its rows."""
    bounds = starts(partitions)
    shares = np.split(documents, np.searchsorted(documents, bounds[1:-1]))
    for partition, start, own in zip(partitions, bounds, shares, strict=False):
        if len(own):
            yield partition, own - start

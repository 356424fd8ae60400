"""A partition: a few MB of documents, held as references to cache entries.

Each stage adds a layer with only the columns that it wrote and the rows that it dropped. A layer
numbers its rows as the stage saw them, so it stays valid wherever the stage's input is the same.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill._util.arrays import Ints, groups_of
from codemill._util.hashing import digest, sha256
from codemill.documents import DOCUMENT, Drop, Result, is_carried, serialize, text_hashes
from codemill.store.cache import Entry

_REMARKS = "/remarks"  # the blob of drops and notes; no column has such a name
_REMARK = pa.struct([("row", pa.int32()), ("reason", pa.string()), ("detail", pa.string())])
_GROUP_ROWS = 50_000
_OPENING_ROWS = 500  # as many cost as much as opening a partition's columns


def pack(
    result: Result, rows: int, types: Mapping[str, pa.DataType]
) -> tuple[dict[str, Any], dict[str, pa.Buffer]]:
    """The header and blobs of the cache entry that stores `result`."""
    columns = {
        name: _array(name, values, types.get(name)) for name, values in result.columns.items()
    }
    if "text" in columns and "text_sha256" not in columns:
        columns["text_sha256"] = text_hashes(columns["text"])
    for name, column in columns.items():
        if len(column) != rows:
            raise ValueError(f"column {name!r} has {len(column)} values for {rows} documents")
    texts = columns.get("text")
    nulls = np.flatnonzero(texts.is_null()) if texts is not None and texts.null_count else ()
    if lost := set(map(int, nulls)) - set(result.drops):
        raise ValueError(f"the text of row {min(lost)} is None. To remove a document, drop it")
    if not all(isinstance(drop, Drop) for drop in result.drops.values()):
        raise TypeError("each of `drops` must be a Drop, such as {0: Drop('too short')}")
    if not all(isinstance(drop.reason, str) for drop in result.drops.values()):
        raise TypeError("a Drop needs a reason as text, such as Drop('too short')")
    if strays := [row for row in (*result.drops, *result.notes) if not 0 <= row < rows]:
        raise ValueError(f"there is no row {strays[0]} among {rows} documents")
    remarks = {int(row): (None, note) for row, note in result.notes.items()} | {
        int(row): drop for row, drop in result.drops.items()
    }
    if remarks:
        columns[_REMARKS] = pa.array([(row, *remarks[row]) for row in sorted(remarks)], _REMARK)
    kept = np.ones(rows, bool)
    kept[list(result.drops)] = False
    meta = {
        "rows": rows,
        "kept": np.packbits(kept).tobytes().hex(),
        "reasons": Counter(drop.reason for drop in result.drops.values()),
        "counts": {name: int(count) for name, count in result.counts.items()},
        "types": {
            name: pa.schema([(name, it.type)]).serialize().hex().decode()
            for name, it in columns.items()
            if is_carried(name)
        },
    }
    return meta, {
        name: serialize(pa.record_batch([it], ["values"])) for name, it in columns.items()
    }


def _array(name: str, values: Any, kind: pa.DataType | None) -> pa.Array:
    kind = DOCUMENT.field(name).type if name in DOCUMENT.names else kind
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    try:
        if not isinstance(values, pa.Array):
            # Converted straight to integers, 0.5 would silently become 0. A cast checks.
            values = pa.array(values, None if kind and pa.types.is_integer(kind) else kind)
        return values.cast(kind) if kind else values
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TypeError(f"the column {name!r} is not of {kind or 'one type'}: {error}") from None


@dataclass(frozen=True, slots=True)
class Layer:
    stage: str
    entry: Entry

    @property
    def kept(self) -> NDArray[np.bool_]:
        bits = np.frombuffer(bytes.fromhex(self.entry.meta["kept"]), np.uint8)
        return np.unpackbits(bits, count=self.entry.meta["rows"]).view(bool)

    @property
    def types(self) -> dict[str, str]:
        """For each of the user's columns in it, a schema of that alone, in hex."""
        return dict(self.entry.meta["types"])

    def column(self, name: str) -> pa.Array:
        return pa.ipc.open_stream(self.entry.read(name)).read_next_batch().column(0)

    def remarks(self) -> list[dict[str, Any]]:
        return self.column(_REMARKS).to_pylist() if _REMARKS in self.entry.blobs else []


@dataclass(frozen=True, slots=True)
class Partition:
    """Documents in the order in which they were ingested. Cheap to copy and to send to a worker."""

    #: The runner's own. A stage goes by `len`, `columns` and `read`.
    layers: tuple[Layer, ...]
    #: The columns that the stage which holds it has not declared.
    hidden: frozenset[str] = frozenset()

    def __len__(self) -> int:
        """How many documents are still in it."""
        meta = self.layers[-1].entry.meta
        return int(meta["rows"] - sum(meta["reasons"].values()))

    @property
    def columns(self) -> set[str]:
        names = {name for layer in self.layers for name in layer.entry.blobs}
        return names - {_REMARKS, *self.hidden}

    def read(self, columns: Iterable[str]) -> pa.Table:
        """Those of `columns` that it has, for the documents that are still in it."""
        arrays = {}
        for name, (layer, rows) in _locate(self, columns).items():
            column = layer.column(name)
            arrays[name] = column if len(rows) == len(column) else column.take(rows)
        return pa.table(arrays)


def _locate(partition: Partition, columns: Iterable[str]) -> dict[str, tuple[Layer, Ints]]:
    """For each that it has, the last layer that wrote it, and which of its rows are left."""
    columns, found = list(columns), dict[str, tuple[Layer, Ints]]()
    if undeclared := partition.hidden.intersection(columns):
        raise TypeError(f"it does not declare the column {min(undeclared)!r}. Add that to `reads`")
    rows = np.arange(len(partition))
    for layer in reversed(partition.layers):
        if layer.entry.meta["reasons"]:
            rows = np.flatnonzero(layer.kept)[rows]
        found = {name: (layer, rows) for name in columns if name in layer.entry.blobs} | found
    return {name: found[name] for name in columns if name in found}


def columns_digest(partition: Partition, columns: Iterable[str]) -> str:
    """Equal digests mean that `read(columns)` gives equal tables."""
    located = _locate(partition, columns).items()
    parts = {name: (layer.entry.digest(name), sha256(rows.data)) for name, (layer, rows) in located}
    return digest(len(partition), parts)


def history_digest(partition: Partition) -> str:
    """Equal digests mean equal columns and equal ledgers."""
    return digest([(it.stage, it.entry.meta, it.entry.blobs) for it in partition.layers])


def weight(partition: Partition) -> float:
    """About how many bytes of text are still in it."""
    first = partition.layers[0].entry
    return first.size("text") * len(partition) / max(int(first.meta["rows"]), 1)


def in_groups(partitions: Sequence[Partition], workers: int) -> list[slice]:
    """For tasks on small columns, for which one partition would be too little work."""
    rows = [it.layers[0].entry.meta["rows"] + _OPENING_ROWS for it in partitions]
    return groups_of(rows, _GROUP_ROWS, workers)


def latest_count(partitions: Sequence[Partition], name: str) -> int:
    """The sum of one of the `counts` in the results that were added last."""
    return sum(partition.layers[-1].entry.meta["counts"].get(name, 0) for partition in partitions)


def reasons_for_drops(partitions: Sequence[Partition]) -> set[str]:
    return {
        name for it in partitions for layer in it.layers for name in layer.entry.meta["reasons"]
    }


def as_loaded(partition: Partition, column: str) -> pa.Array:
    """A column as the first stage made it, with the rows that have been dropped."""
    return partition.layers[0].column(column)


def starts(partitions: Sequence[Partition]) -> NDArray[np.int64]:
    """Where each partition starts among all documents, and last their number."""
    return np.cumsum([0, *map(len, partitions)], dtype=np.int64)


def gather(partitions: Sequence[Partition], columns: Sequence[str]) -> pa.Table:
    """Small columns of all the documents as one table."""
    tables = [partition.read(columns) for partition in partitions]
    return pa.concat_tables(tables, promote_options="default")


def rows_by_partition(
    partitions: Sequence[Partition], documents: NDArray[np.intp]
) -> Iterator[tuple[Partition, NDArray[np.intp]]]:
    """From ascending numbers among all documents, each partition that has some and its rows."""
    bounds = starts(partitions)
    shares = np.split(documents, np.searchsorted(documents, bounds[1:-1]))
    for partition, start, own in zip(partitions, bounds, shares, strict=False):
        if len(own):
            yield partition, own - start

"""A layer: what one stage made of one partition, as a cache entry.

It holds only the columns that the stage wrote and the rows that it dropped. It numbers its rows as
the stage saw them, so it stays valid wherever the stage's input is the same.
"""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill._util.hashing import checksum, digest
from codemill.documents import (
    HASHES,
    Drop,
    Result,
    as_array,
    deserialize,
    is_carried,
    schema_as_text,
    serialize,
    text_hashes,
)
from codemill.store.cache import Cache, Entry

#: The blobs that are no column: a mask of the rows that stay, the drops and notes, and the numbers
#: of the rows that a patch replaces.
_KEPT, _REMARKS, _PATCHED = "/kept", "/remarks", "/patched"
#: A stage that edits one of these stores it for the rows that it changed, and for no others.
_PATCH = frozenset({"text", "text_sha256"})
REMARKS = pa.schema([("row", pa.int32()), ("reason", pa.string()), ("detail", pa.string())])


@dataclass(frozen=True, slots=True)
class Layer:
    stage: str
    entry: Entry
    #: How many documents the stage was given, and how many it left.
    rows: int
    kept: int
    columns: frozenset[str]

    @staticmethod
    def of(stage: str, entry: Entry) -> "Layer":
        rows, dropped = entry.meta["rows"], sum(entry.meta["reasons"].values())
        return _layer(stage, entry, rows, rows - dropped, frozenset(entry.blobs))

    def __reduce__(self) -> tuple[Any, ...]:
        return _layer, (self.stage, self.entry, self.rows, self.kept, self.columns)

    def column(self, name: str) -> pa.Array:
        """With the rows that this layer drops. Of a patch, only the values that it replaces."""
        return deserialize(self.entry.read(name)).column(0).chunk(0)

    @property
    def whole_columns(self) -> frozenset[str]:
        """Those that it has a value of for every row, unlike the columns of a patch."""
        is_patch = "text_sha256" in self.columns and "patched" in self.entry.meta
        return self.columns - _PATCH if is_patch else self.columns

    def patched_rows(self) -> NDArray[np.int32]:
        return np.asarray(self.column(_PATCHED))

    def kept_mask(self) -> NDArray[np.bool_]:
        return np.asarray(self.column(_KEPT)) if self.kept < self.rows else np.ones(self.rows, bool)

    def remarks(self) -> pa.Table:
        """Its drops, and its notes, which have no reason."""
        has_any = _REMARKS in self.entry.blobs
        return deserialize(self.entry.read(_REMARKS)) if has_any else REMARKS.empty_table()

    def effect_on(self, columns: Set[str]) -> list[tuple[str, str]]:
        """The checksums of what it does to these columns. None if it changes and drops nothing."""
        names, blobs = columns & self.columns, self.entry.blobs
        if (patched := self.entry.meta.get("patched")) is not None and names & _PATCH:
            names = names | {_PATCHED} if patched else names - _PATCH
        names |= {_KEPT} if self.kept < self.rows else set()
        return [(name, blobs[name].checksum) for name in sorted(names)]


def _layer(stage: str, entry: Entry, rows: int, kept: int, blobs: frozenset[str]) -> Layer:
    return Layer(stage, entry, rows, kept, _column_names(blobs))


@lru_cache(256)  # so that the layers of a stage share one set
def _column_names(blobs: frozenset[str]) -> frozenset[str]:
    return blobs - {_KEPT, _REMARKS, _PATCHED}


class Packed(NamedTuple):
    """A layer that is ready to be stored."""

    meta: dict[str, Any]
    blobs: dict[str, bytes]
    #: The blobs of token ids and of hashes, which hardly compress.
    raw: list[str]

    @property
    def content_key(self) -> str:
        return digest(self.meta, {name: checksum(blob) for name, blob in self.blobs.items()})

    def store(self, cache: Cache, key: str) -> Entry:
        return cache.put(key, self.meta, self.blobs, self.raw)

    def store_once(self, cache: Cache) -> Entry:
        """Under its own content, for a layer that has no key of what it was made from."""
        return cache.get(key := self.content_key) or self.store(cache, key)


def pack(
    result: Result, rows: int, types: Mapping[str, pa.DataType], given: pa.Table | None = None
) -> Packed:
    """Check what a stage returned for so many rows. An edit of `given` becomes a patch."""
    columns = {name: as_array(name, own, types.get(name)) for name, own in result.columns.items()}
    _check(result, columns, rows)
    remarks = remarks_by_row(result, rows)
    meta: dict[str, Any] = {
        "rows": rows,
        "reasons": Counter(drop.reason for drop in result.drops.values()),
        "counts": {name: int(count) for name, count in result.counts.items()},
    }
    if carried := [(name, column.type) for name, column in columns.items() if is_carried(name)]:
        meta["types"] = schema_as_text(pa.schema(carried))
    edited = sorted(_PATCH.intersection(columns))
    if given is not None and len(edited) == 1 and (name := edited[0]) in given.column_names:
        differs = pc.not_equal(columns[name], given[name].chunk(0))
        changed = pc.indices_nonzero(differs).cast(pa.int32())
        columns |= {name: columns[name].take(changed), _PATCHED: changed}
        meta["patched"] = len(changed)
    if edited == ["text"]:
        columns["text_sha256"] = text_hashes(columns["text"])
    if result.drops:
        kept = np.ones(rows, bool)
        kept[list(result.drops)] = False
        columns[_KEPT] = pa.array(kept)
    blobs = {name: serialize(pa.record_batch([own], ["values"])) for name, own in columns.items()}
    if remarks:
        blobs[_REMARKS] = serialize(_remarks(remarks))
    raw = [name for name, own in columns.items() if name in HASHES or _is_ragged(own.type)]
    return Packed(meta, blobs, raw)


def _is_ragged(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and pa.types.is_integer(kind.value_type))


def remarks_by_row(result: Result, rows: int) -> dict[int, tuple[str | None, str]]:
    """Its drops, and its notes, which have no reason."""
    if strays := [row for row in (*result.drops, *result.notes) if not 0 <= row < rows]:
        raise ValueError(f"there is no row {strays[0]} among {rows} documents")
    return {**{row: (None, note) for row, note in result.notes.items()}, **result.drops}


def _remarks(remarks: Mapping[int, tuple[str | None, str]]) -> pa.RecordBatch:
    rows = sorted(remarks)
    return pa.record_batch([rows, *zip(*map(remarks.get, rows), strict=True)], schema=REMARKS)


def _check(result: Result, columns: Mapping[str, pa.Array], rows: int) -> None:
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

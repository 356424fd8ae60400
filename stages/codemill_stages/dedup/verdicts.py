"""What the rounds have in common: which document stays, and how the others are told."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from pydantic import Field, PrivateAttr

from codemill import Context, Drop, MapStage, Partition, Result
from codemill.toolkit import checksum, edges, starts
from codemill_stages.dedup.shuffle import Numbers, as_bytes, divided, from_bytes

#: A row for each document that goes.
VERDICTS = pa.schema(
    [
        ("removed", pa.int64()),
        ("kept", pa.int64()),  # the one that stands for it; -1 if that is in an earlier version
        ("original", pa.large_string()),  # its name
        ("similarity", pa.float32()),  # NaN for an exact copy
    ]
)


def verdicts(removed: ArrayLike, kept: ArrayLike, original: Any, similarity: ArrayLike) -> pa.Table:
    return pa.table([removed, kept, original, similarity], schema=VERDICTS)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([VERDICTS.empty_table(), *tables])


def left(numbers: Numbers, found: pa.Table) -> Numbers:
    """Those that no verdict removes."""
    return numbers[np.isin(numbers, np.asarray(found["removed"]), invert=True, kind="table")]


def handed_on(exact: pa.Table, near: pa.Table) -> pa.Table:
    """Both, where the copies of a document that goes as a near-copy share its verdict."""
    both = joined([exact, near])
    heirs = np.asarray(pc.index_in(exact["kept"], near["removed"]).fill_null(-1))
    rows = np.arange(len(both))
    rows[np.flatnonzero(heirs >= 0)] = len(exact) + heirs[heirs >= 0]
    return both.take(rows).set_column(0, "removed", both["removed"])


def names(table: pa.Table) -> pa.ChunkedArray:
    parts = (table["repo"], table["path"], pa.scalar("/"))
    return pc.binary_join_element_wise(*(it.cast(pa.large_string()) for it in parts))


def by_priority(table: pa.Table, sources: pa.Array) -> Numbers:
    """Its rows by earlier source, then path. Those known by their line stay in the file's order."""
    keys = {
        "source": pc.index_in(table["source"], sources),
        "path": pc.replace_substring_regex(table["path"], r":\d+$", ""),
        "number": table["number"],
    }
    return np.asarray(pc.sort_indices(pa.table(keys), [(it, "ascending") for it in keys]), np.intp)


def with_drops(
    partitions: Sequence[Partition], first_ids: Sequence[str], found: pa.Table, context: Context
) -> list[Partition]:
    """Have workers add a layer to each partition that loses a document."""
    firsts, removed = starts(partitions), np.asarray(found["removed"])
    order = np.argsort(removed)  # so that the same verdicts are the same bytes
    owners = firsts.searchsorted(removed[order], side="right") - 1
    rows = found.select(["original", "similarity"]).take(order)
    rows = rows.append_column("row", [removed[order] - firsts[owners]])
    own = enumerate(divided(rows, owners, len(partitions)))
    parts = {place: as_bytes(table) for place, table in own if len(table)}
    if not parts:
        return list(partitions)
    bounds = edges([len(it) for it in parts.values()]).tolist()
    ranges = json.dumps({first_ids[place]: bounds[n : n + 2] for n, place in enumerate(parts)})
    context.shelf.put("drops", *parts.values())
    context.shelf.put("drop-ranges", ranges.encode())
    content = checksum("".join([ranges, *map(checksum, parts.values())]).encode())
    stage = ApplyVerdicts(shelf=context.shelf, content=content)
    done = dict(zip(parts, context.map(stage, [partitions[it] for it in parts]), strict=True))
    return [done.get(place, partition) for place, partition in enumerate(partitions)]


class ApplyVerdicts(MapStage):
    """Drops what `with_drops` has put on the shelf. It knows a partition by its first id."""

    reads: ClassVar = ("id",)

    shelf: Any = Field(exclude=True)
    #: A digest of the verdicts, which stands for the shelf in the cache key.
    content: str

    _ranges: dict[str, list[int]] = PrivateAttr()

    def setup(self) -> None:
        self._ranges = json.loads(self.shelf.get("drop-ranges"))

    def apply(self, table: pa.Table) -> Result:
        own = from_bytes(self.shelf.get("drops", *self._ranges[table["id"][0].as_py()]))
        drops = map(_drop, own["original"].to_pylist(), own["similarity"].to_pylist())
        return Result(drops=dict(zip(own["row"].to_pylist(), drops, strict=True)))


def _drop(original: str, similarity: float) -> Drop:
    if np.isnan(similarity):
        return Drop("duplicate", f"of {original}")
    return Drop("near duplicate", f"of {original} (Jaccard {similarity:.2f})")

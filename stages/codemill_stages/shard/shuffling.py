"""Moves the ids from partitions to shards, in two passes through the shelf.

A task for each group of partitions sorts their segments by shard, and stores them as one blob. A
task for each shard then reads its one range of every blob.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from codemill import Partition, Shelf
from codemill.dataset import LOSS_RANGES, SPLITS, ShardData, SplitFiles, loss_edges
from codemill.documents import serialize
from codemill.toolkit import edges, gather


class Parcel(NamedTuple):
    """What one group has for one shard: a range of a blob, which holds an Arrow stream."""

    blob: str
    start: int
    end: int


def scatter(
    partitions: Sequence[Partition], placed: np.ndarray, has_ranges: bool, shelf: Shelf, blob: str
) -> dict[tuple[str, int], Parcel]:
    """Return the parcels by split and shard. `placed` numbers the documents of these alone."""
    table = gather(partitions, ["ids", LOSS_RANGES.name] if has_ranges else ["ids"])
    documents = [
        ids[start:end]
        for chunk in table["ids"].chunks
        for ids in [np.asarray(chunk.values)]
        for start, end in pairwise(chunk.offsets.to_pylist())
    ]
    placed = placed[np.lexsort((placed["shard"], placed["split"]))]
    cuts = np.flatnonzero(np.diff(placed["shard"]) | np.diff(placed["split"])) + 1
    streams = {}
    for own in filter(len, np.split(placed, cuts)):
        runs = own[["document", "start", "length"]].tolist()
        ids = np.concatenate([documents[it][start : start + length] for it, start, length in runs])
        columns = {name: np.ascontiguousarray(own[name]) for name in ShardData.COLUMNS}
        columns["ids"] = pa.LargeListArray.from_arrays(edges(own["length"]), ids)
        if has_ranges:
            ranges = table[LOSS_RANGES.name].take(np.ascontiguousarray(own["document"]))
            columns[LOSS_RANGES.name] = ranges.combine_chunks()
        shard = SPLITS[own["split"][0]], int(own["shard"][0])
        streams[shard] = memoryview(serialize(pa.record_batch(columns)))
    shelf.put(blob, *streams.values())
    bounds = pairwise(edges([*map(len, streams.values())]).tolist())
    return {shard: Parcel(blob, *it) for shard, it in zip(streams, bounds, strict=True)}


@dataclass(frozen=True)
class Gather:
    """Called, it puts one shard together."""

    split: SplitFiles
    number: int
    parcels: Sequence[Parcel]
    shelf: Shelf

    def __call__(self) -> ShardData:
        shape = self.split.shape
        tokens = np.empty(self.split.sizes[self.number], shape.dtype)
        if shape.row_length:
            tokens[:] = shape.pad_id
        parts, turns = [], []
        for data in self.shelf.get_all(self.parcels):
            batch = pa.ipc.open_stream(data).read_next_batch()
            parts.append(own := {name: np.array(batch[name]) for name in ShardData.COLUMNS})
            ids, bounds = np.asarray(batch["ids"].values), batch["ids"].offsets.to_pylist()
            for offset, (start, end) in zip(own["offset"].tolist(), pairwise(bounds), strict=True):
                tokens[offset : offset + end - start] = ids[start:end]
            if LOSS_RANGES.name in batch.schema.names:
                turns.append(loss_edges(own, batch[LOSS_RANGES.name]))
        order = np.argsort(np.concatenate([it["offset"] for it in parts]))
        segments = {name: np.concatenate([it[name] for it in parts])[order] for name in parts[0]}
        if turns:
            segments["loss_edges"] = np.sort(np.concatenate(turns))
        return ShardData(tokens, segments, shape)

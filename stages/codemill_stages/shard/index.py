"""The index of a version, and the counts that follow from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from codemill import Partition
from codemill.dataset import INDEX, INDEX_FACTS, INDEX_PLACES, LOSS_RANGES, SPLITS, with_carried
from codemill.toolkit import Ints, gather, read_carried, starts


def loss_ranges(partitions: Sequence[Partition]) -> pa.Array | None:
    """Those of all documents, unless none has any."""
    name = LOSS_RANGES.name
    if not all(name in it.columns for it in partitions):
        return None
    ranges = gather(partitions, [name])[name].combine_chunks()
    return ranges if ranges.null_count < len(ranges) else None


def index_schema(ranges: pa.Array | None, carried: pa.Schema) -> pa.Schema:
    return with_carried(INDEX if ranges is None else INDEX.append(LOSS_RANGES), carried)


def index_tables(
    partitions: Sequence[Partition], placed: np.ndarray, ranges: pa.Array | None, carried: pa.Schema
) -> Iterator[pa.Table]:
    firsts = starts(partitions)
    shares = np.split(placed, np.searchsorted(placed["document"], firsts[1:-1]))
    for partition, first, own in zip(partitions, firsts, shares, strict=False):
        facts = partition.read(INDEX_FACTS).take(own["document"] - first)
        places = {name: np.ascontiguousarray(own[name]) for name in INDEX_PLACES}
        places["split"] = pa.array(SPLITS).take(places["split"])
        columns = dict(zip(facts.column_names, facts.columns, strict=True)) | places
        if ranges is not None:
            columns[LOSS_RANGES.name] = ranges.take(np.ascontiguousarray(own["document"]))
        users = [
            it.take(own["document"] - first) for it in read_carried(partition, carried).values()
        ]
        schema = index_schema(ranges, carried)
        yield pa.table([*columns.values(), *users], names=schema.names).cast(schema)


class Totals:
    """Counts the index as it streams by."""

    def __init__(self, sizes: dict[str, list[int]]) -> None:
        self._sizes = sizes
        self._counts: dict[tuple[str, str], Ints] = defaultdict(lambda: np.zeros(3, np.int64))

    def add(self, index: pa.Table) -> pa.Table:
        starts_copy = np.asarray(index["document_offset"]) == 0
        measures = (
            starts_copy & (np.asarray(index["copy"]) == 0),
            index["length"],
            starts_copy * np.asarray(index["text_bytes"]),
        )
        rows = np.stack([np.asarray(it, np.int64) for it in measures], axis=1)
        groups = defaultdict(list)
        keys = zip(index["split"].to_pylist(), index["language"].to_pylist(), strict=True)
        for row, key in enumerate(keys):
            groups[key].append(row)
        for (split, language), own in groups.items():
            self._counts[split, language or "other"] += rows[own].sum(axis=0)
        return index

    def splits(self) -> dict[str, Any]:
        def named(counts: Ints) -> dict[str, int]:
            return dict(zip(("documents", "tokens", "bytes"), counts.tolist(), strict=True))

        splits = {}
        for split, sizes in self._sizes.items():
            own = {
                language: self._counts[it, language]
                for it, language in sorted(self._counts)
                if it == split
            }
            total = named(np.sum(list(own.values()), axis=0))
            languages = {language: named(counts) for language, counts in own.items()}
            splits[split] = total | {
                "padding": sum(sizes) - total["tokens"],
                "shards": sizes,
                "languages": languages,
            }
        return splits

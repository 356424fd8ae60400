"""What dedup keeps on disk, since it would take too much memory for each document."""

import os
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from codemill import Context, Partition
from codemill.toolkit import Ints, edges, rows_by_partition
from codemill_stages._shared import shingles
from codemill_stages.dedup.matching import ShingleSet
from codemill_stages.dedup.minhash import Places


def on_disk(path: Path, parts: Iterable[ArrayLike]) -> np.ndarray:
    """Arrays end to end, mapped. Only for reading: a write to a map cannot report a full disk."""
    with path.open("wb") as file:
        for part in map(np.asarray, parts):
            file.write(part.data)
    return np.asarray(np.memmap(path, part.dtype, "r"))


def _write_sets(partition: Partition, rows: Places, width: int, path: Path) -> Ints:
    texts = shingles.comparable_rows(partition.read(shingles.COLUMNS).take(rows))
    sets = [
        _sorted_set((hashes >> np.uint64(32)).astype(np.uint32))
        for hashes in shingles.each(texts, width)
    ]
    path.write_bytes(np.concatenate(sets).data)
    return np.cumsum([0, *map(len, sets)])


def _sorted_set(values: ShingleSet) -> ShingleSet:
    values.sort()
    return np.compress(np.append(True, values[1:] != values[:-1]), values)


def spool_shingles(
    partitions: Sequence[Partition], rows: Places, width: int, context: Context
) -> Callable[[int], ShingleSet]:
    """Write the shingle sets of these documents to disk, and return the way to read one."""
    parts = list(rows_by_partition(partitions, rows))
    paths = [context.scratch / f"shingles-{number}" for number in range(len(parts))]
    offsets = context.call(
        partial(_write_sets, *part, width, path) for part, path in zip(parts, paths, strict=True)
    )
    firsts = edges([len(own) for _, own in parts]).tolist()

    def read(document: int) -> ShingleSet:
        place = int(rows.searchsorted(document))
        part = bisect(firsts, place) - 1
        start, end = offsets[part][place - firsts[part] :][:2].tolist()
        file = os.open(paths[part], os.O_RDONLY)  # `np.fromfile` takes several times as long
        try:
            return np.frombuffer(os.pread(file, 4 * (end - start), 4 * start), np.uint32)
        finally:
            os.close(file)

    return read

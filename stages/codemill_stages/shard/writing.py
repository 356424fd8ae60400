"""The workers' part: gathering each shard's tokens, and writing a split in one format."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from codemill import Context, Partition
from codemill.dataset import FORMATS, SPLITS, ShardData, SplitFiles, write_split
from codemill.toolkit import Ints, digest, replacing


def spill(partition: Partition, scratch: Path, number: int) -> None:
    """Its ids uncompressed, so that a shard can read just the documents that it needs."""
    ids = partition.read(["ids"])["ids"].combine_chunks().flatten()
    with replacing(_spill_path(scratch, number)) as file:  # a late try must not cut it short
        file.write(np.asarray(ids).data)


def _spill_path(scratch: Path, number: int) -> Path:
    return scratch / f"ids-{number}"


def write_splits(
    splits: Sequence[SplitFiles], placed: np.ndarray, formats: Sequence[str], context: Context
) -> tuple[dict[str, Any], str]:
    """Return each file's entry for the manifest, and a digest of the tokens as values."""
    plans = [_SplitPlan.of(split, placed, context.scratch) for split in splits]
    first = formats[0]
    results = context.call(
        partial(plan.write, format, hashed=format == first) for plan in plans for format in formats
    )
    for format in formats:
        FORMATS[format].close([plan.in_format(format) for plan in plans])
    files = {name: entry for written, _ in results for name, entry in written.items()}
    return files, digest([tokens for _, tokens in results[:: len(formats)]])


@dataclass(frozen=True)
class _SplitPlan:
    #: With the version's folder, in which each format has its own.
    split: SplitFiles
    #: A saved array of `PLACED`, sorted by shard, and where each shard's segments start in it.
    segments: Path
    bounds: Ints

    @classmethod
    def of(cls, split: SplitFiles, placed: np.ndarray, scratch: Path) -> Self:
        own = placed[placed["split"] == SPLITS.index(split.name)]
        own = own[np.lexsort((own["offset"], own["shard"]))]
        np.save(path := scratch / f"segments-{split.name}.npy", own)
        return cls(split, path, np.searchsorted(own["shard"], np.arange(len(split.sizes) + 1)))

    @property
    def scratch(self) -> Path:
        return self.segments.parent

    def in_format(self, format: str) -> SplitFiles:
        return self.split._replace(folder=self.split.folder / format)

    def write(self, format: str, *, hashed: bool) -> tuple[dict[str, Any], str]:
        """The files written and, if asked for, a digest of the tokens."""
        running = hashlib.sha256()

        def shard(number: int) -> ShardData:
            gathered = self._gather(number)
            if hashed:
                running.update(gathered.tokens.data)
            return gathered

        shards = map(shard, range(len(self.split.sizes)))  # only one is in memory at a time
        files = write_split(FORMATS[format], self.in_format(format), shards, self.scratch)
        named = {path.relative_to(self.split.folder).as_posix(): it for path, it in files.items()}
        return named, running.hexdigest()

    def _gather(self, number: int) -> ShardData:
        shape, (start, end) = self.split.shape, self.bounds[number : number + 2]
        placed = np.asarray(np.load(self.segments, mmap_mode="r")[start:end])
        tokens = np.empty(self.split.sizes[number], shape.dtype)
        if shape.row_length:
            tokens[:] = shape.pad_id
        by_spill = placed[np.lexsort((placed["spill_offset"], placed["spill"]))]
        for group in np.split(by_spill, np.flatnonzero(np.diff(by_spill["spill"])) + 1):
            _copy(_spill_path(self.scratch, group["spill"][0]), group, tokens.data)
        return ShardData(tokens, {name: placed[name] for name in ShardData.COLUMNS}, shape)


def _copy(path: Path, segments: np.ndarray, tokens: memoryview) -> None:
    with path.open("rb") as file:
        for source, offset, length in segments[["spill_offset", "offset", "length"]].tolist():
            target = tokens[offset : offset + length]
            if os.preadv(file.fileno(), [target], source * tokens.itemsize) != target.nbytes:
                raise OSError(f"{path} was cut short")

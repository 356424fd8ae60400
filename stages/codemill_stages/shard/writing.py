"""The workers' part: gathering each shard's tokens, and writing a split in one format."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from codemill.arrays import Ints
from codemill.dataset.formats import FORMATS, Split, write_split
from codemill.dataset.shard import Shard
from codemill.store.partition import Partition

#: A segment, with the place of its tokens in the spill files.
PLACED = np.dtype(
    [
        ("document", "u4"),
        ("copy", "u4"),
        ("document_offset", "u4"),
        ("loss_start", "u4"),
        ("split", "u1"),
        ("shard", "u4"),
        ("offset", "u4"),
        ("length", "u4"),
        ("opens", "?"),
        ("spill", "u4"),
        ("spill_offset", "u4"),
    ]
)


def spill(partition: Partition, path: Path) -> None:
    """Its ids uncompressed, so that a shard can read just the documents that it needs."""
    path.write_bytes(np.asarray(partition.read(["ids"])["ids"].combine_chunks().flatten()).data)


@dataclass(frozen=True)
class SplitPlan:
    #: With the version's folder, in which each format has its own.
    split: Split
    #: A saved array of `PLACED`, sorted by shard, and where each shard's segments start in it.
    segments: Path
    bounds: Ints

    def shards(self) -> Iterator[Shard]:
        shape = self.split.shape
        for number, size in enumerate(self.split.sizes):
            placed = np.load(self.segments, mmap_mode="r")[
                self.bounds[number] : self.bounds[number + 1]
            ]
            tokens = (
                np.full(size, shape.pad_id, shape.dtype)
                if shape.row_length
                else np.empty(size, shape.dtype)
            )
            self._gather(np.asarray(placed), tokens)
            yield Shard(tokens, {name: placed[name] for name in Shard.COLUMNS}, shape)
            del tokens  # before the next one is made

    def _gather(self, placed: np.ndarray, tokens: np.ndarray) -> None:
        placed = placed[np.lexsort((placed["spill_offset"], placed["spill"]))]
        target = tokens.data
        for group in np.split(placed, np.flatnonzero(np.diff(placed["spill"])) + 1):
            with (self.segments.parent / f"ids-{group['spill'][0]}").open("rb") as file:
                for source, offset, length in group[["spill_offset", "offset", "length"]].tolist():
                    read = os.preadv(
                        file.fileno(), [target[offset : offset + length]], source * tokens.itemsize
                    )
                    if read != length * tokens.itemsize:
                        raise OSError(f"{file.name} was cut short")

    def in_format(self, format: str) -> Split:
        return self.split._replace(folder=self.split.folder / format)

    def write(self, format: str, hashed: bool) -> tuple[dict[str, Any], str]:
        """The files written and, if asked for, a digest of the tokens as values."""
        running = hashlib.sha256()

        def shards() -> Iterator[Shard]:
            for shard in self.shards():
                if hashed:
                    running.update(shard.tokens.data)
                yield shard
                del shard

        files = write_split(FORMATS[format], self.in_format(format), shards())
        return {
            path.relative_to(self.split.folder).as_posix(): it for path, it in files.items()
        }, running.hexdigest()

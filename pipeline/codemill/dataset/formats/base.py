"""What a file format has to provide."""

import glob
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from codemill.dataset.shard import Shape, ShardData, shard_name


class SplitFiles(NamedTuple):
    """One split of a version, in one format's folder."""

    folder: Path
    name: str
    shape: Shape
    #: The tokens in each shard.
    sizes: Sequence[int]
    #: Where the tokenizer is, for formats that name it.
    tokenizer: str = "tokenizer"

    def path(self, number: int, suffix: str, prefix: str = "") -> Path:
        return self.folder / f"{prefix}{shard_name(self.name, number)}{suffix}"

    def pattern(self, suffix: str) -> str:
        """A glob of all its shards."""
        return f"{glob.escape(str(self.folder))}/{self.name}-*{suffix}"


class Format(ABC):
    max_vocab_size: ClassVar[int] = 2**32
    carries_mask: ClassVar[bool] = False
    #: Whether a split is one file of bare tokens, whose shards are written in order.
    is_one_file: ClassVar[bool] = False

    @abstractmethod
    def write(self, split: SplitFiles, number: int, shard: ShardData) -> None:
        """Write one shard."""

    @abstractmethod
    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        """A shard's tokens, memory-mapped where the format allows."""

    @abstractmethod
    def usage(self, splits: Sequence[SplitFiles]) -> str:
        """The lines that a trainer's config needs, ready to paste."""

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        """What would trip up the format's trainer in these files."""
        return []

    def close(self, splits: Sequence[SplitFiles], files: Mapping[Path, Any]) -> None:  # noqa: B027
        """Write what spans the shards. Their files are not at hand, only their entries."""


def mapped(path: Path, dtype: str, count: int, offset: int = 0) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r", offset, (count,)))


def write_raw(path: Path, *parts: bytes | np.ndarray, mode: str = "wb") -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open(mode) as file:
        for part in parts:
            file.write(part if isinstance(part, bytes) else part.data)

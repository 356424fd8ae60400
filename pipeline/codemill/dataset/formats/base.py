"""What a file format has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import yaml

from codemill.dataset.shard import Shape, ShardData, shard_name, shards_glob
from codemill.version_files import TOKENIZER

#: Files by their paths, each as the buffers that it consists of: bytes, or arrays.
Contents = dict[Path, Sequence[Any]]


class SplitFiles(NamedTuple):
    """One split of a version, in one format's folder."""

    folder: Path
    name: str
    shape: Shape
    #: The tokens in each shard.
    sizes: Sequence[int]
    #: Where the tokenizer is, for formats that name it.
    tokenizer: str = TOKENIZER
    eos_id: int | None = None
    #: Whether the version has samples or conversations, of which only a part is learned.
    prompts: bool = False
    #: What `Format.samples` gave for each shard, once they are written.
    samples: Sequence[int] = ()

    def path(self, number: int, suffix: str, prefix: str = "") -> Path:
        return self.folder / f"{prefix}{shard_name(self.name, number)}{suffix}"

    def named(self, name: str) -> Path:
        """One of a format's `closing_names`."""
        return self.folder / name.format(self.name)

    def pattern(self, suffix: str) -> str:
        """A glob of all its shards."""
        return shards_glob(self.folder, self.name, suffix)


class Format(ABC):
    max_vocab_size: ClassVar[int] = 2**32
    carries_mask: ClassVar[bool] = False
    #: Whether it takes only packed shards.
    needs_rows: ClassVar[bool] = False
    #: How the names of a shard's files end, and the paths of those that span the shards, with `{}`
    #: for a split. `delete` knows an export by them.
    suffixes: ClassVar[tuple[str, ...]]
    closing_names: ClassVar[tuple[str, ...]] = ()

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        """What it writes for one shard, unless it has `one_file`."""
        raise NotImplementedError

    def samples(self, contents: Contents) -> int:
        """How many samples a shard's `files` hold, if `closing_files` has to know."""
        return 0

    def one_file(self, split: SplitFiles) -> Path | None:
        """Its path, if a whole split is one file of bare tokens."""
        return None

    @abstractmethod
    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        """A shard's tokens, memory-mapped where the format allows."""

    @abstractmethod
    def usage(self, splits: Sequence[SplitFiles]) -> str:
        """The lines that a trainer's config needs, ready to paste."""

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        """What would trip up the format's trainer in these files."""
        return []

    def closing_files(self, splits: Sequence[SplitFiles], entries: Mapping[str, Any]) -> Contents:
        """What spans the shards. `entries` has the size and hash of each of their files."""
        return {}


class InSplitFolders(Format):
    """A format that gives each split a folder of its own."""

    def _path(self, split: SplitFiles, number: int, suffix: str = "") -> Path:
        return split.folder / split.name / split.path(number, suffix or self.suffixes[0]).name

    def _paths(self, split: SplitFiles) -> list[Path]:
        return [self._path(split, number) for number in range(len(split.sizes))]


def has_validation(splits: Sequence[SplitFiles]) -> bool:
    return any(split.name == "validation" for split in splits)


def validation_caveats(splits: Sequence[SplitFiles], problem: str) -> list[str]:
    """The problem and its remedy, if there is no validation split."""
    return [] if has_validation(splits) else [f"{problem}. Build with --set split.validation=0.1"]


def as_yaml(sections: Mapping[str, Any]) -> str:
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True).rstrip()


def mapped(path: Path, dtype: str, count: int, offset: int = 0) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r", offset, (count,)))

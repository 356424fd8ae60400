"""Formats that are a bare run of tokens: nanoGPT's `bin`, and llm.c's with its header."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codemill.dataset.formats.base import Format, SplitFiles, mapped, write_raw
from codemill.dataset.shard import ShardData

_LLMC_HEADER = 256  # int32 values
_LLMC_MAGIC = {2: (20240520, 1), 4: (20240801, 7)}  # and version, by the bytes in a token


class Bin(Format):
    """One file for each split."""

    max_vocab_size = 2**16  # nanoGPT would read wider ids as two each

    def _path(self, split: SplitFiles) -> Path:
        return split.folder / f"{'val' if split.name == 'validation' else split.name}.bin"

    def write(self, split: SplitFiles, number: int, shard: ShardData) -> list[Path]:
        return [write_raw(self._path(split), shard.tokens, mode="ab")]

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        offset = np.dtype(split.shape.dtype).itemsize * sum(split.sizes[:number])
        return mapped(self._path(split), split.shape.dtype, split.sizes[number], offset)

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        return f"dataset = {str(splits[0].folder)!r}\nvocab_size = {splits[0].shape.vocab_size}"


class Llmc(Format):
    """Its loader aborts on a shard smaller than a batch; shards are cut evenly for that reason."""

    def write(self, split: SplitFiles, number: int, shard: ShardData) -> list[Path]:
        header = np.zeros(_LLMC_HEADER, "<i4")
        header[:3] = *_LLMC_MAGIC[shard.tokens.itemsize], len(shard.tokens)
        return [write_raw(split.path(number, ".bin"), header, shard.tokens)]

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(
            split.path(number, ".bin"), split.shape.dtype, split.sizes[number], 4 * _LLMC_HEADER
        )

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        flags = {"train": "-i", "validation": "-j"}
        globs = (
            (flags[it.name], f"{it.folder}/{it.name}-*.bin") for it in splits if it.name in flags
        )
        return shlex.join(word for pair in globs for word in pair)

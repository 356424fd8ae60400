"""Formats that are a bare run of tokens: nanoGPT's `bin`, and llm.c's with its header."""

import pickle
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codemill.dataset.formats.base import (
    Contents,
    Format,
    SplitFiles,
    mapped,
    validation_caveats,
)
from codemill.dataset.shard import STEMS, ShardData

_LLMC_HEADER = 256  # int32 values
_LLMC_MAGIC = {2: (20240520, 1), 4: (20240801, 7)}  # and version, by the bytes in a token
_LLMC_VOCAB_SIZE = 50_257  # GPT-2's, which its C programs give every new model
_NANOGPT_BLOCK_SIZE = 1024  # its default
_NO_START = "does not start without validation data, and this version has none"


class Bin(Format):
    suffixes, closing_names = (".bin",), ("meta.pkl",)
    max_vocab_size = 2**16  # nanoGPT would read wider ids as two each

    def one_file(self, split: SplitFiles) -> Path:
        return split.folder / f"{STEMS[split.name]}.bin"

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        path, width = self.one_file(split), np.dtype(split.shape.dtype).itemsize
        if (found := path.stat().st_size // width) != sum(split.sizes):  # a trainer reads it all
            raise ValueError(f"{path.name} has {found:,} tokens instead of {sum(split.sizes):,}")
        offset = width * sum(split.sizes[:number])
        return mapped(path, split.shape.dtype, split.sizes[number], offset)

    def closing_files(self, splits: Sequence[SplitFiles], entries: Mapping[str, Any]) -> Contents:
        """nanoGPT takes the vocabulary's size from this file only. codemill never reads it."""
        meta = {"vocab_size": splits[0].shape.vocab_size}
        return {splits[0].folder / self.closing_names[0]: [pickle.dumps(meta, protocol=4)]}

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        lines = [f"dataset = {str(splits[0].folder)!r}"]
        smallest = min(sum(split.sizes) for split in splits if split.name != "test")
        if smallest <= _NANOGPT_BLOCK_SIZE:
            lines.append(f"block_size = {smallest - 1}  # a split has only {smallest} tokens")
        return "\n".join(lines)

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        return validation_caveats(splits, f"nanoGPT {_NO_START}")


class Llmc(Format):
    """Its loader aborts on a shard smaller than a batch; shards are cut evenly for that reason."""

    suffixes = (".bin",)

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        header = np.zeros(_LLMC_HEADER, "<i4")
        header[:3] = *_LLMC_MAGIC[shard.tokens.itemsize], len(shard.tokens)
        return {split.path(number, self.suffixes[0]): [header, shard.tokens]}

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(
            split.path(number, self.suffixes[0]),
            split.shape.dtype,
            split.sizes[number],
            4 * _LLMC_HEADER,
        )

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        names = ("--input_bin", "--input_val_bin") if _is_wide(splits[0]) else ("-i", "-j")
        flags = dict(zip(("train", "validation"), names, strict=True))
        read = (split for split in splits if split.name in flags)
        return " ".join(
            shlex.join([flags[split.name], split.pattern(self.suffixes[0])]) for split in read
        )

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        notes, size = validation_caveats(splits, f"llm.c {_NO_START}"), splits[0].shape.vocab_size
        if _is_wide(splits[0]):
            notes.append(
                f"a vocabulary of {size:,} needs 32-bit ids, which llm.c's C programs refuse. Use "
                f"its train_llama3.py, or a vocabulary of at most {_LLMC_VOCAB_SIZE:,}"
            )
        elif size > _LLMC_VOCAB_SIZE:
            notes.append(
                f"llm.c's models have {_LLMC_VOCAB_SIZE:,} ids, and the vocabulary has {size:,}. "
                "Raise vocab_size and padded_vocab_size in its source"
            )
        return notes


def _is_wide(split: SplitFiles) -> bool:
    return np.dtype(split.shape.dtype).itemsize > 2

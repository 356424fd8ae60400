"""Megatron's `IndexedDataset`: raw tokens in `.bin`, and their sequences in `.idx`."""

import shlex
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codemill.dataset.formats.base import Format, SplitFiles, mapped, write_raw
from codemill.dataset.shard import ShardData

_DTYPE_CODES = {2: 8, 4: 4}  # uint16, and int32: it has no uint32
_FLAGS = {
    "train": "--train-data-path",
    "validation": "--valid-data-path",
    "test": "--test-data-path",
}


class Megatron(Format):
    max_vocab_size = 2**31

    def write(self, split: SplitFiles, number: int, shard: ShardData) -> list[Path]:
        rows, size = shard.rows(), shard.tokens.itemsize
        header = struct.pack(
            "<9sQBQQ", b"MMIDIDX\0\0", 1, _DTYPE_CODES[size], len(rows) - 1, len(rows)
        )
        index = (
            np.diff(rows).astype("<i4"),
            (rows[:-1] * size).astype("<i8"),
            np.arange(len(rows), dtype="<i8"),
        )
        return [
            write_raw(split.path(number, ".bin"), shard.tokens),
            write_raw(split.path(number, ".idx"), header, *index),
        ]

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(split.path(number, ".bin"), split.shape.dtype, split.sizes[number])

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        lines = [
            shlex.join(
                [_FLAGS[split.name], *(str(split.path(n, "")) for n in range(len(split.sizes)))]
            )
            for split in splits
        ]
        tokenizer = shlex.quote(splits[0].tokenizer)
        return " \\\n".join(
            [*lines, f"--tokenizer-type HuggingFaceTokenizer --tokenizer-model {tokenizer}"]
        )

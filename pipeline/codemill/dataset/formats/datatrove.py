"""datatrove's `.ds` files, which nanotron reads."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codemill.dataset.formats.base import Format, SplitFiles, mapped, write_raw
from codemill.dataset.shard import ShardData


class Datatrove(Format):
    def _path(self, split: SplitFiles, number: int, suffix: str = "") -> Path:
        return split.folder / split.name / split.path(number, ".ds" + suffix).name

    def write(self, split: SplitFiles, number: int, shard: ShardData) -> list[Path]:
        count = len(shard.tokens)
        power = min((len(str(count)) - 1) // 3, 3)
        for_people = f"{count / 1000**power:.3g} {['', 'k', 'M', 'G'][power]}T"
        metadata = f"{split.tokenizer}|{shard.tokens.itemsize}\n{count}\n{for_people}"
        return [
            write_raw(self._path(split, number), shard.tokens),
            write_raw(self._path(split, number, ".index"), shard.rows()[1:].astype("<u8")),
            write_raw(self._path(split, number, ".metadata"), metadata.encode()),
        ]

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(self._path(split, number), split.shape.dtype, split.sizes[number])

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        first = splits[0]
        return (
            f"dataset_folder: {json.dumps(str(first.folder / first.name))}\n"
            f"token_size_in_bytes: {np.dtype(first.shape.dtype).itemsize}\n"
            f"tokenizer_name_or_path: {json.dumps(first.tokenizer)}\n"
            f"vocab_size: {first.shape.vocab_size}"
        )

"""datatrove's `.ds` files, which nanotron reads."""

from collections.abc import Sequence

import numpy as np

from codemill.dataset.formats.base import (
    Contents,
    InSplitFolders,
    SplitFiles,
    as_yaml,
    mapped,
)
from codemill.dataset.shard import ShardData


class Datatrove(InSplitFolders):
    suffixes = (".ds", ".ds.index", ".ds.metadata")

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        count = len(shard.tokens)
        power = min((len(str(count)) - 1) // 3, 3)
        for_people = f"{count / 1000**power:.3g} {['', 'k', 'M', 'G'][power]}T"
        metadata = f"{split.tokenizer}|{shard.tokens.itemsize}\n{count}\n{for_people}"
        _, index, about = self.suffixes
        return {
            self._path(split, number): [shard.tokens],
            self._path(split, number, index): [shard.rows()[1:].astype("<u8")],
            self._path(split, number, about): [metadata.encode()],
        }

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(self._path(split, number), split.shape.dtype, split.sizes[number])

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        """Two whole sections of nanotron's config, and the values to set in its other ones."""
        first = splits[0]
        data = {"dataset": {"dataset_folder": str(first.folder / first.name)}, "seed": 42}
        sections = {
            "data_stages": [{"name": first.name, "start_training_step": 1, "data": data}],
            "tokenizer": {"tokenizer_name_or_path": first.tokenizer},
        }
        lines = [
            as_yaml(sections),
            f"# Under model.model_config, set vocab_size: {first.shape.vocab_size}",
        ]
        if length := first.shape.row_length:
            lines.append(f"# Under tokens, set sequence_length: {length - 1}")
        return "\n".join(lines)

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        if not (length := splits[0].shape.row_length):
            return []
        return [
            "datatrove and nanotron read one token more than their sequence length, so set it to "
            f"{length - 1} for these rows of {length}. Any other length cuts across the rows"
        ]

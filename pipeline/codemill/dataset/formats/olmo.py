"""OLMo-core's files. They end in `.npy` but have no header, which it would read as tokens."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from codemill.dataset.formats.base import Contents, Format, SplitFiles, mapped
from codemill.dataset.shard import ShardData

_SEQUENCE_LENGTH = 4096  # that of its examples

_TOKENS, _INDEX = ".npy", ".csv.gz"


class Olmo(Format):
    suffixes = (_TOKENS, _INDEX)
    carries_mask = True

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        from pyarrow import csv

        starts, ends = shard.sequences()
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, "gzip") as stream:
            sequences = pa.table({"start": starts, "end": ends})
            csv.write_csv(sequences, stream, csv.WriteOptions(include_header=False))
        files: Contents = {
            split.path(number, _TOKENS): [shard.tokens],
            split.path(number, _INDEX): [sink.getvalue()],
        }
        if split.prompts:
            files[split.path(number, _TOKENS, "mask-")] = [shard.loss_mask()]
        return files

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        return mapped(split.path(number, _TOKENS), split.shape.dtype, split.sizes[number])

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        """By default it would end a document at any EOS, and drop the end of a long one."""
        first, shape = splits[0], splits[0].shape
        # It packs the sequences again, into rows whose length is a power of two.
        length = 2 ** ((shape.row_length or _SEQUENCE_LENGTH) - 1).bit_length()
        lines = [
            "from olmo_core.data import NumpyPackedFSLDatasetConfig, TokenizerConfig",
            f"tokenizer = TokenizerConfig(vocab_size={shape.vocab_size}, "
            f"eos_token_id={first.eos_id}, pad_token_id={shape.pad_id}, "
            f"identifier={first.tokenizer!r})",
        ]
        for split in splits:
            # Its globs know only `*`, so it would not find a folder whose `[` is escaped.
            shards = Path(split.pattern(_TOKENS)).name
            masks = f"    label_mask_paths=[{str(split.folder / f'mask-{shards}')!r}],\n"
            lines.append(
                f"{split.name}_dataset = NumpyPackedFSLDatasetConfig.glob(\n"
                f"    {str(split.folder / shards)!r},\n"
                f"{masks if split.prompts else ''}"
                f"    tokenizer=tokenizer, dtype={np.dtype(shape.dtype).name!r},\n"
                f"    sequence_length={length}, "
                "long_doc_strategy='fragment',\n"
                "    use_array_if_local=False, generate_doc_lengths=True, work_dir='olmo-cache',\n)"
            )
        return "\n".join(lines)

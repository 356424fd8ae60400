"""Arrow and Parquet: a row for each sequence, or for each packed row."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from codemill._util.arrays import alternating
from codemill._util.files import json_bytes
from codemill._util.hashing import digest
from codemill.dataset.formats.base import (
    Contents,
    Format,
    InSplitFolders,
    SplitFiles,
    as_yaml,
    has_validation,
)
from codemill.dataset.shard import IGNORED, ShardData
from codemill.documents import serialized_pieces

_ROW_GROUP_TOKENS = 4_000_000


def _batch(shard: ShardData) -> pa.RecordBatch:
    rows = shard.rows().astype(np.int32)
    columns = {"input_ids": pa.ListArray.from_arrays(rows, shard.tokens)}
    if shard.shape.row_length:
        boundaries = shard.boundaries()
        firsts = np.searchsorted(boundaries, rows).astype(np.int32)
        columns["seq_lengths"] = pa.ListArray.from_arrays(
            firsts, np.diff(boundaries).astype(np.int32)
        )
    if shard.shape.masked:
        columns["loss_mask"] = pa.ListArray.from_arrays(rows, shard.loss_mask())
    return pa.record_batch(columns)


def _loading(call: str) -> str:
    return (
        f"import datasets\ndataset = datasets.{call}\n"
        "# These rows have no labels. For transformers and TRL, use codemill.trainer_data."
    )


class Arrow(InSplitFolders):
    """Uncompressed IPC streams, the one form that `load_from_disk` maps without copying."""

    suffixes = (".arrow",)
    closing_names = ("dataset_dict.json", "{}/dataset_info.json", "{}/state.json")
    carries_mask = True

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        return {self._path(split, number): serialized_pieces(_batch(shard))}

    def closing_files(self, splits: Sequence[SplitFiles], entries: Mapping[str, Any]) -> Contents:
        names = {"splits": [split.name for split in splits]}
        of_all, info, state = self.closing_names
        values: dict[Path, Any] = {splits[0].named(of_all): names}
        for split in splits:
            paths = self._paths(split)
            values[split.named(info)] = {}
            values[split.named(state)] = {
                "_data_files": [{"filename": path.name} for path in paths],
                "_fingerprint": digest([entries[path.as_posix()] for path in paths])[:16],
                "_format_columns": None,
                "_format_kwargs": {},
                "_format_type": None,
                "_output_all_columns": False,
                "_split": split.name,
            }
        return {path: [json_bytes(value)] for path, value in values.items()}

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        batch = pa.ipc.open_stream(pa.memory_map(str(self._path(split, number)))).read_next_batch()
        return np.asarray(batch["input_ids"].values)

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        return _loading(f"load_from_disk({str(splits[0].folder)!r})")


class Labels(Arrow):
    """Arrow with the columns of transformers, which axolotl and LLaMA-Factory take as they are.

    A row is one sequence, with any padding that follows it. Neither trainer would keep the
    documents of a packed row apart.
    """

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        starts, ends = shard.sequences()
        rows = np.append(starts, len(shard.tokens)).astype(np.int32)
        labels = shard.tokens.astype(np.int32)
        labels[~shard.loss_mask()] = IGNORED
        labels[starts] = IGNORED  # or a trainer that packs would predict it from another document
        is_text = alternating(np.stack([ends - starts, rows[1:] - ends], axis=1).ravel())
        columns = {
            "input_ids": shard.tokens,
            "attention_mask": is_text.view(np.int8),
            "labels": labels,
        }
        lists = {name: pa.ListArray.from_arrays(rows, values) for name, values in columns.items()}
        return {self._path(split, number): serialized_pieces(pa.record_batch(lists))}

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        first, folder = splits[0], str(splits[0].folder)
        axolotl: dict[str, Any] = {
            "tokenizer_config": first.tokenizer,
            "datasets": [{"path": folder, "split": "train", "type": None}],
            "excess_length_strategy": "raise",  # by default it drops a long row
        }
        # It asks for the names of datasets, and ignores them. Its `pt` would replace the labels.
        factory = {"stage": "sft", "tokenized_path": folder, "dataset": "codemill"}
        if has_validation(splits):
            axolotl["test_datasets"] = [{"path": folder, "split": "validation", "type": None}]
            factory["eval_dataset"] = "codemill"
        if first.shape.row_length:
            axolotl["sequence_len"] = first.shape.row_length
        return f"# For axolotl\n{as_yaml(axolotl)}\n---\n# For LLaMA-Factory\n{as_yaml(factory)}"

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        note = (
            "each row of labels is a whole document, however long, and axolotl and LLaMA-Factory "
            "do not divide one. To bound the rows, build with --set shard.row_length=2048"
        )
        return [] if splits[0].shape.row_length else [note]


class Parquet(Format):
    suffixes = (".parquet",)
    carries_mask = True

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        import pyarrow.parquet as pq

        sink, batch = pa.BufferOutputStream(), _batch(shard)
        rows = min(max(len(batch) * _ROW_GROUP_TOKENS // len(shard.tokens), 1), len(batch))
        pq.write_table(pa.Table.from_batches([batch]), sink, rows, compression="zstd")
        return {split.path(number, self.suffixes[0]): [sink.getvalue()]}

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        import pyarrow.parquet as pq

        with pq.ParquetFile(split.path(number, self.suffixes[0])) as file:
            groups = (
                file.read_row_group(number, ["input_ids"]) for number in range(file.num_row_groups)
            )
            tokens = np.concatenate(
                [np.asarray(group["input_ids"].combine_chunks().flatten()) for group in groups]
            )
        tokens.flags.writeable = False
        return tokens

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        files = {split.name: split.pattern(self.suffixes[0]) for split in splits}
        return _loading(f"load_dataset('parquet', data_files={files!r})")

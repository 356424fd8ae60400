"""The formats of two streaming loaders: litdata for litgpt, and Mosaic's MDS for LLM Foundry.

In both, a shard is a count of samples, a table of their offsets and then the data, and a split's
`index.json` lists its shards.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from codemill._util.arrays import Ints, edges
from codemill._util.files import json_bytes
from codemill._util.hashing import digest
from codemill.dataset.formats.base import (
    Contents,
    InSplitFolders,
    SplitFiles,
    as_yaml,
    has_validation,
    mapped,
    validation_caveats,
)
from codemill.dataset.shard import ShardData
from codemill.errors import UsageError

_LITDATA_DTYPES = {2: 20, 4: 16}  # uint16 and int32, by the bytes in a token
_FOUNDRY_LOADERS = {"train": "train_loader", "validation": "eval_loader"}


class _Streamed(InSplitFolders):
    closing_names = ("{}/index.json",)

    def read(self, split: SplitFiles, number: int) -> np.ndarray:
        path = self._path(split, number)
        samples = int(mapped(path, "<u4", 1)[0])
        return mapped(path, split.shape.dtype, split.sizes[number], 4 * (samples + 2))


def _header(offsets: Ints) -> np.ndarray:
    """The count and the table, from the edges of the samples in the bytes that follow it."""
    header = np.append(len(offsets) - 1, offsets + 4 * (len(offsets) + 1))
    if header[-1] >= 2**32:
        raise UsageError("a shard of this format holds at most 4 GiB. Lower shard.max_tokens.")
    return header.astype("<u4")


class Litdata(_Streamed):
    """A shard is one sample, since its `TokensLoader` cuts blocks without regard to samples."""

    max_vocab_size = 2**31
    suffixes = (".bin",)

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        return {self._path(split, number): [_header(edges([shard.tokens.nbytes])), shard.tokens]}

    def closing_files(self, splits: Sequence[SplitFiles], entries: Mapping[str, Any]) -> Contents:
        files = Contents()
        for split in splits:
            own = {path.name: entries[path.as_posix()] for path in self._paths(split)}
            chunks = [
                {"filename": name, "chunk_bytes": entry["bytes"], "chunk_size": 1, "dim": size}
                for (name, entry), size in zip(own.items(), split.sizes, strict=True)
            ]
            dtype = _LITDATA_DTYPES[np.dtype(split.shape.dtype).itemsize]
            config = {
                **dict.fromkeys(["chunk_bytes", "compression", "data_spec", "encryption"]),
                "chunk_size": 1,
                "data_format": [f"no_header_tensor:{dtype}"],
                "item_loader": "TokensLoader",
            }
            # litdata names its cache of downloads by `updated_at`, and never reads it as a time.
            index = {"chunks": chunks, "config": config, "updated_at": digest(own)[:16]}
            files[split.named(self.closing_names[0])] = [json_bytes(index)]
        return files

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        first = splits[0]
        source: dict[str, Any] = {"data_path": str(first.folder / first.name)}
        if has_validation(splits):
            source = {"data_path": str(first.folder), "split_names": ["train", "validation"]}
        data = {"class_path": "litgpt.data.LitData", "init_args": source}
        lines = [as_yaml({"data": data, "tokenizer_dir": first.tokenizer})]
        if length := first.shape.row_length:
            lines.append(f"# Under train, set max_seq_length: {length - 1}")
        return "\n".join(lines)

    def caveats(self, splits: Sequence[SplitFiles]) -> list[str]:
        notes = []
        if length := splits[0].shape.row_length:
            notes.append(
                f"litgpt reads one token more than its max_seq_length, so set that to {length - 1} "
                f"for these rows of {length}. Any other length cuts across the rows"
            )
        problem = "this version has no validation split, so litgpt validates on the training data"
        return notes + validation_caveats(splits, problem)


class Mds(_Streamed):
    """A sample is a packed row or, in data with prompts, the turns of one sequence.

    Turns are JSON, and the only form in which LLM Foundry takes a loss mask. The bare tokens then
    lie before the first sample, where only codemill reads them.
    """

    carries_mask = True
    needs_rows = True  # LLM Foundry silently drops the end of a longer sample
    suffixes = (".mds",)

    def files(self, split: SplitFiles, number: int, shard: ShardData) -> Contents:
        samples, offsets = [], shard.rows() * shard.tokens.itemsize
        if split.prompts:
            texts = (json.dumps(turns, separators=(",", ":")).encode() for turns in _turns(shard))
            samples = [len(text).to_bytes(4, "little") + text for text in texts]
            offsets = shard.tokens.nbytes + edges([*map(len, samples)])
        return {self._path(split, number): [_header(offsets), shard.tokens, b"".join(samples)]}

    def samples(self, contents: Contents) -> int:
        ((header, *_),) = contents.values()
        return int(header[0])

    def closing_files(self, splits: Sequence[SplitFiles], entries: Mapping[str, Any]) -> Contents:
        dtype, length = np.dtype(splits[0].shape.dtype), splits[0].shape.row_length or 0
        row = "tokens", f"ndarray:{dtype.name}:{length}", length * dtype.itemsize
        column, encoding, size = ("turns", "json", None) if splits[0].prompts else row
        common = {
            **dict.fromkeys(["compression", "size_limit", "zip_data"]),
            "column_names": [column],
            "column_encodings": [encoding],
            "column_sizes": [size],
            "format": "mds",
            "hashes": ["sha256"],
            "version": 2,
        }

        def described(path: Path, samples: int) -> dict[str, Any]:
            entry = entries[path.as_posix()]
            hashes = {"sha256": entry["sha256"]}
            file = {"basename": path.name, "bytes": entry["bytes"], "hashes": hashes}
            return common | {"raw_data": file, "samples": samples}

        files = Contents()
        for split in splits:
            index = {"version": 2, "shards": [*map(described, self._paths(split), split.samples)]}
            files[split.named(self.closing_names[0])] = [json_bytes(index)]
        return files

    def usage(self, splits: Sequence[SplitFiles]) -> str:
        first, folder = splits[0], str(splits[0].folder)
        name, options = "text", dict[str, Any](eos_token_id=first.eos_id)
        if first.prompts:  # only `remote` makes this loader take MDS
            name = "finetuning"
            options = {"remote": folder, "decoder_only_format": True, "target_responses": "all"}
        sections: dict[str, Any] = {
            "max_seq_len": first.shape.row_length,
            "tokenizer": {"name": first.tokenizer},
        }
        for split in splits:
            if loader := _FOUNDRY_LOADERS.get(split.name):
                is_train = split.name == "train"
                dataset = {"local": folder, "split": split.name, "shuffle": is_train}
                sections[loader] = {
                    "name": name,
                    "dataset": dataset | options | {"max_seq_len": split.shape.row_length},
                    "drop_last": is_train,
                    "num_workers": 8,
                }
        return as_yaml(sections)


def _turns(shard: ShardData) -> Iterator[list[dict[str, list[int]]]]:
    """For each sequence with a loss: its runs of learned ids, each with the ids before it."""
    mask = shard.loss_mask()
    for start, end in zip(*shard.sequences(), strict=True):
        changes = np.flatnonzero(np.diff(mask[start:end], prepend=False, append=False))
        runs = [shard.tokens[a:b].tolist() for a, b in pairwise(start + np.append(0, changes))]
        if runs:
            pairs = zip(runs[::2], runs[1::2], strict=True)
            yield [{"input_ids": prompt, "labels": answer} for prompt, answer in pairs]

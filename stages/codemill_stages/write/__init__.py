"""The `write` stage: the documents as text, in Parquet or JSON Lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import Context, MapStage, Output, OutputStage, Partition, Result, Stage, UsageError
from codemill.dataset import (
    BODY,
    INDEX_FACTS,
    INDEX_FILE,
    TEXT,
    TEXT_INDEX,
    TextFormatName,
    features,
    text_schema,
    with_carried,
    write_table,
)
from codemill.documents import text_hashes
from codemill.options import Amount
from codemill.toolkit import Ints, carried_schema, digest, latest_count, read_carried, starts
from codemill_stages._shared import sampling
from codemill_stages.write.files import SIZE, TextFile, plan_files, write_file

_FACTS = [name for name in INDEX_FACTS if name != "text_bytes"]


class Write(OutputStage):
    """Write the documents as text, with their provenance and your columns. Needs no tokenizer."""

    reads: ClassVar = (*_FACTS, *BODY.names)
    may_read: ClassVar = ("split", "copies", "tokens", "fim")

    format: TextFormatName = Field("parquet", description="Also the name of the folder.")
    max_bytes: Amount = Field(
        250_000_000, description="Of text in a file, unless one document has more."
    )

    def bind(self, earlier: Sequence[Stage]) -> "Write":
        if any("fim" in stage.writes for stage in earlier):
            raise UsageError(
                "`fim` rearranges tokens, and `write` gives whole texts. Move `fim` to the "
                "recipe that makes shards of this version."
            )
        return self

    def write(self, partitions: Sequence[Partition], folder: Path, context: Context) -> Output:
        partitions = context.map(Measure(rehash="tokens" in partitions[0].columns), partitions)
        carried, copies = carried_schema(partitions), sampling.numbers(partitions, "copies", 1)
        used = [name for name in BODY.names if latest_count(partitions, name)]
        schema = text_schema(used + ["copy"] * bool(copies.max() > 1), carried)
        files = plan_files(partitions, copies, self.max_bytes)
        written = context.call(
            partial(write_file, it, self.format, schema, carried, context.outbox) for it in files
        )

        totals, index_schema = Totals(files), with_carried(TEXT_INDEX, carried)
        places = _places(files, [it.offsets for it in written], copies)
        index = map(totals.add, _index(partitions, places, carried, index_schema))
        content = {
            "index": write_table(folder / INDEX_FILE, index_schema, index),
            "prompts": digest([it.prompts for it in written]),
        }
        summary = {
            "format": self.format,
            "features": features(schema, as_json=self.format == "jsonl"),
            "splits": totals.splits(),
            "licenses": dict(sorted(totals.licenses.items())),
        }
        context.record(files=len(files), rows=int(copies.sum()))
        entries = {name: entry for it in written for name, entry in it.entries.items()}
        return Output(TEXT, content, summary, entries)


class Measure(MapStage):
    """Sizes, and how many documents have each part of a body."""

    reads: ClassVar = tuple(BODY.names)
    writes: ClassVar = {"text_bytes": pa.int64(), SIZE: pa.int64()}

    #: After `encode`, the hash is of what the ids decode to, which a lossy tokenizer changes.
    rehash: bool

    def also_writes(self) -> Sequence[str]:
        return ["text_sha256"] * self.rehash

    def apply(self, table: pa.Table) -> Result:
        sizes = [np.asarray(pc.fill_null(pc.binary_length(it), 0), np.int64) for it in table]
        columns = {"text_bytes": pc.binary_length(table["text"]), SIZE: np.sum(sizes, axis=0)}
        if self.rehash:
            columns["text_sha256"] = text_hashes(table["text"])
        return Result(columns, counts={it: len(table) - table[it].null_count for it in BODY.names})


def _places(files: Sequence[TextFile], offsets: Sequence[Ints], copies: Ints) -> pa.Table:
    """For each document, where its first copy is and how many it has."""
    file, offset = np.empty_like(copies), np.empty_like(copies)
    for number, (it, own) in enumerate(zip(files, offsets, strict=True)):
        first = it.copy == 0
        file[it.document[first]], offset[it.document[first]] = number, own[first]
    split = pa.DictionaryArray.from_arrays(file, [it.split for it in files])
    shard = np.array([it.number for it in files])[file]
    return pa.table({"split": split, "shard": shard, "offset": offset, "copies": copies})


def _index(
    partitions: Sequence[Partition], places: pa.Table, carried: pa.Schema, schema: pa.Schema
) -> Iterator[pa.Table]:
    for partition, first in zip(partitions, starts(partitions), strict=False):
        own = places.slice(first, len(partition)).columns
        users = read_carried(partition, carried).values()
        columns = [*partition.read(INDEX_FACTS).columns, *own, *users]
        yield pa.table(columns, names=schema.names).cast(schema)


class Totals:
    """Counts the index as it streams by."""

    def __init__(self, files: Sequence[TextFile]) -> None:
        self._files = files
        self._counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.licenses = Counter[str]()

    def add(self, index: pa.Table) -> pa.Table:
        sized = index.select(["split", "language", "license"]).append_column(
            "bytes", pc.multiply(index["text_bytes"], index["copies"])
        )
        groups = sized.group_by(["split", "language", "license"], use_threads=False)
        for it in groups.aggregate([("bytes", "count"), ("bytes", "sum")]).to_pylist():
            counts = self._counts[it["split"], it["language"] or "other"]
            counts.update(documents=it["bytes_count"], bytes=it["bytes_sum"])
            self.licenses[it["license"] or "unknown"] += it["bytes_sum"]
        return index

    def splits(self) -> dict[str, Any]:
        splits = {}
        for split in dict.fromkeys(it.split for it in self._files):
            languages = {
                name: it for (own, name), it in sorted(self._counts.items()) if own == split
            }
            splits[split] = {
                **{
                    key: sum(it[key] for it in languages.values()) for key in ("documents", "bytes")
                },
                "shards": [len(it.document) for it in self._files if it.split == split],
                "languages": languages,
            }
        return splits

"""The `write` stage: the documents as text, in Parquet or JSON Lines."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import (
    Context,
    MapStage,
    Output,
    OutputStage,
    Partition,
    Result,
    Stage,
    UsageError,
)
from codemill.dataset import (
    BODY,
    INDEX_FACTS,
    TEXT_INDEX,
    IndexWriter,
    TextFormatName,
    features,
    text_schema,
)
from codemill.documents import text_hashes
from codemill.options import Amount
from codemill.toolkit import carried_schema, digest, latest_count, shelved_table
from codemill.version_files import TEXT
from codemill_stages.write.files import SIZE, plan_files, write_file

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
        files = plan_files(partitions, self.max_bytes, context)
        used = [name for name in BODY.names if latest_count(partitions, name)]
        used += ["copy"] * any(file.runs[-1].copy for file in files)
        schema = text_schema(used, carried := carried_schema([*filter(len, partitions)]))
        shared = self.format, schema, carried, context.outbox, context.shelf
        written = context.call(partial(write_file, file, *shared) for file in files)

        writer = IndexWriter(partitions, TEXT_INDEX)
        senders = (partial(shelved_table, context.shelf, file.places) for file in files)
        places = context.shuffle(map(writer.addressed, senders), len(writer.files))
        index = writer.finish(context.call(writer.tasks(context.outbox, places)))
        for file, own in zip(files, written, strict=True):
            index.splits[file.split].setdefault("shards", []).append(own.rows)
            index.files.update(own.entries)
        context.record(files=len(files), rows=sum(own.rows for own in written))
        content = {"index": index.digest, "prompts": digest([own.prompts for own in written])}
        summary = {
            "format": self.format,
            "features": features(schema, as_json=self.format == "jsonl"),
            "splits": index.splits,
            "licenses": index.licenses,
        }
        return Output(TEXT, content, summary, index.files)


class Measure(MapStage):
    """Sizes, and how many documents have each part of a body."""

    reads: ClassVar = tuple(BODY.names)
    writes: ClassVar = {"text_bytes": pa.int64(), SIZE: pa.int64()}

    #: After `encode`, the hash is of what the ids decode to, which a lossy tokenizer changes.
    rehash: bool

    def also_writes(self) -> Sequence[str]:
        return ["text_sha256"] * self.rehash

    def apply(self, table: pa.Table) -> Result:
        sizes = [np.asarray(pc.binary_length(part).fill_null(0), np.int64) for part in table]
        columns = {"text_bytes": pc.binary_length(table["text"]), SIZE: np.sum(sizes, axis=0)}
        if self.rehash:
            columns["text_sha256"] = text_hashes(table["text"])
        counts = {name: len(table) - table[name].null_count for name in BODY.names}
        return Result(columns, counts=counts)

"""The files that hold documents as text: Parquet and JSON Lines."""

import base64
import json
import math
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from codemill._util.arrays import Ints, edges, plain_type
from codemill.dataset.shard import shard_name
from codemill.dataset.tables.schemas import INDEX, INDEX_FACTS, OWN

TextFormatName = Literal["parquet", "jsonl"]

#: What a document says. Only a sample has a prompt and a task.
BODY = pa.schema([(name, pa.string()) for name in ("text", "prompt", "task", "conversation")])


#: The index of a text version has a row for each document, which says where its first copy is.
TEXT_INDEX = pa.schema(
    [*map(INDEX.field, (*INDEX_FACTS, "split", "shard", "offset")), ("copies", pa.int64())]
)

json_line = json.JSONEncoder(separators=(",", ":")).encode

_ALWAYS = ("id", "repo", "path", "language", "license", "commit", "source", "go_version", "split")


def text_schema(used: Collection[str], users: pa.Schema) -> pa.Schema:
    """Give a text file's schema. `used` names the optional columns: `copy` and those of `BODY`."""
    optional = [field for field in (*list(BODY)[1:], INDEX.field("copy")) if field.name in used]
    names = (OWN + name if name == "copy" else name for name in users.names)
    own = zip(names, map(plain_type, users.types), strict=True)
    return pa.schema([BODY.field("text"), *map(INDEX.field, _ALWAYS), *optional, *own])


def text_file(format: str, split: str, number: int) -> str:
    """Give the path of a text file within its version."""
    return f"{format}/{shard_name(split, number)}.{format}"


class TextFormat(NamedTuple):
    #: What an offset counts.
    unit: str
    #: Writes a file from its schema and its row groups, and returns the offset of each row.
    write: Callable[[Path, pa.Schema, Iterable[pa.Table]], Ints]
    #: Reads the `BODY` of the rows at some ascending offsets.
    read: Callable[[Path, Ints], pa.Table]


def _write_parquet(path: Path, schema: pa.Schema, groups: Iterable[pa.Table]) -> Ints:
    import pyarrow.parquet as pq

    rows, small = 0, [name for name in schema.names if name not in BODY.names]
    with pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=small, write_statistics=small
    ) as writer:
        for group in groups:
            writer.write_table(group.combine_chunks())
            rows += len(group)
    return np.arange(rows)


def _read_parquet(path: Path, offsets: Ints) -> pa.Table:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        firsts = edges([file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)])
        groups = np.searchsorted(firsts, offsets, side="right") - 1
        found = [
            file.read_row_group(n, BODY.names).take(offsets[groups == n] - firsts[n])
            for n in np.unique(groups)
        ]
    return pa.concat_tables([BODY.empty_table(), *found], promote_options="default")


def _write_jsonl(path: Path, schema: pa.Schema, groups: Iterable[pa.Table]) -> Ints:
    """Write ASCII, so that no reader takes a character such as U+2028 for the end of a line."""
    others, lengths = [field.name for field in schema if field.type != pa.string()], []
    with path.open("wb") as file:
        for row in (row for group in groups for row in group.to_pylist()):
            row |= {name: as_json(row[name]) for name in others}
            lengths.append(file.write(json_line(row).encode() + b"\n"))
    return edges(lengths)[:-1]


def _read_jsonl(path: Path, offsets: Ints) -> pa.Table:
    rows = []
    with path.open("rb") as file:
        for offset in offsets.tolist():
            file.seek(offset)
            rows.append(json.loads(file.readline()))
    return pa.Table.from_pylist(rows, BODY)


def as_json(value: Any) -> Any:
    """Convert a value for JSON, in which NaN becomes null, bytes Base64 and times text."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, tuple):  # an entry of a map
        return {"key": as_json(value[0]), "value": as_json(value[1])}
    if isinstance(value, list):
        return [*map(as_json, value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, str | int | None) else str(value)


TEXT_FORMATS = {
    "parquet": TextFormat("row", _write_parquet, _read_parquet),
    "jsonl": TextFormat("byte", _write_jsonl, _read_jsonl),
}

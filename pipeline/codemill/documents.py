"""The Arrow schemas of documents and of the ledger, and what a stage can say about a document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from codemill._util.hashing import sha256

#: The columns that `ingest` writes. Later stages add their own.
DOCUMENT = pa.schema(
    [
        ("id", pa.string()),  # 16 hex digits, unique in a run
        ("source", pa.string()),  # the name of the recipe's source
        ("repo", pa.string()),
        ("commit", pa.string()),  # null outside git
        ("path", pa.string()),  # relative to the repository, with `/`
        ("language", pa.string()),  # Linguist's name in lower case; null for other text
        ("text", pa.string()),
        ("size", pa.int64()),  # of the raw bytes
        ("source_sha256", pa.string()),  # of the raw bytes
        ("text_sha256", pa.string()),  # of what decode gives back
        ("encoding", pa.string()),  # as the file was saved
        ("newlines", pa.string()),  # as the file was saved: lf, crlf, cr or mixed
        ("license", pa.string()),  # an SPDX expression; null when unknown
        ("go_version", pa.string()),  # from the nearest go.mod
        ("vendored", pa.bool_()),  # what .gitattributes says; null when it is silent
        ("generated", pa.bool_()),  # likewise
        ("prompt", pa.string()),  # set for prompt and code records, whose code is `text`
        ("task", pa.string()),  # such a record's task, if it has one
        ("conversation", pa.string()),  # JSON with `messages` and `tools`; `text` is made from it
    ]
)

#: What the built-in stages pass to each other.
_WORKING = (
    *("split", "copies", "spans", "fim", "indent_unit"),
    *("ids", "tokens", "text_bytes", "file_start", "loss_start", "loss_ranges"),
)


def is_carried(column: str) -> bool:
    """Whether it is a user's column, which reaches the version. One that starts with `_` is not."""
    return column not in (*DOCUMENT.names, *_WORKING) and not column.startswith(("_", "/"))


#: What tells a document from others, in both the ledger and the index.
IDENTITY = ("id", "source", "repo", "commit", "path", "language")
#: The columns of a document that the ledger repeats, as they were when it was ingested.
LEDGER_FACTS = (*IDENTITY, "size", "source_sha256", "encoding", "newlines", "license")

#: One row for every file or record seen. A kept one has its notes in `detail`.
LEDGER = pa.schema(
    [
        *(DOCUMENT.field(name) for name in LEDGER_FACTS),
        ("kept", pa.bool_()),
        ("stage", pa.string()),
        ("reason", pa.string()),
        ("detail", pa.string()),
    ]
)


class Drop(NamedTuple):
    """Why a document leaves the run. Summaries count by `reason`; `detail` holds the values."""

    reason: str
    detail: str = ""


@dataclass(frozen=True)
class Result:
    """What a stage makes of one partition. Rows are numbered as in the table that it was given."""

    #: New or replaced columns, with a value for every row, dropped or not.
    columns: Mapping[str, pa.Array | pa.ChunkedArray | Sequence[Any]] = field(default_factory=dict)
    drops: Mapping[int, Drop] = field(default_factory=dict)
    #: Remarks for the ledger on rows that stay.
    notes: Mapping[int, str] = field(default_factory=dict)
    #: Anything worth counting. The manifest holds the sums over all partitions.
    counts: Mapping[str, int] = field(default_factory=dict)


def column_type(name: str, declared: pa.DataType) -> pa.DataType:
    """Check what a stage declares in `writes`."""
    if not isinstance(declared, pa.DataType):
        raise TypeError(f"the type of the column {name!r} must be Arrow's, such as pa.float32()")
    if name in DOCUMENT.names and declared != (fixed := DOCUMENT.field(name).type):
        raise TypeError(f"the column {name!r} always has the type {fixed}")
    return declared


def utf8(column: pa.Array | pa.ChunkedArray) -> list[bytes]:
    """The values of a string column as bytes, which saves decoding them."""
    values: list[bytes] = column.cast(pa.binary()).to_pylist()
    return values


def conversations(table: pa.Table) -> pa.Array | pa.ChunkedArray:
    """The column `conversation`, which a table that was made by hand may lack."""
    has_it = "conversation" in table.column_names
    return table["conversation"] if has_it else pa.nulls(len(table), pa.string())


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The `text_sha256` column of a `text` column."""
    return pa.array([sha256(text or b"") for text in utf8(texts)], pa.string())


def serialize(batch: pa.RecordBatch) -> pa.Buffer:
    """As an Arrow IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()

"""The Arrow schemas of documents and of the ledger, and what a stage can say about a document."""

from binascii import hexlify
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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

#: Of a document that a stage made: the ids of those that it was made from.
PARENTS = "parents"
#: The values of the column `split`, from the least held out to the most.
SPLITS = ("train", "validation", "test")

#: What the built-in stages pass to each other.
_WORKING = (
    *(PARENTS, "split", "copies", "spans", "fim", "indent_unit"),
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


class Made(NamedTuple):
    """A new document. It inherits its parents' repository, split and licence."""

    text: str
    #: The rows that it was made from. A `DocumentStage` leaves this out.
    parents: Sequence[int] = ()
    #: Its `path`, `language`, `commit`, `prompt`, `task` or `conversation`, and the columns that
    #: the stage writes. By default it has the language of its first parent, and its path and `#1`.
    columns: Mapping[str, Any] = {}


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
    #: New documents, from a stage that declares `makes_documents`.
    made: Sequence[Made] = ()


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


def full_names(table: pa.Table) -> pa.ChunkedArray:
    """Each document's `repo/path`, by which messages and the ledger's details name it."""
    return pc.binary_join_element_wise(table["repo"], table["path"], "/")


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The `text_sha256` column of a `text` column."""
    digests = [sha256(text or b"").digest() for text in utf8(texts)]
    return hex_column(b"".join(digests), len(digests))


def hex_column(data: bytes, rows: int) -> pa.Array:
    """Values of one size that lie end to end, as a column of hex digits."""
    digits = hexlify(data)
    offsets = np.arange(rows + 1, dtype=np.int32) * (len(digits) // (rows or 1))
    return pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(digits))


def serialize(table: pa.Table | pa.RecordBatch) -> pa.Buffer:
    """As an Arrow IPC stream, which is the one form in which tables are cached and sent."""

    def write(sink: pa.NativeFile) -> pa.NativeFile:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        return sink

    # A buffer that grows would be copied several times.
    buffer = pa.allocate_buffer(write(pa.MockOutputStream()).size())
    write(pa.FixedSizeBufferWriter(buffer))
    return buffer


def deserialize(data: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()

"""The Arrow schemas of documents and of the ledger, and what a stage can say about a document."""

from binascii import hexlify
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import unchunked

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

HASHES = ("id", "source_sha256", "text_sha256")
#: The columns that hold what a document says, which `redact` rewrites.
CONTENT = ("text", "prompt", "conversation")
#: Of a document that a stage made: the ids of those that it was made from.
PARENTS = "parents"
#: Tells made documents from files. Those that a model wrote name it in `GENERATED_BY`.
KIND, GENERATED_BY = "kind", "generated_by"
EDIT, COMPLETION, GENERATED = MADE_KINDS = "edit", "completion", "generated"
#: A document that is dropped for a reason that starts so lives on in those that were made from it.
USED = "made into "
#: Of a made document, or of a commit: the paths of the files that it has text from.
MADE_FROM = "_made_from"
#: The licence and NOTICE files above the files of a partition, as a list in one of its rows.
NOTICE_FILES = "_notice_files"
#: With `history`, some partitions hold commits in place of files. A commit's text is its message,
#: and `CHANGES` has JSON that names its revisions: the files before and after it, and a few
#: neighbours. Each of those is a document in the same partition, with its number in `REVISION`. So
#: every stage cleans them as it does files, until one makes samples of them.
CHANGES, REVISION, DATE = "_changes", "_revision", "date"
#: Of what came from git in a recipe that splits by date: whether it came after the cutoff.
LATER = "_later"
#: A fact of `ingest`, by which a split by date lasts through any number of later versions.
INHERITS_CUTOFF = "a source was split by date"
#: The digits of a commit's id in the ledger, where it is `@COMMIT` and a revision `path@COMMIT`.
COMMIT_DIGITS = 12
#: A commit's id, or as much of its start as git would print.
COMMIT_ID = "[0-9a-f]{7,64}"
#: Terms that are not recognised. Unlike None, it does not give way to a licence further up.
UNKNOWN_LICENSE = "LicenseRef-unknown"
#: The values of the column `split`, from the least held out to the most.
Split = Literal["train", "validation", "test"]
SPLITS: tuple[str, ...] = get_args(Split)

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


def ledger_name(path: str, commit: str) -> str:
    """Name a revision as the ledger does, or with no path the commit itself."""
    return f"{path}@{commit[:COMMIT_DIGITS]}"


def ledger_names(paths: pa.ChunkedArray | str, commits: pa.ChunkedArray) -> pa.ChunkedArray:
    """`ledger_name` for columns."""
    starts = pc.utf8_slice_codeunits(commits, 0, COMMIT_DIGITS)
    return pc.binary_join_element_wise(paths, starts, "@")


def all_of(licenses: Iterable[str | None]) -> str | None:
    """The SPDX expression that requires all of these. Beside others, a missing one is unknown."""
    if len(distinct := set(licenses)) < 2:
        return next(iter(distinct), None)
    terms = sorted({license or UNKNOWN_LICENSE for license in distinct})
    return " AND ".join(f"({term})" if " OR " in term else term for term in terms)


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
    #: Anything worth counting. The manifest holds the sums, unless a name starts with `_`.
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


def as_array(name: str, values: Any, kind: pa.DataType | None) -> pa.Array:
    """A stage's values for a column, in one piece and with the type that the column has."""
    kind = DOCUMENT.field(name).type if name in DOCUMENT.names else kind
    values = unchunked(values)
    try:
        if not isinstance(values, pa.Array):
            # Converted straight to integers, 0.5 would silently become 0. A cast checks.
            values = pa.array(values, None if kind and pa.types.is_integer(kind) else kind)
        return values.cast(kind) if kind and kind != values.type else values
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TypeError(f"the column {name!r} is not of {kind or 'one type'}: {error}") from None


def utf8(column: pa.Array | pa.ChunkedArray) -> list[bytes]:
    """The values of a string column as bytes, which saves decoding them."""
    values: list[bytes] = column.cast(pa.binary()).to_pylist()
    return values


def column_or_nulls(table: pa.Table, name: str, kind: pa.DataType | None = None) -> pa.ChunkedArray:
    """`kind` is the type of the nulls that stand for a column which the table lacks."""
    if name in table.column_names:
        return table[name]
    return pa.chunked_array([pa.nulls(len(table), kind)])


def are_files(table: pa.Table) -> np.ndarray:
    """Whether each document has neither a prompt nor a conversation."""
    return np.asarray(pc.and_(table["prompt"].is_null(), table["conversation"].is_null()))


def bare_texts(columns: Iterable[str], **given: Any) -> pa.Table:
    """Texts of no document, for a stage that reads `columns`. Those that are not given are null."""
    table = pa.table({name: as_array(name, values, None) for name, values in given.items()})
    return pa.table({name: column_or_nulls(table, name, pa.string()) for name in columns})


def folders_of(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """The folder of each path, with its last slash, or empty at the top."""
    return pc.replace_substring_regex(paths, "[^/]*$", "", max_replacements=1)


def full_names(table: pa.Table) -> pa.ChunkedArray:
    """Each document's `repo/path`, by which messages and the ledger's details name it."""
    return pc.binary_join_element_wise(table["repo"], table["path"], "/")


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The `text_sha256` column of a `text` column."""
    return hex_column(b"".join(sha256_digests(utf8(texts.fill_null("")))), len(texts))


def sha256_digests(values: Iterable[bytes]) -> list[bytes]:
    return [sha256(value).digest() for value in values]


def hex_column(data: bytes, rows: int) -> pa.Array:
    """Values of one size that lie end to end, as a column of hex digits."""
    digits = hexlify(data)
    offsets = np.arange(rows + 1, dtype=np.int32) * (len(digits) // (rows or 1))
    return pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(digits))


class _Pieces(list[bytes | pa.Buffer]):
    """A file that keeps what it is given."""

    closed, write = False, list.append


def serialized_pieces(table: pa.Table | pa.RecordBatch) -> list[bytes | pa.Buffer]:
    """As an Arrow IPC stream, which is the one form in which tables are cached and sent.

    Most of the pieces are the table's own buffers, so no value is copied.
    """
    with pa.ipc.new_stream(pieces := _Pieces(), table.schema) as writer:
        writer.write(table)
    return pieces


def serialize(table: pa.Table | pa.RecordBatch) -> bytes:
    return b"".join(serialized_pieces(table))


def deserialize(data: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def schema_as_text(schema: pa.Schema) -> str:
    """The one form in which a schema is stored or sent without its table."""
    return str(schema.serialize().to_pybytes().hex())


@lru_cache(256)
def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))

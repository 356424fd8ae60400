"""The index and the ledger: Parquet files whose bytes depend on their rows alone."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.documents import DOCUMENT, IDENTITY
from codemill.errors import CodemillError
from codemill.store.exchange import Outbox, Shelf

INDEX_FILE, LEDGER_FILE = "index.parquet", "ledger.parquet"

_FACTS = (*IDENTITY, "license", "go_version", "vendored", "generated", "text_sha256")
#: The columns of the index that come from the document. The rest say where a segment is.
INDEX_FACTS = (*_FACTS, "text_bytes")

#: A row for each segment: a run of one document's tokens in one shard.
INDEX = pa.schema(
    [
        *map(DOCUMENT.field, _FACTS),
        ("text_bytes", pa.int64()),
        ("copy", pa.int64()),  # above 0 for what `mix` repeats
        ("split", pa.string()),
        ("shard", pa.int64()),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("document_offset", pa.int64()),
        ("loss_start", pa.int64()),  # within the document; above 0 for a prompt and code sample
        ("opens", pa.bool_()),  # false where it goes on from the repository's previous file
        ("fim", pa.bool_()),  # whether it is a fill-in-the-middle example
    ]
)

#: A version with conversations has this column too: within the document, the start and end of each
#: run of learned ids, in turn. Where it is null, all from `loss_start` on are learned.
LOSS_RANGES = pa.field("loss_ranges", pa.list_(pa.int64()))

#: The index of a version without tokens has a row for each document.
DOCUMENT_INDEX = pa.schema(map(DOCUMENT.field, _FACTS))

INDEX_PLACES = INDEX.names[len(INDEX_FACTS) :]

_ROW_GROUP = 32_768


def with_carried(index: pa.Schema, carried: pa.Schema) -> pa.Schema:
    """With the user's columns last. A name that the index has already gets `own_` before it."""
    for name in ("copy", "templated") if LOSS_RANGES.name in index.names else ("copy",):
        if {name, f"own_{name}"} <= set(carried.names):
            raise CodemillError(f"the column {name} may become own_{name}. Rename one of the two.")
    own = (it.with_name(f"own_{it.name}") if is_taken(it.name) else it for it in carried)
    return pa.schema([*index, *own])


def is_taken(name: str) -> bool:
    """`own_length` is taken too, by the user's `length`. `own_copy` is never named back."""
    return name == "copy" or re.sub("^(own_)+", "", name) in set(INDEX.names) - {"copy"}


def carried_in(index: pa.Schema) -> list[str]:
    """The user's columns in a stored index."""
    return [name for name in index.names if name not in (*INDEX.names, LOSS_RANGES.name, "copies")]


def write_table(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> str:
    """Return a digest of the values, which unlike the file does not name pyarrow's version."""
    import pyarrow.parquet as pq  # only where it is used: every run and worker would pay for it

    running = hashlib.sha256()
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _row_groups(schema, tables):
            writer.write_table(group)
            running.update(_values(group))
    return running.hexdigest()


def shelve_table(shelf: Shelf, name: str, table: pa.Table) -> None:
    """A part of a table, which any task can make. `deliver_table` joins the parts."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    shelf.put(name, memoryview(sink.getvalue()))


def shelved_tables(shelf: Shelf, names: Iterable[str]) -> Iterator[pa.Table]:
    return (pa.ipc.open_stream(shelf.get(name)).read_all() for name in names)


def deliver_table(
    shelf: Shelf, parts: Sequence[str], outbox: Outbox, file: str
) -> tuple[str, dict[str, Any]]:
    """Write them as one file of the version. Return the digest of `write_table`, and its entry."""
    digests = []

    def write(folder: Path) -> None:
        first = next(tables := shelved_tables(shelf, parts))
        digests.append(write_table(folder / file, first.schema, chain([first], tables)))

    files = outbox.deliver(write)
    return digests[0], files


def table_digest(schema: pa.Schema, tables: Iterable[pa.Table]) -> str:
    """What `write_table` would return."""
    running = hashlib.sha256()
    for group in _row_groups(schema, tables):
        running.update(_values(group))
    return running.hexdigest()


def _values(group: pa.Table) -> bytes:
    return b"".join(_canonical(column.chunk(0)) for column in group.columns)


def _row_groups(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Of one size, however the rows came in."""
    pending = pa.Table.from_batches([], schema)
    for table in tables:
        pending = pa.concat_tables([pending, table])
        while len(pending) >= _ROW_GROUP:
            yield pending.slice(0, _ROW_GROUP).combine_chunks()
            pending = pending.slice(_ROW_GROUP)
    if len(pending):
        yield pending.combine_chunks()


def _canonical(column: pa.Array) -> bytes:
    """Every value as text: first all the lengths, -1 for a null, and then all the bytes."""
    if column.type == LOSS_RANGES.type:
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
    elif pa.types.is_nested(column.type) or "binary" in str(column.type):
        column = pa.array(
            [it if it is None else repr(it) for it in column.to_pylist()], pa.string()
        )
    text = column.cast(pa.string())
    lengths = np.asarray(pc.fill_null(pc.binary_length(text), -1), "<i8")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], pc.fill_null(text, "")), "")
    return lengths.tobytes() + joined[0].as_buffer().to_pybytes()  # type: ignore[no-any-return]


def batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A row group at a time."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)
    except (OSError, pa.ArrowException) as error:
        raise CodemillError(
            f"cannot read {path}: {error}. `codemill verify` checks a version."
        ) from None


def read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables(batches(path, columns))

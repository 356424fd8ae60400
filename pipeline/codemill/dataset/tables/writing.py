"""Cuts a table into Parquet files of a fixed number of documents, which separate tasks write.

A table with one file is `index.parquet`. A larger one is a folder of that name, which pandas and
pyarrow open by the same path.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from codemill._util.arrays import edges
from codemill.dataset.tables.digests import TableDigest
from codemill.documents import HASHES
from codemill.store.exchange import Outbox
from codemill.store.partition import Partition

#: Four million documents give 16 workers a file each, and a billion make 3,815 files.
FILE_DOCUMENTS = 2**18
#: A reader holds one row group at a time.
GROUP_ROWS = 2**15
#: Their values seldom repeat, so a dictionary would only cost time.
_DISTINCT = (*HASHES, "path", "offset")


class PlannedFile(NamedTuple):
    #: Within the version.
    path: str
    #: Those of its documents. The last file also takes what comes after the last document.
    numbers: range
    #: The partitions that it draws on, each with the number of its first document.
    partitions: Sequence[tuple[int, Partition]]


def write_table(
    name: str,
    groups: Callable[[], Iterable[pa.Table]],
    outbox: Outbox,
    digested: Callable[[pa.Table], pa.Table] = lambda group: group,
) -> tuple[dict[str, Any], str]:
    """Add one file of a table to the version. Each try calls `groups`, which must give some.

    Return its entry for the manifest, and a digest of the `digested` rows of each group.
    """
    import pyarrow.parquet as pq  # only where it is used: every worker would pay for it

    digests = list[str]()

    def write(folder: Path) -> None:
        values, rest = TableDigest(), iter(groups())
        schema = (first := next(rest)).schema
        options = {
            "use_dictionary": [column for column in schema.names if column not in _DISTINCT],
            # With their lengths stored apart, hex digits compress better and in half the time.
            "column_encoding": dict.fromkeys(HASHES, "DELTA_LENGTH_BYTE_ARRAY"),
            "write_statistics": False,
            "write_batch_size": GROUP_ROWS,
        }
        (path := folder / name).parent.mkdir(exist_ok=True)
        with pq.ParquetWriter(path, schema, compression="zstd", **options) as writer:
            for group in chain([first], rest):
                values.update(digested(group))
                writer.write_table(group)
        digests.append(values.hexdigest())

    return outbox.deliver(write), digests[-1]


def file_name(table: str, number: int, count: int) -> str:
    """Name one of a table's `count` files."""
    return f"{table}/part-{number:05d}.parquet" if count > 1 else table


def table_files(
    name: str, partitions: Sequence[Partition], counts: Sequence[int]
) -> list[PlannedFile]:
    """Plan the files of a table, in which each partition has so many documents."""
    bounds, files = edges(counts), []
    starts = range(0, bounds[-1], FILE_DOCUMENTS)
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], bounds[-1] + 1], strict=True)):
        path = file_name(name, number, len(starts))
        own = slice(int(bounds[1:].searchsorted(start)), int(bounds[:-1].searchsorted(end)))
        drawn_on = list(zip(bounds[own].tolist(), partitions[own], strict=True))
        files.append(PlannedFile(path, range(start, end), drawn_on))
    return files


def row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in groups of one size. Each is one chunk, as chunks shape Parquet's pages."""
    pending, rows = [], 0
    for table in tables:
        pending.append(table)
        if (rows := rows + len(table)) >= GROUP_ROWS:
            whole, rows = pa.concat_tables(pending), rows % GROUP_ROWS
            for start in range(0, len(whole) - rows, GROUP_ROWS):
                yield whole.slice(start, GROUP_ROWS).combine_chunks()
            pending = [whole.slice(len(whole) - rows)]
    if rows:
        yield pa.concat_tables(pending).combine_chunks()

"""Writes a version's index, and adds up the counts that the manifest has of it.

    index = IndexWriter(partitions, INDEX)
    places = context.shuffle(map(index.addressed, senders), len(index.files))
    written = index.finish(context.call(index.tasks(context.outbox, places)))

A sender gives a row for each row of the index, in any order: the document's `number`, and the
columns that the partitions do not have, such as `shard` and `offset`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from codemill._util.hashing import digest
from codemill.dataset.tables.regrouping import by_license, sizes_in
from codemill.dataset.tables.schemas import with_carried
from codemill.dataset.tables.writing import PlannedFile, row_groups, table_files, write_table
from codemill.documents import SPLITS
from codemill.store.carried import carried_schema, read_carried
from codemill.store.exchange import Outbox
from codemill.store.partition import NUMBER, Partition
from codemill.store.shuffle import KEY, Bucket, Sender, tables_of
from codemill.version_files import INDEX_FILE

_ORDER = (NUMBER, "copy", "document_offset")


class WrittenFile(NamedTuple):
    digest: str
    entry: dict[str, Any]
    #: By split, language and measure.
    totals: Counter[tuple[str, str, str]]
    licenses: Counter[str]


class WrittenIndex(NamedTuple):
    digest: str
    #: For `Output.files`.
    files: dict[str, Any]
    #: The `documents`, any `tokens` and the `bytes` of each split, and the same by `languages`.
    splits: dict[str, dict[str, Any]]
    #: Tokens by licence, or bytes if there are no tokens.
    licenses: dict[str, int]


class IndexWriter:
    def __init__(self, partitions: Sequence[Partition], columns: pa.Schema) -> None:
        """The user's columns are added after `columns`."""
        self._columns, self._carried = columns, carried_schema([*filter(len, partitions)])
        self._schema = with_carried(columns, self._carried)
        self.files = table_files(INDEX_FILE, partitions, [*map(len, partitions)])

    def addressed(self, sender: Sender) -> Sender:
        """Make its rows go to the bucket of their document's file."""
        return partial(_addressed, sender, len(self.files[0].numbers))

    def tasks(
        self, outbox: Outbox, places: Sequence[Bucket] = ()
    ) -> list[Callable[[], WrittenFile]]:
        """One for each file. Without `places`, the index has a row for each document."""
        write = partial(_write, self._columns, self._carried, self._schema, outbox)
        return [partial(write, file, bucket) for file, bucket in zip_longest(self.files, places)]

    def finish(self, written: Sequence[WrittenFile]) -> WrittenIndex:
        totals, licenses = Counter[tuple[str, str, str]](), Counter[str]()
        for file in written:
            totals.update(file.totals)
            licenses.update(file.licenses)
        splits: dict[str, dict[str, Any]] = {}
        for key in sorted(totals, key=lambda key: (SPLITS.index(key[0]), key[1])):
            split, language, measure = key
            sums = splits.setdefault(split, {})
            sums[measure] = sums.get(measure, 0) + totals[key]
            sums.setdefault("languages", {}).setdefault(language, {})[measure] = totals[key]
        return WrittenIndex(
            digest([file.digest for file in written]),
            {path: entry for file in written for path, entry in file.entry.items()},
            splits,
            dict(sorted(licenses.items())),
        )


def _addressed(sender: Sender, documents_each: int) -> Iterator[pa.Table]:
    for table in tables_of(sender):
        yield table.append_column(KEY, [np.asarray(table[NUMBER]) // documents_each])


def _write(
    columns: pa.Schema,
    carried: pa.Schema,
    schema: pa.Schema,
    outbox: Outbox,
    file: PlannedFile,
    bucket: Bucket | None,
) -> WrittenFile:
    totals, licenses = Counter[tuple[str, str, str]](), Counter[str]()
    if bucket is None:
        places = pa.table({NUMBER: np.arange(file.numbers.start, file.numbers.stop)})
    else:
        order = [(name, "ascending") for name in _ORDER if name in bucket.schema.names]
        places = bucket.read().sort_by(order)

    def groups() -> Iterator[pa.Table]:
        totals.clear()
        licenses.clear()
        for group in row_groups(_rows(file, places, columns, carried, schema)):
            if bucket is not None:
                _count(group, totals)
                licenses.update(by_license(group))
            yield group

    entry, values = write_table(file.path, groups, outbox)
    return WrittenFile(values, entry, totals, licenses)


def _rows(
    file: PlannedFile, places: pa.Table, columns: pa.Schema, carried: pa.Schema, schema: pa.Schema
) -> Iterable[pa.Table]:
    """A file's rows, a partition at a time. A column that a partition lacks is null."""
    numbers = np.asarray(places[NUMBER], np.int64)
    stored = [name for name in columns.names if name not in places.schema.names]
    for first, partition in file.partitions:
        start, end = numbers.searchsorted([first, first + len(partition)])
        if start == end:
            continue
        facts, rows = partition.read(stored), numbers[start:end] - first
        names = facts.column_names
        facts = pa.table(
            [*facts.columns, *read_carried(partition, carried).values()],
            [*names, *schema.names[len(columns) :]],
        )
        is_run = (np.diff(rows) == 1).all()
        facts = facts.slice(rows[0], len(rows)) if is_run else facts.take(rows)
        found = dict.fromkeys(stored, pa.nulls(len(rows)))
        for table in (places.slice(start, len(rows)), facts):
            found.update(zip(table.column_names, table.columns, strict=True))
        yield pa.table([found[name] for name in schema.names], schema=schema)


def _count(index: pa.Table, totals: Counter[tuple[str, str, str]]) -> None:
    sizes = sizes_in(index)
    if "length" in index.schema.names:
        starts = np.asarray(index["document_offset"]) == 0
        firsts = starts & (np.asarray(index["copy"]) == 0)
        text_bytes = starts * np.asarray(index["text_bytes"])
        measures = {"documents": firsts * 1, "tokens": sizes, "bytes": text_bytes}
    else:
        measures = {"documents": np.ones_like(sizes), "bytes": sizes}
    keys = {name: index[name] for name in ("split", "language")}
    groups = pa.table(keys | measures).group_by(list(keys), use_threads=False)
    for row in groups.aggregate([(name, "sum") for name in measures]).to_pylist():
        for name in measures:
            totals[row["split"], row["language"] or "other", name] += row[f"{name}_sum"]

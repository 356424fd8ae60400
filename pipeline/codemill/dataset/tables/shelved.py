"""One file from parts on the shelf, for `shard` until it writes its index by `IndexWriter`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill.dataset.tables.digests import TableDigest
from codemill.dataset.tables.scanning import Scan
from codemill.dataset.tables.writing import TableFile, row_groups
from codemill.documents import deserialize, serialize
from codemill.store.exchange import Outbox, Shelf


def shelve_table(shelf: Shelf, name: str, table: pa.Table) -> None:
    shelf.put(name, memoryview(serialize(table)))


def deliver_table(
    shelf: Shelf, parts: Sequence[str], outbox: Outbox, file: str
) -> tuple[str, dict[str, Any]]:
    values = TableDigest()

    def groups() -> Iterator[pa.Table]:
        for group in row_groups(deserialize(shelf.get(name)) for name in parts):
            values.update(group)
            yield group

    entry = TableFile(file, range(0), ()).write(groups(), outbox)
    return values.hexdigest(), entry


def batches(path: Path, columns: Sequence[str]) -> Scan:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return Scan(path.parent, [*map(str, files)], Path, columns)

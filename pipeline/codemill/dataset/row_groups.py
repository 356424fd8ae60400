"""The index and the ledger by row group, so that separate workers can read them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill.dataset.manifest import damaged


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise damaged(f"cannot read {path}: {error}", path.parent) from None


def schema_of(path: Path) -> pa.Schema:
    with _opened(path) as file:
        return file.schema_arrow


def group_count(path: Path) -> int:
    with _opened(path) as file:
        return int(file.num_row_groups)


def read_group(path: Path, number: int, columns: Sequence[str]) -> pa.Table:
    """Those of `columns` that the file has."""
    with _opened(path) as file:
        return file.read_row_group(number, columns)

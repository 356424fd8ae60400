"""A table by its path, for `dedup` until it reads the ledger by `ledger_of`."""

from collections.abc import Sequence
from pathlib import Path

from codemill.dataset.tables.scanning import Scan


def batches(path: Path, columns: Sequence[str]) -> Scan:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return Scan(path.parent, [*map(str, files)], Path, columns)

"""A file or a folder on a disk."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from codemill.store.originals.base import Original


class _Facts(NamedTuple):
    kind: int = 0
    size: int = 0
    #: Any write moves it.
    changed_at: int = 0


def _facts_of(path: str) -> _Facts:
    try:
        facts = os.stat(path)
    except OSError:
        return _Facts()
    return _Facts(stat.S_IFMT(facts.st_mode), facts.st_size, facts.st_ctime_ns)


class OnDisk(Original):
    on_disk = True

    def __init__(self, location: str) -> None:
        self.location = location

    @property
    def place(self) -> Path:
        return Path(self.location)

    @cached_property
    def _facts(self) -> _Facts:
        return _facts_of(self.location)

    @property
    def size(self) -> int | None:
        return self._facts.size if self._facts.kind == stat.S_IFREG else None

    def has_changed(self) -> bool:
        return self.size is not None and _facts_of(self.location) != self._facts

    @property
    def is_dir(self) -> bool:
        return self._facts.kind == stat.S_IFDIR

    @property
    def is_link(self) -> bool:
        return os.path.islink(self.location)

    def _resolved(self) -> str:
        return os.path.realpath(self.location)

    def children(self) -> Iterator["OnDisk"]:
        with suppress(OSError), os.scandir(self.location) as entries:
            yield from (OnDisk(it.path) for it in entries)

    def has(self, name: str) -> bool:
        return os.path.exists(f"{self.location}/{name}")

    def open(self) -> BinaryIO:
        return open(self.location, "rb")

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(-1 if size is None else size)

"""The folders of one run: locked while it lasts, and cleared of what killed runs left."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from codemill._util.files import TEMPORARY, locked, remove, temporary_path
from codemill.errors import UsageError
from codemill.store.cache import Cache
from codemill.store.exchange import FolderOutbox, FolderShelf, Outbox, Shelf


@dataclass(frozen=True)
class Workspace:
    output: Path
    cache: Cache
    #: Inside `output`, so that publishing is a rename.
    temporary: Path

    @classmethod
    def at(cls, output: Path, cache_dir: str | Path | None = None) -> "Workspace":
        output = Path(os.path.expanduser(output)).resolve()
        cache = Path(os.path.expanduser(cache_dir)).resolve() if cache_dir else output / ".cache"
        return cls(output, Cache(cache), temporary_path(output))

    @property
    def scratch(self) -> Path:
        return self.temporary / "scratch"

    @property
    def staging(self) -> Path:
        return self.temporary / "version"

    @property
    def shelf(self) -> Shelf:
        return FolderShelf(self.scratch)

    @property
    def outbox(self) -> Outbox:
        return FolderOutbox(self.staging, self.scratch)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only run that writes to the output. Runs may share a cache; `gc` may not."""
        try:
            self.output.mkdir(parents=True, exist_ok=True)
            self.cache.create()
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(
                f"cannot make the folder {error.filename} ({error.strerror}). Choose another."
            ) from None
        with locked(self.output), locked(self.cache.entries, shared=True):
            for leftover in self.output.glob(f"{TEMPORARY}*"):
                remove(leftover)
            try:
                self.temporary.mkdir(mode=0o700)
                yield
            finally:
                remove(self.temporary)

    def reset(self) -> None:
        """Give an attempt at the run empty folders."""
        self.cache.create()
        _empty(self.scratch)
        _empty(self.staging)

    def clear_scratch(self) -> None:
        _empty(self.scratch)


def _empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir(exist_ok=True)

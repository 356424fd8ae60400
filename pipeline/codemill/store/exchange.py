"""How a stage's tasks hand bytes to each other and to the version, with no folder in common."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, groupby, starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from codemill._util.files import remove, replacing, sync_tree, temporary_path
from codemill._util.globs import files_at
from codemill._util.hashing import file_entry
from codemill.store.bucket import BucketPath, StoreError, at_once

_AHEAD = 2**24  # about the bytes of a shelf that are fetched before they are used


class Shelf(Protocol):
    """Named blobs that last until the stage ends. It pickles.

    Each call may be a request to an object store, so make few and large ones.
    """

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        """Store the parts end to end. A reader finds all of them or no blob."""

    def get(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        """The blob, or that range of it."""

    def get_all(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """`get` for each in turn. A store is asked for several at once."""

    def delete(self, names: Sequence[str]) -> None:
        """Free the room of blobs that no task will read again."""


class Outbox(Protocol):
    """Takes files for the version that is being written, from any process. It pickles."""

    def deliver(self, write: Callable[[Path], object]) -> dict[str, Any]:
        """Have `write` fill an empty folder, whose files then get the same paths in the version.

        Return their entries for `Output.files`. A task that runs twice delivers the same again.
        """


@dataclass(frozen=True)
class FolderShelf:
    folder: Path

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        with replacing(self.folder / name) as file:
            file.writelines(parts)

    def get(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        with (self.folder / name).open("rb") as file:
            file.seek(start)
            data = file.read(-1 if end is None else end - start)
        if end is not None and len(data) != end - start:
            raise OSError(f"{self.folder / name} was cut short")
        return data

    def get_all(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        return starmap(self.get, ranges)

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class FolderOutbox:
    folder: Path
    #: Where files are written first, on the same file system.
    drafts: Path

    def deliver(self, write: Callable[[Path], object]) -> dict[str, Any]:
        (draft := temporary_path(self.drafts)).mkdir()
        try:
            write(draft)
            with ThreadPoolExecutor(1) as thread:  # the disk works while the files are hashed
                synced = thread.submit(sync_tree, draft)
                files = {name: file_entry(path) for name, path in files_at(str(draft))}
                synced.result()
            for name in files:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(self.folder / name)
            return files
        finally:
            remove(draft)


@dataclass(frozen=True)
class BucketShelf:
    folder: BucketPath

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        (self.folder / name).write_bytes(b"".join(parts))

    def get(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        data = (self.folder / name).read(start, end)
        if end is not None and len(data) != end - start:
            raise StoreError(f"{self.folder / name} was cut short. Run again.")
        return data

    def get_all(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        ends = accumulate(end - start for _, start, end in ranges)
        for _, batch in groupby(zip(ends, ranges, strict=True), lambda it: it[0] // _AHEAD):
            yield from at_once(lambda it: self.get(*it[1]), batch)

    def delete(self, names: Sequence[str]) -> None:
        self.folder.delete(names)


@dataclass(frozen=True)
class BucketOutbox:
    folder: BucketPath
    #: Where files are written first, on a machine that has it. Others use their `TMPDIR`.
    drafts: Path

    def deliver(self, write: Callable[[Path], object]) -> dict[str, Any]:
        with TemporaryDirectory(dir=self.drafts if self.drafts.is_dir() else None) as draft:
            write(Path(draft))
            files = dict(files_at(draft))
            at_once(lambda name: (self.folder / name).upload(files[name]), files)
            return {name: file_entry(path) for name, path in files.items()}

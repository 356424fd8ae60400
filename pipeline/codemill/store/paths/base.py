"""`StorePath`: what codemill does with a file or a folder, wherever that lies."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self, TypeVar

from codemill._util.files import TEMPORARY
from codemill.store.paths.streams import ReadAhead
from codemill.version_files import MANIFEST

T = TypeVar("T")

#: In an output in a bucket, this folder has a file named for each version that is being published.
UNFINISHED = f"{TEMPORARY}unfinished"


class Stat(NamedTuple):
    size: int
    #: Changes with every write: an ETag, or on a disk the time of the last change.
    tag: str
    #: In seconds, by the store's clock.
    modified: float = 0
    #: What Google's store takes in place of the tag for a conditional write.
    generation: str | None = None


FOLDER = Stat(-1, "")


@dataclass(unsafe_hash=True)
class StorePath(ABC):
    """A file or a folder on a disk or in a bucket. It pickles, and holds no credentials.

    As with `os.DirEntry`, `size` and `is_dir` stay as they were listed or first asked for. Reading
    a missing file raises `FileNotFoundError`. A file is written whole, or not at all.
    """

    #: Whether `location` is a path that the system's own calls take. Otherwise it is a URL.
    on_disk: ClassVar[bool]
    #: Reading this many bytes costs about as much as reading one.
    cheap_read: ClassVar[int]

    location: str
    seen: Stat | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location, self.seen)

    def __str__(self) -> str:
        return self.location

    def child(self, name: str, seen: Stat | None = None) -> Self:
        return type(self)(f"{self.location.rstrip('/')}/{name}", seen)

    __truediv__ = child

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        above = self.location.rpartition("/")[0]
        return self if above.endswith(":/") else type(self)(above or "/")

    @property
    def local(self) -> Path | None:
        return Path(self.location) if self.on_disk else None

    @property
    def place(self) -> "Path | StorePath":
        """The form that users get, which on a disk is a `Path`."""
        return self.local or self

    def resolve(self) -> Self:
        return type(self)(os.path.realpath(self.location)) if self.on_disk else self

    def lies_in(self, folders: Iterable[object]) -> bool:
        """Whether it is one of these resolved folders, or inside one."""
        starts = tuple(f"{str(folder).rstrip('/')}/" for folder in folders)
        return f"{self.resolve()}/".startswith(starts)

    # What each back end has to provide.

    @abstractmethod
    def stat(self) -> Stat | None:
        """The file as it is now. A folder gives `FOLDER` or None."""

    @abstractmethod
    def children(self) -> Iterable[Self]:
        """What is right in the folder, in any order. A bucket is asked only the first time."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether one of the `children` has this name."""

    @abstractmethod
    def walk(self) -> dict[str, Stat]:
        """Every file below the folder, sorted by its path from there. It need not exist."""

    @abstractmethod
    def read_range(self, start: int, size: int | None) -> tuple[bytes, int]:
        """What `read` gives, and the size of the whole file."""

    @abstractmethod
    def download(self, target: Path | None) -> dict[str, Any]:
        """Read the file, into a new or reserved `target` if given. Return `bytes` and `sha256`."""

    @abstractmethod
    def write(self, *parts: bytes | memoryview, durable: bool = False) -> None:
        """Store the parts end to end. A `durable` file survives a power cut."""

    @abstractmethod
    def put(self, source: "StorePath") -> None:
        """Durably become a copy of a file, which may be gone afterwards."""

    @abstractmethod
    def delete(self, names: Collection[str]) -> None:
        """Delete those files below the folder, if they are there."""

    @abstractmethod
    def locked(self, *, shared: bool = False, wait: bool = True) -> "AbstractContextManager[Lease]":
        """Hold the folder's lock. If it may not `wait` for that, raise `BlockingIOError`."""

    @abstractmethod
    def publish(self, staging: Path, files: Mapping[str, "StorePath"], lease: "Lease") -> bool:
        """Make the folder appear at once with `files`. Return false if another run was first."""

    # What follows from those. A back end overrides what it can do better.

    def check(self) -> None:  # noqa: B027
        """Fail within seconds if the store cannot be reached, or refuses the credentials."""

    def is_file(self) -> bool:
        return self.stat() not in (None, FOLDER)

    def exists(self) -> bool:
        return self.stat() is not None

    @property
    def size(self) -> int | None:
        """The size of a file, or None for anything else."""
        with suppress(OSError):  # reading it will say why
            self.seen = self.seen or self.stat()
        return self.seen.size if self.seen and self.seen != FOLDER else None

    @property
    def is_dir(self) -> bool:
        return self.size is None and self.seen == FOLDER

    @property
    def is_link(self) -> bool:
        return self.on_disk and os.path.islink(self.location)

    @property
    def key(self) -> str | None:
        """A cache key for a listed file's content, which only a bucket vouches for."""
        tag = None if self.on_disk or not self.seen else self.seen.tag
        return f"{tag} {self}" if tag else None

    def has_changed(self) -> bool:
        """Whether a file is not as it was first seen. In a bucket, each read checks that itself."""
        return self.on_disk and self.size is not None and self.stat() != self.seen

    def listed(self) -> Self:
        """The same folder, ready for going through the `children` at every depth."""
        return self

    def names(self) -> list[str]:
        """The sorted names of what is in the folder now. It need not exist."""
        return sorted({child.name for child in type(self)(self.location).children()})

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """A range of the file, or as much of that as there is."""
        return self.read_range(start, size)[0]

    def open(self) -> BinaryIO:
        return io.BufferedReader(ReadAhead(self.read, self.size or 0))

    def manifest_entry(self) -> dict[str, Any] | None:
        """The `bytes` and `sha256` that the file has now, if it is there."""
        with suppress(FileNotFoundError):
            return self.download(None)
        return None

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterable[T]:
        """Call a function that uses this store for each item, side by side if that is faster."""
        return map(function, items) if self.on_disk else at_once(function, items)

    def write_if(self, data: bytes, expected: Stat | None) -> bool:
        """Write durably if `stat` still gives `expected`. Return whether it did."""
        if is_expected := self.stat() == expected:
            self.write(data, durable=True)
        return is_expected

    def append(self, line: bytes) -> None:
        """Add to a small file that others may be adding to."""
        while not self.write_if((self.read() if (stat := self.stat()) else b"") + line, stat):
            pass

    def unlink(self) -> None:
        self.parent.delete([self.name])

    def clear(self) -> None:
        """Delete the folder and all that is in it, if it is there."""
        self.delete(self.walk())

    def retract(self) -> None:
        """Delete a file, or a folder that stops being a published version in one step."""
        (self / MANIFEST).unlink()
        self.clear()
        self.unlink()


#: In a bucket, a file that exists for as long as a lock is held. A disk's lock cannot be lost.
Lease = StorePath | None


def at_once(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` in threads, for calls that mostly wait."""
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(function, items))

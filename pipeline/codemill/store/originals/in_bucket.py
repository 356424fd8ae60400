"""An object or a folder in a bucket."""

import io
import os
from collections import deque
from typing import Any, BinaryIO

from codemill._util.files import LOCK
from codemill.errors import UsageError
from codemill.store.bucket import BucketPath, ChangedError, StoreError
from codemill.store.originals.base import Original

_LEAST_AHEAD, _MOST_AHEAD = 2**16, 2**23
_WINDOWS = 4  # Parquet's columns are read side by side


class InBucket(Original):
    """An object is read as it was listed, or else `ChangedError` is raised."""

    on_disk = False

    def __init__(self, location: str, size: int | None = None, etag: str = "") -> None:
        self.location, self._size, self._etag = location, size, etag
        #: By name, with a slash after a folder's, since an object may have the same one.
        self._children: dict[str, InBucket] | None = None if size is None else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return InBucket, (self.location, self._size, self._etag)

    @property
    def place(self) -> BucketPath:
        return BucketPath(self.location)

    @property
    def size(self) -> int | None:
        return self._size

    @property
    def key(self) -> str | None:
        """With the URL, since not every store makes its tags of the content."""
        return f"{self._etag} {self.location}" if self._etag else None

    @property
    def is_dir(self) -> bool:
        return self._size is None

    @property
    def is_cache(self) -> bool:
        named = self._named()
        return named.keys() == {"entries/", "runs/"} and named["entries/"].has(LOCK)

    def children(self) -> list["InBucket"]:
        """Some tools mark a folder with an empty object of its name, which is no file."""
        named = self._named()
        return [it for name, it in named.items() if it.size != 0 or f"{name}/" not in named]

    def has(self, name: str) -> bool:
        return name in self._named() or f"{name}/" in self._named()

    def _named(self) -> dict[str, "InBucket"]:
        if self._children is None:
            folders, objects = self.place.children()
            named = {f"{it}/": InBucket(f"{self.location}/{it}") for it in folders}
            named |= {it.name: self._below(it.name, it.size, it.etag) for it in objects}
            self._children = named
        return self._children

    def _below(self, path: str, size: int, etag: str) -> "InBucket":
        return InBucket(f"{self.location}/{path}", size, etag)

    def listed(self) -> "InBucket":
        """With a request for every 1,000 objects, and none for each folder."""
        top = _empty(self.location)
        for stored in self.place.walk():
            folder, (*steps, name) = top, stored.name.split("/")
            for step in steps:
                if f"{step}/" not in (named := folder._named()):
                    named[f"{step}/"] = _empty(f"{folder.location}/{step}")
                folder = named[f"{step}/"]
            folder._named()[name] = self._below(stored.name, stored.size, stored.etag)
        return top

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Windows(self))

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """It raises no `OSError` or `ValueError`, which a reader would take for damage."""
        end = min(self._size or 0, start + size) if size is not None else self._size or 0
        try:
            return self.place.read(start, max(start, end), etag=self._etag)
        except FileNotFoundError:
            raise ChangedError(f"{self.location} was deleted during the run. Run again.") from None
        except UsageError as error:  # on a node that has no keys, or no client
            raise StoreError(str(error)) from None


def _empty(location: str) -> InBucket:
    folder = InBucket(location)
    folder._children = {}
    return folder


class _Windows(io.RawIOBase):
    """Asks for little after a jump, and for twice as much each time that reading goes on."""

    def __init__(self, file: InBucket) -> None:
        self._file, self._position = file, 0
        self._windows: deque[tuple[int, bytes]] = deque(maxlen=_WINDOWS)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._file.size or 0)[whence] + offset
        if position < 0:
            raise OSError(f"there is no position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        start, data = self._window(len(buffer))
        piece = memoryview(data)[self._position - start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _window(self, wanted: int) -> tuple[int, bytes]:
        ahead = _LEAST_AHEAD
        for start, data in self._windows:
            if 0 <= self._position - start < len(data):
                return start, data
            if 0 <= self._position - start < 2 * len(data):
                ahead = max(ahead, min(2 * len(data), _MOST_AHEAD))
        self._windows.append((self._position, self._file.read(self._position, max(wanted, ahead))))
        return self._windows[-1]

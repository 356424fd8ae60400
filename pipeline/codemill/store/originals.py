"""The files and folders that sources name, on a disk or in a bucket, behind one interface."""

import glob
import io
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple

from codemill._util.files import LOCK
from codemill._util.globs import matches
from codemill.store.bucket import BucketPath, ChangedError, Place, at_once, is_bucket_url, place
from codemill.store.versions import EXPORTS, LATEST, MANIFEST, NAMES, REPORTS

_LEAST_AHEAD, _MOST_AHEAD = 2**16, 2**23
_WINDOWS = 4  # Parquet's columns are read side by side
_VERSION, _FAN_OUT, _KEY = (re.compile(f"[0-9a-f]{{{digits}}}") for digits in (16, 2, 64))
_ENTRIES, _RUNS = "entries", "runs"
_IN_USE = ".codemill-"  # starts the names of leases and drafts


class Original(ABC):
    """A file or a folder. It pickles."""

    #: Whether `location` is a path that the system's own calls take.
    on_disk: ClassVar[bool]
    location: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Original) and self.location == other.location

    def __hash__(self) -> int:
        return hash(self.location)

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    @abstractmethod
    def place(self) -> Place: ...

    @property
    @abstractmethod
    def size(self) -> int | None:
        """None unless it is a file."""

    @property
    def key(self) -> str | None:
        """Stands for a file's content, if the store vouches for that."""
        return None

    def has_changed(self) -> bool:
        """Of a file, since it was first looked at."""
        return False

    @property
    @abstractmethod
    def is_dir(self) -> bool: ...

    @property
    def is_link(self) -> bool:
        return False

    @property
    @abstractmethod
    def is_written_by_codemill(self) -> bool:
        """Whether it is an output folder, a cache or the entries of one."""

    @abstractmethod
    def lies_in(self, folders: Iterable[Place]) -> bool:
        """Or is one of them."""

    @abstractmethod
    def children(self) -> Iterable["Original"]:
        """What is right in a folder, in any order."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether one of those has this name."""

    def listed(self) -> "Original":
        """The same folder, for going through all that is below it."""
        return self

    @abstractmethod
    def open(self) -> BinaryIO:
        """As it is stored. It can seek."""

    @abstractmethod
    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """Fewer bytes, if the file ends before."""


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

    @property
    def is_written_by_codemill(self) -> bool:
        return self.has(LOCK)

    def lies_in(self, folders: Iterable[Place]) -> bool:
        return _lies_in(os.path.realpath(self.location), folders)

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
    def is_written_by_codemill(self) -> bool:
        folders = {it.name: it for it in self.children() if it.is_dir}
        if any(it.startswith(_IN_USE) for it in folders):
            return True
        if _ENTRIES in folders and folders.keys() <= {_ENTRIES, _RUNS}:
            return folders[_ENTRIES].is_written_by_codemill
        if self.name == _ENTRIES and folders and all(map(_FAN_OUT.fullmatch, folders)):
            return all(_KEY.fullmatch(it.name) for it in folders[min(folders)].children())
        versions = (it for name, it in folders.items() if _VERSION.fullmatch(name))
        return self.has(LATEST) and any(it.has(MANIFEST) for it in versions)

    def lies_in(self, folders: Iterable[Place]) -> bool:
        return _lies_in(self.location, folders)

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
        end = min(self._size or 0, start + size) if size is not None else self._size or 0
        try:
            return self.place.read(start, max(start, end), etag=self._etag)
        except FileNotFoundError:  # which a reader would take for damage, and might pass over
            raise ChangedError(f"{self.location} was deleted during the run. Run again.") from None


def _empty(location: str) -> InBucket:
    folder = InBucket(location)
    folder._children = {}
    return folder


def _lies_in(location: str, folders: Iterable[Place]) -> bool:
    return f"{location}/".startswith(tuple(f"{str(it).rstrip('/')}/" for it in folders))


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


def originals(pattern: str) -> list[Original]:
    """What a path, a bucket's URL or a glob of either matches, sorted."""
    if not is_bucket_url(pattern):
        return list(map(OnDisk, matches(pattern)))
    given = BucketPath.parse(pattern)
    steps = given.url.split("/")
    fixed = [*takewhile(lambda it: not glob.has_magic(it), steps)]
    root = InBucket("/".join(fixed))
    root.place.check()
    if stored := given.info():
        return [InBucket(given.url, stored.size, stored.etag)]
    if given.is_dir():
        return [InBucket(given.url)]
    found = {it.location: it for it in _matching([root], steps[len(fixed) :])}
    found.pop(root.location, None)
    at_once(InBucket.children, [it for it in found.values() if it.is_dir])
    return sorted(found.values(), key=attrgetter("location"))


def _matching(found: list[InBucket], steps: Sequence[str]) -> list[InBucket]:
    """As `glob` does: a wildcard passes over hidden names, and `**` spans any number of folders."""
    for step in steps:
        folders = [it for it in found if it.is_dir]
        if step == "**":
            found = at_once(InBucket.listed, folders)
            for folder in found:
                found += (it for it in folder.children() if not it.name.startswith("."))
        else:
            found = [
                it
                for children in at_once(InBucket.children, folders)
                for it in children
                if fnmatchcase(it.name, step) and (it.name[0] != "." or step[0] == ".")
            ]
    return found


def beside(file: Original, entry: str) -> str:
    """What a path, glob or bucket's URL that is written in a file means."""
    if is_bucket_url(entry):
        return str(place(entry))
    if file.on_disk or os.path.isabs(os.path.expanduser(entry)):
        return str(Path(file.location).parent / os.path.expanduser(entry))
    scheme, _, folder = str(file.place.parent).partition("://")
    return f"{scheme}://{posixpath.normpath(f'{folder}/{entry}')}"


def all_originals(patterns: Sequence[str]) -> list[list[Original]]:
    """`originals` of each, with any requests made side by side."""
    remote = list(filter(is_bucket_url, patterns))
    found = dict(zip(remote, at_once(originals, remote), strict=True))
    return [found[it] if it in found else originals(it) for it in patterns]


def is_name_in_output(name: str) -> bool:
    """Whether a run may have put it in an output folder or a cache."""
    is_id = _VERSION.fullmatch(name) or _FAN_OUT.fullmatch(name)
    is_known = name in (LATEST, NAMES, EXPORTS, REPORTS, _ENTRIES, _RUNS)
    return bool(is_id) or is_known or name.startswith(".")


def read_all(files: Iterable[Original]) -> list[bytes]:
    """Side by side."""
    return at_once(lambda it: it.read(), files)

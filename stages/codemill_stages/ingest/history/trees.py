"""The folders around a file as of a commit: what it inherits from them, and its neighbours."""

import os
import re
import subprocess
from binascii import hexlify
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from codemill_stages._shared.folders import above, folder_of
from codemill_stages._shared.licenses import REUSE_FOLDER
from codemill_stages.ingest.files.listing import legible
from codemill_stages.ingest.files.surroundings import (
    Inherited,
    Surroundings,
    folder_served,
    notice_texts,
)
from codemill_stages.ingest.history.changes import Side
from codemill_stages.ingest.history.log import Entry
from codemill_stages.ingest.readers.git.objects import objects

#: How a tree lists the folder whose licences speak for the folder above.
_REUSE_ENTRY = b"40000 %s\0" % REUSE_FOLDER.removesuffix("/").encode()

#: Paths, each with its blob.
_Files = tuple[tuple[str, bytes], ...]


class _Folder(NamedTuple):
    #: The regular files, by name, each with its blob as bytes.
    files: dict[bytes, bytes]
    #: The paths and blobs of those that others inherit from.
    serving: _Files = ()


class Trees:
    """Reads through a running `cat-file --batch`. It is for one batch of commits."""

    def __init__(self, process: subprocess.Popen[bytes], digits: int, max_size: int) -> None:
        """An object's id has so many `digits`."""
        self._process, self._max_size = process, max_size
        self._entry = re.compile(rb"(?s)(?:100\d\d\d ([^\0]+)|\d+ [^\0]+)\0(.{%d})" % (digits // 2))
        self._alike: dict[str, str] = {}
        self._folders: dict[tuple[str, str], _Folder] = {}
        self._parsed: dict[tuple[str, bytes], _Folder] = {}
        self._served_by: dict[tuple[str, str], _Files] = {}
        self._contents: dict[bytes, bytes] = {}
        self._surroundings: dict[_Files, Surroundings] = {}

    def follow(self, entry: Entry, touched: Iterable[str]) -> None:
        """Unless a commit touches what files inherit from, its parent's folders serve for it."""
        if entry.parents and not any(map(_is_serving, touched)):
            self._alike[entry.id] = self._alike.get(entry.parents[0], entry.parents[0])

    def load(self, sides: Iterable[Side], listed: Iterable[Side]) -> None:
        """Read what `inherited` needs for `sides`, and `files_in` for the folders of `listed`."""
        places = set(map(self._place, sides))
        wanted = {(commit, folder) for commit, own in places for folder in (own, *above(own))}
        self._load(sorted(wanted.union((side.commit, folder_of(side.path)) for side in listed)))

    def _place(self, side: Side) -> tuple[str, str]:
        return self._alike.get(side.commit, side.commit), folder_of(side.path)

    def _load(self, places: list[tuple[str, str]]) -> None:
        names, inner = [os.fsencode(f"{commit}:{folder}") for commit, folder in places], []
        for place, data in zip(places, objects(self._process, names), strict=True):
            if not (folder := self._parsed.get(key := (place[1], data or b""))):
                folder = self._parsed[key] = self._parse(*key)
            self._folders[place] = folder
            inner += [place] * (_REUSE_ENTRY in key[1])
        if below := [(commit, folder + REUSE_FOLDER) for commit, folder in inner]:
            self._load(below)
            for place, licenses in zip(inner, below, strict=True):
                files, serving = self._folders[place]
                self._folders[place] = _Folder(files, serving + self._folders[licenses].serving)

    def _parse(self, folder: str, data: bytes) -> _Folder:
        files = dict(self._entry.findall(data))
        files.pop(b"", None)
        serving = _those_serving(folder, tuple(files))
        return _Folder(files, tuple((path, files[name]) for path, name in serving))

    def inherited(self, side: Side) -> Inherited:
        if (serving := self._serving(side)) not in self._surroundings:
            self._surroundings[serving] = self._read_surroundings(serving)
        return self._surroundings[serving].of(side.path)

    def notices(self, sides: Iterable[Side]) -> Iterator[dict[str, str]]:
        """Each text that a licence or NOTICE file above these had. It follows `inherited`."""
        for path, blob in sorted({file for side in sides for file in self._serving(side)}):
            if len(data := self._contents[blob]) <= self._max_size:
                yield from notice_texts({legible(path): data})

    def _serving(self, side: Side) -> _Files:
        if (place := self._place(side)) not in self._served_by:
            folders = [self._folders[place[0], folder] for folder in above(side.path)]
            self._served_by[place] = sum((folder.serving for folder in reversed(folders)), ())
        return self._served_by[place]

    def _read_surroundings(self, files: _Files) -> Surroundings:
        unread = [blob for _, blob in files if blob not in self._contents]
        found = objects(self._process, [hexlify(blob) for blob in unread])
        self._contents |= {blob: data or b"" for blob, data in zip(unread, found, strict=True)}
        contents = {path: self._contents[blob] for path, blob in files}
        return Surroundings(
            {path: own for path, own in contents.items() if len(own) <= self._max_size}
        )

    def files_in(self, commit: str, folder: str) -> dict[bytes, bytes]:
        """The regular files of a folder that is loaded: each name, with its blob's id as bytes."""
        return self._folders[commit, folder].files


@lru_cache(256)
def _those_serving(folder: str, names: tuple[bytes, ...]) -> list[tuple[str, bytes]]:
    """The paths and names of those that others inherit from. Few commits change the names."""
    paths = ((folder + os.fsdecode(name), name) for name in names)
    return [(path, name) for path, name in paths if _is_serving(path)]


@lru_cache(1 << 14)
def _is_serving(path: str) -> bool:
    return folder_served(path) is not None

"""The content-keyed store of finished work.

An entry is one file: a JSON header, then named, compressed blobs. The header carries its own
checksum and one for each blob, so a lookup reads a few hundred bytes, a reader checks only the
blobs that it uses, and no damage goes unseen.
"""

import hashlib
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill._util.files import replacing
from codemill._util.hashing import checksum, digest

_PREFIX = struct.Struct("<I32s")  # the header's length and its SHA-256
_CODEC = pa.Codec("zstd", compression_level=1)  # 4.5 times smaller at 370 MB/s on source text


class DamagedEntryError(Exception):
    """A cache file is gone or altered. The runner removes it and does that work again."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A reference to a cache file, small enough to send to a worker."""

    path: Path
    meta: dict[str, Any]
    #: For each blob: where it starts, its stored size, its full size and its checksum.
    blobs: dict[str, tuple[int, int, int, str]]

    @property
    def key(self) -> str:
        return self.path.name

    def size(self, name: str) -> int:
        return self.blobs[name][2]

    def digest(self, name: str) -> str:
        return self.blobs[name][3]

    def read(self, name: str) -> pa.Buffer:
        start, stored, size, expected = self.blobs[name]
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                data = file.read(stored)
        except FileNotFoundError:
            raise DamagedEntryError(self.path) from None
        if checksum(data) != expected:
            raise DamagedEntryError(self.path)
        return _CODEC.decompress(data, size)


@dataclass(frozen=True)
class Artifact:
    """Named files that one stage publishes for later ones."""

    entry: Entry

    @property
    def digest(self) -> str:
        return digest({name: self.entry.digest(name) for name in self.entry.blobs})

    def read(self) -> dict[str, bytes]:
        return {name: self.entry.read(name).to_pybytes() for name in self.entry.blobs}


@dataclass(frozen=True)
class Cache:
    root: Path

    @property
    def entries(self) -> Path:
        return self.root / "entries"

    @property
    def downloads(self) -> Path:
        return self.root / "fetched-by-codemill"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def create(self) -> None:
        """Make the folders, for this user alone: they hold text from before redaction."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.entries, self.downloads, self.runs):
            folder.mkdir(mode=0o700, exist_ok=True)

    def path(self, key: str) -> Path:
        return self.entries / key[:2] / key

    def get(self, key: str) -> Entry | None:
        """The entry under `key`, unless it is missing, cut short or has a damaged header."""
        path = self.path(key)
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                length, seal = _PREFIX.unpack(file.read(_PREFIX.size))
                header = file.read(min(length, size))
        except (FileNotFoundError, struct.error):
            return None
        if hashlib.sha256(key.encode() + header).digest() != seal:
            return None
        entry, expected = _parse(path, header)
        return entry if size == expected else None

    def scrub(self) -> None:
        """Remove every entry with a damaged blob. Where there is one, there may be many."""
        for entry in filter(None, (self.get(path.name) for path in self.entries.glob("??/*"))):
            try:
                for name in entry.blobs:
                    entry.read(name)
            except DamagedEntryError:
                entry.path.unlink(missing_ok=True)

    def put(
        self, key: str, meta: Mapping[str, Any], blobs: Mapping[str, bytes | pa.Buffer]
    ) -> Entry:
        packed = {name: _CODEC.compress(blob, asbytes=True) for name, blob in blobs.items()}
        listing = [
            (name, len(data), len(blobs[name]), checksum(data)) for name, data in packed.items()
        ]
        header = json.dumps([meta, listing]).encode()
        path = self.path(key)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            file.write(_PREFIX.pack(len(header), hashlib.sha256(key.encode() + header).digest()))
            file.write(header)
            file.writelines(packed.values())
        return _parse(path, header)[0]


@dataclass(frozen=True)
class Kept:
    """Named files that outlive the run. It pickles, and is small however many they are."""

    cache: Cache
    key: str

    @cached_property
    def _entry(self) -> Entry:
        if not (entry := self.cache.get(self.key)):
            raise DamagedEntryError(self.cache.path(self.key))
        return entry

    def read(self, name: str) -> pa.Buffer:
        return self._entry.read(name)


def _parse(path: Path, header: bytes) -> tuple[Entry, int]:
    """The entry that a header describes, and the size that its file must have."""
    meta, listing = json.loads(header)
    blobs, end = {}, _PREFIX.size + len(header)
    for name, stored, size, expected in listing:
        blobs[name] = (end, stored, size, expected)
        end += stored
    return Entry(path, meta, blobs), end

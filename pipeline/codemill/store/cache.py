"""The content-keyed store of finished work.

An entry is one file: a JSON header, then named, compressed blobs. The header carries its own
checksum and one for each blob, so a lookup reads a few hundred bytes, a reader checks only the
blobs that it uses, and no damage goes unseen.
"""

import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill._util.hashing import checksum, digest
from codemill.store.bucket import BucketPath, ChangedError, Place, at_once
from codemill.store.places import sizes_below, write_whole

_PREFIX = struct.Struct("<I32s")  # the header's length and its SHA-256
# Source text becomes 4 times smaller with zstd and 2.7 with LZ4, which is read 3 times as fast.
_ZSTD, _LZ4 = pa.Codec("zstd", compression_level=1), pa.Codec("lz4")
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
#: On a disk, a blob of this size is text or tokens, and worth the room that LZ4 takes.
_BULK = 2**20

#: In a bucket, this much costs about as little as one byte. So a header is asked for with this
#: length, and smaller blobs are read together with their neighbours.
_SMALL = 2**17


class DamagedEntryError(Exception):
    """A cache file is gone or altered. The runner removes it and does that work again."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A reference to a cache file, small enough to send to a worker."""

    path: Place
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
        _, _, size, expected = self.blobs[name]
        try:
            data = self._stored(name)
        except (FileNotFoundError, ChangedError):
            raise DamagedEntryError(self.path) from None
        if checksum(data) != expected:
            _recent.cache_clear()
            raise DamagedEntryError(self.path)
        return (_LZ4 if data.startswith(_LZ4_MAGIC) else _ZSTD).decompress(data, size)

    def _stored(self, name: str) -> bytes:
        start, stored, _, _ = self.blobs[name]
        if isinstance(self.path, Path):
            with self.path.open("rb") as file:
                file.seek(start)
                return file.read(stored)
        if stored > _SMALL:
            return self.path.read(start, start + stored)
        near = [it for it in self.blobs.values() if it[0] // _SMALL == start // _SMALL]
        near = [it for it in near if it[1] <= _SMALL]
        first, end = near[0][0], near[-1][0] + near[-1][1]
        data = _recent(self.path, first, end, tuple(it[3] for it in near))
        return data[start - first : start - first + stored]


@lru_cache(256)
def _recent(path: BucketPath, start: int, end: int, checksums: tuple[str, ...]) -> bytes:
    return path.read(start, end)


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
    #: With one, `root` keeps only the downloads, which git needs on a disk.
    bucket: BucketPath | None = None

    def __str__(self) -> str:
        return str(self.bucket or self.root)

    @property
    def entries(self) -> Place:
        return (self.bucket or self.root) / "entries"

    @property
    def downloads(self) -> Path:
        return self.root / "fetched-by-codemill"

    @property
    def runs(self) -> Place:
        return (self.bucket or self.root) / "runs"

    def create(self) -> None:
        """Make the folders, for this user alone: they hold text from before redaction."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.root / "entries", self.downloads, self.root / "runs"):
            folder.mkdir(mode=0o700, exist_ok=True)

    def path(self, key: str) -> Place:
        return self.entries / key[:2] / key

    def get(self, key: str) -> Entry | None:
        """The entry under `key`, unless it is missing, cut short or has a damaged header."""
        path = self.path(key)
        try:
            seal, header, size = _header(path)
        except (FileNotFoundError, ChangedError, struct.error):
            return None
        if hashlib.sha256(key.encode() + header).digest() != seal:
            return None
        entry, expected = _parse(path, header)
        return entry if size == expected else None

    def get_all(self, keys: Sequence[str]) -> list[Entry | None]:
        return at_once(self.get, keys) if self.bucket else [*map(self.get, keys)]

    def scrub(self) -> None:
        """Remove every entry with a damaged blob. Where there is one, there may be many."""

        def check(key: str) -> None:
            if not (entry := self.get(key)):
                return
            try:
                for name in entry.blobs:
                    entry.read(name)
            except DamagedEntryError:
                entry.path.unlink(missing_ok=True)

        _recent.cache_clear()
        at_once(check, [name[3:] for name in sizes_below(self.entries) if name[2:3] == "/"])

    def put(
        self, key: str, meta: Mapping[str, Any], blobs: Mapping[str, bytes | pa.Buffer]
    ) -> Entry:
        packed = {name: self._compressed(blob) for name, blob in blobs.items()}
        listing = [
            (name, len(data), len(blobs[name]), checksum(data)) for name, data in packed.items()
        ]
        header = json.dumps([meta, listing]).encode()
        prefix = _PREFIX.pack(len(header), hashlib.sha256(key.encode() + header).digest())
        write_whole(path := self.path(key), prefix, header, *packed.values())
        return _parse(path, header)[0]

    def _compressed(self, blob: bytes | pa.Buffer) -> bytes:
        codec = _LZ4 if len(blob) >= _BULK and not self.bucket else _ZSTD
        return bytes(codec.compress(blob, asbytes=True))


def _header(path: Place) -> tuple[bytes, bytes, int]:
    """An entry's seal and header, and the size of all of it."""
    if isinstance(path, Path):
        size = path.stat().st_size
        with path.open("rb") as file:
            length, seal = _PREFIX.unpack(file.read(_PREFIX.size))
            return seal, file.read(min(length, size)), size
    start, stored = path.read_with_info(0, _SMALL)
    length, seal = _PREFIX.unpack_from(start)
    end = _PREFIX.size + length
    return seal, (start if end <= _SMALL else path.read(0, end))[_PREFIX.size : end], stored.size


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


def _parse(path: Place, header: bytes) -> tuple[Entry, int]:
    """The entry that a header describes, and the size that its file must have."""
    meta, listing = json.loads(header)
    blobs, end = {}, _PREFIX.size + len(header)
    for name, stored, size, expected in listing:
        blobs[name] = (end, stored, size, expected)
        end += stored
    return Entry(path, meta, blobs), end

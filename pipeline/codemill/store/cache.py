"""The content-keyed store of finished work.

An entry is one file: a JSON header, then named blobs. The header carries its own
checksum and one for each blob, so a lookup reads a few hundred bytes, a reader checks only the
blobs that it uses, and no damage goes unseen.
"""

import json
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, overload

import pyarrow as pa
from blake3 import blake3

from codemill._util.hashing import checksum
from codemill.errors import ChangedError
from codemill.store.paths.base import StorePath, at_once

#: The folders of a cache: its entries, the records of recent runs, the copies of remote sources,
#: and the files of runs that are going on. The last two are always on a disk.
ENTRIES, RUNS, DOWNLOADS, WORK = FOLDERS = "entries", "runs", "fetched-by-codemill", "work"

_PREFIX = struct.Struct("<I32s")  # the header's length and its checksum
# Source text becomes 4 times smaller with zstd and 2.7 with LZ4, which is read 3 times as fast.
_CODECS = {"zstd": pa.Codec("zstd", compression_level=1), "lz4": pa.Codec("lz4_raw")}
_CHECKSUM_DIGITS = 32
_HEADER_BYTES = 4096  # nearly every header fits


class DamagedEntryError(Exception):
    """A cache file is gone or altered. The runner removes it and does that work again."""


class Blob(NamedTuple):
    start: int
    end: int
    #: Before compression.
    size: int
    codec: str | None
    checksum: str


@dataclass(frozen=True, slots=True)
class Entry:
    """A reference to a cache file. The main process holds millions, so the header stays packed."""

    cache: "Cache"
    key: str
    header: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Entry, (self.cache, self.key, self.header)

    @property
    def path(self) -> StorePath:
        return self.cache.path(self.key)

    @property
    def meta(self) -> Mapping[str, Any]:
        return _parse(self.header)[0]

    @property
    def blobs(self) -> Mapping[str, Blob]:
        return _parse(self.header)[1]

    def read(self, name: str) -> pa.Buffer:
        blob = self.blobs[name]
        try:
            data = self._stored(blob)
        except (FileNotFoundError, ChangedError):
            raise DamagedEntryError(self.path) from None
        if not checksum(data).startswith(blob.checksum):
            _recent.cache_clear()
            raise DamagedEntryError(self.path)
        return _CODECS[blob.codec].decompress(data, blob.size) if blob.codec else pa.py_buffer(data)

    def _stored(self, blob: Blob) -> bytes:
        """Small blobs are read together with their neighbours, where that costs no more."""
        if blob.end - blob.start >= (small := (path := self.path).cheap_read):
            return path.read(blob.start, blob.end - blob.start)
        near = [
            other
            for other in self.blobs.values()
            if other.start // small == blob.start // small and other.end - other.start < small
        ]
        data = _recent(path, first := near[0].start, near[-1].end, self.header)
        return data[blob.start - first : blob.end - first]


@lru_cache(256)
def _recent(path: StorePath, start: int, end: int, header: bytes) -> bytes:
    return path.read(start, end - start)


@lru_cache(1024)
def _parse(header: bytes) -> tuple[Mapping[str, Any], Mapping[str, Blob]]:
    meta, listing = json.loads(header)
    blobs, start = {}, _PREFIX.size + len(header)
    for name, stored, *facts in listing:
        blobs[name] = Blob(start, start := start + stored, *facts)
    return meta, blobs


@dataclass(frozen=True)
class Artifact:
    """Named files in the cache. It pickles, and is small however many they are."""

    cache: "Cache"
    key: str

    @cached_property
    def _entry(self) -> Entry:
        if not (entry := self.cache.get(self.key)):
            raise DamagedEntryError(self.cache.path(self.key))
        return entry

    @property
    def digest(self) -> str:
        """Equal digests mean equal files."""
        return self.key

    @overload
    def read(self) -> dict[str, bytes]: ...
    @overload
    def read(self, name: str) -> pa.Buffer: ...
    def read(self, name: str | None = None) -> Any:
        """One file, or all of them by name."""
        if name is None:
            return {name: self.read(name).to_pybytes() for name in self._entry.blobs}
        return self._entry.read(name)


#: What `Context.keep` gives is an artifact that has no name.
Kept = Artifact


@dataclass(frozen=True, slots=True)
class Cache:
    root: StorePath

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_cache, (self.root,)

    @property
    def entries(self) -> StorePath:
        return self.root / ENTRIES

    def path(self, key: str) -> StorePath:
        return self.root / f"{ENTRIES}/{key[:2]}/{key}"

    def stored_keys(self) -> list[str]:
        return [name[3:] for name in self.entries.walk() if name[2:3] == "/"]

    def get(self, key: str) -> Entry | None:
        """The entry under `key`, unless it is missing, cut short or has a damaged header."""
        path = self.path(key)
        try:
            start, size = path.read_range(0, max(path.cheap_read, _HEADER_BYTES))
            length, seal = _PREFIX.unpack_from(start)
            end = _PREFIX.size + length
            header = (start if end <= len(start) else path.read(0, end))[_PREFIX.size : end]
        except (FileNotFoundError, ChangedError, struct.error):
            return None
        if _seal(key, header) != seal:
            return None
        entry = Entry(self, key, header)
        return entry if size == max([end, *(blob.end for blob in entry.blobs.values())]) else None

    def get_all(self, keys: Sequence[str]) -> list[Entry | None]:
        return list(self.root.map(self.get, keys))

    def scrub(self) -> None:
        """Remove every entry with a damaged blob. Where there is one, there may be many."""

        def check(key: str) -> None:
            if not (entry := self.get(key)):
                return
            try:
                for name in entry.blobs:
                    entry.read(name)
            except DamagedEntryError:
                entry.path.unlink()

        _recent.cache_clear()
        at_once(check, self.stored_keys())

    def put(
        self,
        key: str,
        meta: Mapping[str, Any],
        blobs: Mapping[str, bytes | pa.Buffer],
        raw: Collection[str] = (),
    ) -> Entry:
        """On a disk, the blobs in `raw` are not worth the time that compressing them takes."""
        listing, parts = [], []
        for name, blob in blobs.items():
            codec = "zstd" if not self.root.on_disk else None if name in raw else "lz4"
            data = memoryview(_CODECS[codec].compress(blob) if codec else blob).cast("B")
            parts.append(data)
            size = memoryview(blob).nbytes
            listing.append((name, len(data), size, codec, checksum(data)[:_CHECKSUM_DIGITS]))
        header = json.dumps([meta, listing], separators=(",", ":")).encode()
        self.path(key).write(_PREFIX.pack(len(header), _seal(key, header)), header, *parts)
        return Entry(self, key, header)


@lru_cache(16)  # so that the entries which workers send back do not each hold a copy
def _shared_cache(root: StorePath) -> Cache:
    return Cache(root)


def _seal(key: str, header: bytes) -> bytes:
    return blake3(key.encode() + header).digest()

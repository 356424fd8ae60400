"""Digests of content, and random numbers that depend only on a seed and a document's id."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from blake3 import blake3
from numpy.typing import NDArray

from codemill._util.globs import files_at
from codemill.errors import UsageError

Keys = NDArray[np.uint64]


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def checksum(data: bytes | memoryview) -> str:
    """For the cache, where any strong hash serves. BLAKE3 is several times as fast as SHA-256."""
    return blake3(data).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_entry(path: Path) -> dict[str, Any]:
    """A file's entry in a manifest."""
    return {"bytes": path.stat().st_size, "sha256": file_sha256(path)}


def digest(*values: object) -> str:
    """The SHA-256 of JSON values, whatever the order of their keys."""
    return sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode())


def short_id(*parts: str) -> str:
    """Sixteen hex digits that stand for `parts`: the form of a document's id."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def id_keys(ids: pa.Array | pa.ChunkedArray) -> Keys:
    """A column of ids as 64-bit numbers."""
    return np.frombuffer(bytes.fromhex("".join(ids.to_pylist())), ">u8").astype(np.uint64)


def name_keys(names: Iterable[str]) -> Keys:
    return np.array([int(short_id(name), 16) for name in names], np.uint64)


def scramble(keys: Keys) -> Keys:
    """The SplitMix64 finaliser: a bijection in which every bit in affects every bit out."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def draw(keys: Keys, seed: int, purpose: str) -> Keys:
    """A random number for each key. Draws for different purposes are independent."""
    return scramble(scramble(keys) ^ np.uint64(int(short_id(str(seed), purpose), 16)))


def uniform(keys: Keys, seed: int, purpose: str) -> NDArray[np.float64]:
    """`draw`, scaled to [0, 1)."""
    return (draw(keys, seed, purpose) >> np.uint64(11)) / 2.0**53


def chance(id: str, seed: int, purpose: str) -> float:
    """A number in [0, 1) that depends on a document's id, the seed and the purpose alone."""
    return float(uniform(np.array([int(id, 16)], np.uint64), seed, purpose)[0])


def content_digest(locations: Iterable[str]) -> str:
    listings = []
    for location in locations:
        if not (files := files_at(location)):
            raise UsageError(f"there is no file at {location}.")
        listings.append([(name, file_sha256(file)) for name, file in files])
    return digest(listings)

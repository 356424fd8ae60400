"""Digests of bytes, files and values."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blake3 import blake3

from codemill._util.globs import files_at
from codemill.errors import UsageError


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def checksum(data: bytes | memoryview) -> str:
    """For the cache, where any strong hash serves. BLAKE3 is several times as fast as SHA-256."""
    return blake3(memoryview(data).cast("B")).hexdigest()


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


def content_digest(locations: Iterable[str]) -> str:
    listings = []
    for location in locations:
        if not (files := files_at(location)):
            raise UsageError(f"there is no file at {location}.")
        listings.append([(name, file_sha256(file)) for name, file in files])
    return digest(listings)

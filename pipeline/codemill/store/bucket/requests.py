"""What is asked of a store. Each function is safe to repeat, and takes and gives plain values."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from codemill.store.bucket.client import Stored

#: S3 copies at most 5 GiB in one request.
LARGEST_COPY = 5 * 10**9
#: An upload has at most 10,000 parts, so those of a huge object are larger.
PART = 16 * 2**20

_CHUNK = 2**20
_PARTS_AT_ONCE = 4


def _stored(meta: dict[str, Any], folder: str) -> Stored:
    name = meta["path"].removeprefix(folder).lstrip("/")
    modified = meta["last_modified"].timestamp()
    return Stored(name, meta["size"], meta["e_tag"] or "", modified, meta["version"])


def _parts(size: int) -> dict[str, int]:
    return {"chunk_size": max(PART, size // 9_000), "max_concurrency": _PARTS_AT_ONCE}


def head(store: Any, key: str) -> Stored:
    return _stored(store.head(key), key.rpartition("/")[0])


def walk(store: Any, key: str) -> list[Stored]:
    found = (_stored(it, key) for page in store.list(key, chunk_size=1000) for it in page)
    return sorted(it for it in found if it.name)


def has_any(store: Any, key: str) -> bool:
    return next(store.list(key, chunk_size=1), None) is not None


def children(store: Any, key: str) -> tuple[list[str], list[Stored]]:
    found = store.list_with_delimiter(key)
    folders = sorted(it.rpartition("/")[2] for it in found["common_prefixes"])
    return folders, sorted(it for meta in found["objects"] if (it := _stored(meta, key)).name)


def get(store: Any, key: str, options: dict[str, Any]) -> tuple[bytes, Stored]:
    result = store.get(key, options=options)
    stored = _stored(result.meta, key.rpartition("/")[0])
    return bytes(result.bytes()), stored


def stream(store: Any, key: str, target: Path | None) -> dict[str, Any]:
    running, size, result = hashlib.sha256(), 0, store.get(key)
    # A target that exists keeps its size meanwhile, which is how room for it is reserved.
    with target.open("rb+" if target.exists() else "wb") if target else nullcontext() as file:
        for chunk in result.stream(_CHUNK):
            running.update(chunk)
            size += len(chunk)
            if file:
                file.write(chunk)
        if file:
            file.truncate()
    return {"bytes": size, "sha256": running.hexdigest()}


def put(store: Any, key: str, data: bytes, mode: Any) -> None:
    store.put(key, data, mode=mode, **_parts(len(data)))


def upload(store: Any, key: str, source: Path) -> None:
    store.put(key, source, **_parts(source.stat().st_size))


def copy(store: Any, key: str, source: str, size: int) -> None:
    """What is too large for the store to copy goes through this process, part by part."""
    if size <= LARGEST_COPY:
        store.copy(source, key)
        return
    from obstore import open_writer

    part = _parts(size)["chunk_size"]
    writer = open_writer(store, key, buffer_size=part, max_concurrency=_PARTS_AT_ONCE)
    for chunk in store.get(source).stream(PART):
        writer.write(chunk)
    writer.close()  # not by `with`, which would also complete an upload that has failed


def delete(store: Any, key: str, names: Sequence[str]) -> None:
    store.delete([f"{key}/{name}".lstrip("/") for name in names])

"""What is done one way in a folder and another in a bucket."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from codemill._util.files import locked, replacing
from codemill._util.globs import files_at
from codemill._util.hashing import digest, file_entry
from codemill.store.bucket import BucketPath, Place
from codemill.store.bucket.leases import leased


def home() -> Path:
    """Where this machine keeps what cannot lie beside an output, such as one in a bucket."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("CODEMILL_HOME") or caches / "codemill").expanduser().resolve()


def stand_in(folder: Place) -> str:
    """A name for a folder elsewhere that belongs to this one."""
    return digest(str(folder))[:16]


def alone_in(folder: Place) -> AbstractContextManager[object]:
    """Wait until no run is using it, and keep them out."""
    return locked(folder) if isinstance(folder, Path) else leased(folder)


def names_in(folder: Place) -> list[str]:
    """Of the files and folders right in it, sorted. It need not exist."""
    if isinstance(folder, Path):
        return sorted(it.name for it in folder.glob("*"))
    folders, objects = folder.children()
    return sorted({*folders, *(it.name for it in objects)})


def sizes_below(folder: Place) -> dict[str, int]:
    """Of every file, sorted by its path from there."""
    if isinstance(folder, BucketPath):
        return {it.name: it.size for it in folder.walk()}
    sizes = {}
    for name, path in files_at(str(folder)) if folder.is_dir() else ():
        with suppress(FileNotFoundError):  # a temporary file of another run
            sizes[name] = path.stat().st_size
    return dict(sorted(sizes.items()))


def entry_of(file: Place) -> dict[str, Any] | None:
    """Its entry in a manifest, from the bytes that it has now, if it is there."""
    if isinstance(file, Path):
        return file_entry(file) if file.is_file() else None
    try:
        return file.download(None)
    except FileNotFoundError:
        return None


def write_whole(file: Place, *parts: bytes | memoryview) -> None:
    """A reader finds all of it, or what was there before."""
    if isinstance(file, BucketPath):
        return file.write_bytes(b"".join(parts))
    file.parent.mkdir(exist_ok=True)
    with replacing(file) as opened:
        return opened.writelines(parts)

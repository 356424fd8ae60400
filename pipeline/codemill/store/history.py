"""What recent runs used: the reasons that a dry run gives, and what `gc` keeps."""

import re
import time
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from codemill._util.files import TEMPORARY, json_bytes, locked, remove
from codemill.errors import UsageError
from codemill.store.bucket import BucketPath, Place
from codemill.store.bucket.leases import leased
from codemill.store.cache import Cache
from codemill.store.draft import clear_leftovers, sweep
from codemill.store.places import names_in, write_whole
from codemill.store.versions import output_of
from codemill.store.workspace import Workspace

_KEY = re.compile(r"[0-9a-f]{64}")
_RECORD = re.compile(r"run-\d+\.json")


class _Run(BaseModel):
    #: Equal for a run that is repeated.
    key: str
    stages: list[tuple[str, dict[str, Any], str, dict[str, str]]]
    used: list[str]


def remember(cache: Cache, key: str, stages: Sequence[Sequence[Any]], used: Set[str]) -> None:
    for path, earlier in islice(_runs(cache), 1):
        if earlier.key == key:  # a repeat does not push other runs out
            used |= set(earlier.used)
            path.unlink(missing_ok=True)
    record = {"key": key, "stages": stages, "used": sorted(used)}
    write_whole(cache.runs / f"run-{time.time_ns()}.json", json_bytes(record))


def last_fingerprints(cache: Cache) -> dict[str, list[Sequence[Any]]]:
    """The values of each, by stage name, from the latest run. A name may come several times."""
    stages = [it for _, run in islice(_runs(cache), 1) for it in run.stages]
    return {name: [it for it in stages if it[0] == name] for name, *_ in stages}


def _runs(cache: Cache) -> Iterator[tuple[Place, _Run]]:
    """The readable records, newest first."""
    names = filter(_RECORD.fullmatch, reversed(names_in(cache.runs)))
    for path in (cache.runs / name for name in names):
        with suppress(OSError, ValueError):
            yield path, _Run.model_validate_json(path.read_bytes())


@dataclass(frozen=True)
class Collected:
    freed_files: int
    freed_bytes: int
    kept_files: int
    kept_bytes: int


def gc(
    output: str | Place,
    *,
    keep: int = 1,
    cache_dir: str | Place | None = None,
    dry_run: bool = False,
) -> Collected:
    """Free the cache that the latest `keep` runs did not use. Versions are never touched.

    Copies of remote sources stay unless `keep` is 0.
    """
    if keep < 0:
        raise UsageError(f"keep is a number of runs, 0 or more, not {keep}.")
    workspace = Workspace.at(output_of(output), cache_dir)
    cache, entries = workspace.cache, workspace.cache.entries
    workspace.check()
    if not entries.is_dir():
        raise UsageError(f"there is no cache in {cache}. If it is elsewhere, give --cache-dir.")
    with ExitStack() as stack:
        if isinstance(workspace.destination, BucketPath) and not dry_run:
            sweep(workspace.destination)
        if (cache.root / "entries").is_dir():
            stack.enter_context(locked(cache.root / "entries"))
        if isinstance(entries, BucketPath) and not dry_run:
            stack.enter_context(leased(entries))
            clear_leftovers(entries)
        runs = list(_runs(cache))
        used = {key for _, run in runs[:keep] for key in run.used}
        if keep:
            used.update(path.name for path in cache.downloads.glob("[0-9a-f]*"))
        sizes = _ours(cache)
        stale = [path for path in sizes if path.name not in used]
        freed = sum(map(sizes.__getitem__, stale))
        if not dry_run:
            _remove([*stale, *(path for path, _ in runs[keep:])], cache)
    return Collected(len(stale), freed, len(sizes) - len(stale), sum(sizes.values()) - freed)


def _ours(cache: Cache) -> dict[Place, int]:
    """The size of each entry and download."""
    entries, local = cache.entries, [*cache.downloads.glob("*")]
    sizes: dict[Place, int] = {}
    if isinstance(entries, Path):
        local += entries.glob("??/*")
    else:
        sizes |= {entries / it.name: it.size for it in entries.walk() if it.name[2:3] == "/"}
    sizes |= {path: _size(path) for path in local}
    return {
        path: size
        for path, size in sizes.items()
        if _KEY.fullmatch(path.name) or path.name.startswith(TEMPORARY)
    }


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))


def _remove(paths: Sequence[Place], cache: Cache) -> None:
    for path in paths:
        if isinstance(path, Path):
            remove(path)
    if cache.bucket:  # a request takes a thousand
        stored = (it.url for it in paths if isinstance(it, BucketPath))
        cache.bucket.delete([it.removeprefix(f"{cache.bucket}/") for it in stored])

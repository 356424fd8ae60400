"""What recent runs used: the reasons that a dry run gives, and what `gc` keeps."""

import logging
import re
import time
from collections.abc import Iterator, Sequence, Set
from contextlib import nullcontext, suppress
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from codemill._util.files import LOCK, TEMPORARY, json_bytes, remove
from codemill.errors import UsageError
from codemill.store.bucket import BucketPath, Place, place
from codemill.store.cache import Cache
from codemill.store.draft import clear_leftovers, sweep
from codemill.store.places import alone_in, names_in, write_whole
from codemill.store.private import is_concealed, noted_places, private_folder, private_folders
from codemill.store.versions import output_of
from codemill.store.workspace import CACHE, inner_caches, move_inner_cache

log = logging.getLogger(__name__)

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
    """The latest run's fingerprints by stage name. A name may come several times."""
    stages = [stage for _, run in islice(_runs(cache), 1) for stage in run.stages]
    return {name: [stage for stage in stages if stage[0] == name] for name, *_ in stages}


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
    """Free what the latest `keep` runs did not use, in each cache that the output's builds used.

    `cache_dir` adds one. Copies of remote sources stay unless `keep` is 0, and versions always do.
    """
    if keep < 0:
        raise UsageError(f"keep is a number of runs, 0 or more, not {keep}.")
    output = output_of(output).resolve()
    if not dry_run:
        move_inner_cache(output)
        if isinstance(output, BucketPath):
            sweep(output)
    if not (caches := caches_of(output, cache_dir)):
        raise UsageError(f"{output} has no cache. If one is elsewhere, give --cache-dir.")
    counts = (astuple(collect(cache, keep, dry_run)) for cache in caches)
    return Collected(*map(sum, zip(*counts, strict=True)))


def caches_of(output: Place, cache_dir: str | Place | None = None) -> list[Cache]:
    """Those that exist of the default caches, those that builds have noted, and `cache_dir`."""
    folders: list[Place] = [*private_folders(output), *inner_caches(output)]
    if cache_dir:
        folders.append(given := place(cache_dir).resolve())
        if not (given / "entries").is_dir():
            raise UsageError(f"there is no cache in {given}. Check --cache-dir.")
    for folder, role in noted_places(output / LOCK, output).items():
        if role == CACHE and not is_concealed(str(folder)):
            folders.append(folder)
        elif role == CACHE and not cache_dir:
            log.warning(
                "A build used a cache called %s, in a folder that is not known here. If it is "
                "still there, name it with --cache-dir.", folder.name
            )  # fmt: skip
    found = (folder for folder in dict.fromkeys(folders) if (folder / "entries").is_dir())
    local = private_folder(output)
    return [Cache(root) if isinstance(root, Path) else Cache(local, root) for root in found]


def collect(cache: Cache, keep: int, dry_run: bool) -> Collected:
    """Free one cache, once no run is using it."""
    entries = cache.entries
    with nullcontext() if dry_run and cache.bucket else alone_in(entries):
        if cache.bucket and not dry_run:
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
    """The size of each entry, each download, and what each killed run has left."""
    sizes: dict[Place, int]
    if isinstance(entries := cache.entries, Path):
        local = (*entries.glob("??/*"), *cache.downloads.glob("*"), *cache.work.glob("*/*"))
        sizes = {path: _size(path) for path in local}
    else:
        sizes = {
            entries / stored.name: stored.size
            for stored in entries.walk()
            if stored.name[2:3] == "/"
        }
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
        stored = (path.url for path in paths if isinstance(path, BucketPath))
        cache.bucket.delete([url.removeprefix(f"{cache.bucket}/") for url in stored])

"""What recent runs used: the reasons that a dry run gives, and what `gc` keeps."""

import re
import time
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from codemill._util.files import TEMPORARY, locked, remove, write_json
from codemill.errors import UsageError
from codemill.store.cache import Cache
from codemill.store.versions import output_of
from codemill.store.workspace import Workspace

_KEY = re.compile(r"[0-9a-f]{64}")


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
    write_json(cache.runs / f"run-{time.time_ns()}.json", record)


def last_fingerprints(cache: Cache) -> dict[str, list[Sequence[Any]]]:
    """The values of each, by stage name, from the latest run. A name may come several times."""
    stages = [it for _, run in islice(_runs(cache), 1) for it in run.stages]
    return {name: [it for it in stages if it[0] == name] for name, *_ in stages}


def _runs(cache: Cache) -> Iterator[tuple[Path, _Run]]:
    """The readable records, newest first."""
    for path in sorted(cache.runs.glob("run-[0-9]*.json"), reverse=True):
        with suppress(OSError, ValueError):
            yield path, _Run.model_validate_json(path.read_bytes())


@dataclass(frozen=True)
class Collected:
    freed_files: int
    freed_bytes: int
    kept_files: int
    kept_bytes: int


def gc(
    output: str | Path, *, keep: int = 1, cache_dir: str | Path | None = None, dry_run: bool = False
) -> Collected:
    """Free the cache that the latest `keep` runs did not use. Versions are never touched.

    Copies of remote sources stay unless `keep` is 0.
    """
    if keep < 0:
        raise UsageError(f"keep is a number of runs, 0 or more, not {keep}.")
    cache = Workspace.at(output_of(output), cache_dir).cache
    if not cache.entries.is_dir():
        raise UsageError(
            f"there is no cache in {cache.root}. If it is elsewhere, give --cache-dir."
        )
    with locked(cache.entries):
        runs = list(_runs(cache))
        used = {key for _, run in runs[:keep] for key in run.used}
        ours = [
            path
            for path in (*cache.entries.glob("??/*"), *cache.downloads.glob("*"))
            if _KEY.fullmatch(path.name) or path.name.startswith(TEMPORARY)
        ]
        if keep:
            used.update(path.name for path in cache.downloads.glob("[0-9a-f]*"))
        stale = [path for path in ours if path.name not in used]
        kept = [path for path in ours if path.name in used]
        collected = Collected(len(stale), _size(stale), len(kept), _size(kept))
        if not dry_run:
            for path in (*stale, *(path for path, _ in runs[keep:])):
                remove(path)
    return collected


def _size(paths: Sequence[Path]) -> int:
    files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return sum(file.lstat().st_size for file in files)

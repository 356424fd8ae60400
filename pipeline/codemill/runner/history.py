"""What recent runs used: the reasons that a dry run gives, and what `gc` keeps."""

import json
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codemill.errors import UsageError
from codemill.files import TEMPORARY, locked, remove, write_json
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.workspace import Workspace
from codemill.store.cache import Cache

_KEY = re.compile(r"[0-9a-f]{64}")


def remember(cache: Cache, stages: Sequence[Fingerprint], used: Collection[str]) -> None:
    record = {"stages": stages, "used": sorted(used)}
    if (latest := next(_runs(cache), None)) and latest[1]["used"] == record["used"]:
        latest[0].unlink(missing_ok=True)  # a repeat does not push other runs out
    write_json(cache.runs / f"run-{time.time_ns()}.json", record)


def last_fingerprints(cache: Cache) -> dict[str, Fingerprint]:
    """By stage name, from the latest run."""
    _, record = next(_runs(cache), (None, {"stages": []}))
    return {stage[0]: Fingerprint(*stage) for stage in record["stages"]}


def _runs(cache: Cache) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The readable records, newest first."""
    for path in sorted(cache.runs.glob("run-[0-9]*.json"), reverse=True):
        try:
            record = json.loads(path.read_bytes())
            yield path, {"stages": record["stages"], "used": record["used"]}
        except (OSError, ValueError, KeyError):
            continue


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
    cache = Workspace.at(Path(output), cache_dir).cache
    if not cache.entries.is_dir():
        raise UsageError(
            f"there is no cache in {cache.root}. If it is elsewhere, give --cache-dir."
        )
    with locked(cache.entries):
        runs = list(_runs(cache))
        used = {key for _, record in runs[:keep] for key in record["used"]}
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

"""Deleting versions, with their names, exports, reports and cached text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from codemill._util.files import TEMPORARY, remove, sync, temporary_path
from codemill.dataset.holding import copies_of, output_folder, traces
from codemill.dataset.holding import holding as find_holders
from codemill.dataset.listing import list_versions
from codemill.errors import CodemillError, UsageError
from codemill.store import mirror
from codemill.store import versions as stored
from codemill.store.bucket import BucketPath, Place
from codemill.store.draft import clear_leftovers
from codemill.store.history import gc
from codemill.store.places import alone_in
from codemill.store.versions import LATEST, MANIFEST, NAMES
from codemill.store.workspace import Workspace

_SHORTEST_ID = 4


@dataclass(frozen=True)
class Deleted:
    versions: list[str]
    #: The names that went with them.
    names: list[str]
    #: Their exports and reports.
    copies: list[Place]
    #: What `latest` stands for afterwards.
    latest: str | None
    #: The caches that were emptied, and the bytes that they held.
    caches: list[Place]
    cache_bytes: int


def delete_versions(
    output: str | Place,
    versions: str | Iterable[str] = (),
    *,
    holding: str | Iterable[str] | None = None,
    force: bool = False,
    keep_cache: bool = False,
    cache_dir: str | Place | None = None,
    dry_run: bool = False,
) -> Deleted:
    """Delete `versions`, by name or id, and those that are `holding` any of some repositories.

    The cache is emptied too, since its entries do not say whose text they were made of. It takes
    `force` to delete the latest version or one with a name.
    """
    output, wanted = output_folder(output), [versions] if isinstance(versions, str) else [*versions]
    if not wanted and holding is None:
        raise UsageError("name the versions to delete, or a repository with --holding.")
    with alone_in(output):
        doomed = {_resolve(output, it) for it in wanted}
        if holding is not None:
            doomed |= _holders(output, holding, doomed)
        ids, pointers = sorted(doomed), stored.names(output)
        names = [name for name, version in pointers.items() if version in doomed]
        copies = [path for version in ids for path in copies_of(output, version)]
        folders = [output / version for version in ids if (output / version).exists()]
        _check(names, [*folders, *copies], force)
        caches = [] if keep_cache else _caches(output, cache_dir)
        latest = _newest(output, doomed) if LATEST in names else pointers.get(LATEST)
        # The versions go last, so that an interrupted deletion can be asked for again.
        freed = sum(_empty(output, cache, dry_run) for cache in caches)
        if not dry_run:
            _repoint(output, names, latest)
            if isinstance(output, Path):
                _discard(output, [*copies, *folders])
            else:
                _discard_objects(output, [*copies, *folders], cache_dir)
    return Deleted(ids, [it for it in names if it != LATEST], copies, latest, caches, freed)


def _resolve(output: Place, wanted: str) -> str:
    start = stored.names(output).get(wanted, wanted)
    found = [it for it in traces(output) if it.startswith(start) and len(start) >= _SHORTEST_ID]
    if len(found) != 1:
        raise UsageError(
            f"{output} has {'more than one' if found else 'no'} version for {wanted!r}. Give a "
            f"name, or {_SHORTEST_ID} or more digits of an id. `codemill versions` lists them."
        )
    return found[0]


def _holders(output: Place, repos: str | Iterable[str], doomed: set[str]) -> set[str]:
    found = find_holders(output, repos)
    if unsure := sorted(found.unknown.keys() - doomed):
        raise CodemillError(
            f"nothing was deleted, since {unsure[0]} may hold them too: "
            f"{found.unknown[unsure[0]].rstrip('.')}. To delete it as well, give its id."
        )
    return {it.version for it in found.versions}


def _check(names: Sequence[str], paths: Sequence[Place], force: bool) -> None:
    if names and not force:
        raise UsageError(
            f"nothing was deleted, since a training run may rely on {', '.join(names)}. Build the "
            "version that replaces it first. --force deletes it all the same."
        )
    if link := next((it for it in paths if isinstance(it, Path) and it.is_symlink()), None):
        raise UsageError(
            f"nothing was deleted, since {link} is a link, and its data would stay in "
            f"{link.resolve()}. Remove both yourself."
        )


def _caches(output: Place, cache_dir: str | Place | None) -> list[Place]:
    given, default = (Workspace.at(output, it).cache for it in (cache_dir, None))
    if not given.entries.is_dir():
        raise UsageError(
            f"nothing was deleted, since there is no cache in {given}. If it is elsewhere, "
            "give --cache-dir. If there is none, give --keep-cache."
        )
    return sorted({it.entries.parent for it in (given, default) if it.entries.is_dir()}, key=str)


def _newest(output: Place, doomed: set[str]) -> str | None:
    left = [it.version for it in list_versions(output) if it.version not in doomed]
    return left[-1] if left else None


def _repoint(output: Place, names: Sequence[str], latest: str | None) -> None:
    for name in names:
        if name == LATEST and latest:
            stored.set_latest(output, latest)
        else:
            (output / (name if name == LATEST else f"{NAMES}/{name}")).unlink(missing_ok=True)


def _discard(output: Path, paths: Sequence[Place]) -> None:
    """Each loses its name in one step. What killed runs and deletions left goes with it."""
    for path in (it for it in paths if isinstance(it, Path)):
        path.rename(temporary_path(path.parent))
        sync(path.parent)
    for folder in (output, output / stored.EXPORTS, output / stored.REPORTS):
        for leftover in folder.glob(f"{TEMPORARY}*"):
            remove(leftover)
            if leftover.exists():
                raise CodemillError(f"cannot remove {leftover}. Check who may write there.")


def _discard_objects(
    output: BucketPath, paths: Sequence[Place], cache_dir: str | Place | None
) -> None:
    """A version is none once its manifest is gone. This machine's copies go too."""
    for path in (it for it in paths if isinstance(it, BucketPath)):
        mirror.forget(path.name)
        (path / MANIFEST).unlink()
        path.clear()
        path.unlink()
    clear_leftovers(output)
    clear_leftovers(Workspace.at(output, cache_dir).output)


def _empty(output: Place, cache: Place, dry_run: bool) -> int:
    freed = gc(output, keep=0, cache_dir=cache, dry_run=dry_run).freed_bytes
    if not dry_run and gc(output, keep=0, cache_dir=cache, dry_run=True).freed_files:
        raise CodemillError(
            f"{cache} is not empty: another run has written to it, or you may not. Try again."
        )
    return freed

"""A version that is being written, and how it becomes visible all at once."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codemill._util.files import TEMPORARY, sync, sync_tree
from codemill.errors import CodemillError
from codemill.store.bucket import BucketPath, Place, StoreError, at_once
from codemill.store.bucket.leases import leased
from codemill.store.places import entry_of, sizes_below
from codemill.store.versions import MANIFEST

#: Has an object named for each version whose files are being put in place.
_UNFINISHED = f"{TEMPORARY}unfinished"


@dataclass(frozen=True)
class Draft:
    #: What the main process has written.
    folder: Path
    #: What tasks have delivered, unless that is in `folder` too.
    delivered: BucketPath | None
    #: On an output in a bucket.
    lease: BucketPath | None

    def _files(self) -> dict[str, tuple[Place, int]]:
        holders: list[Place] = [self.delivered, self.folder] if self.delivered else [self.folder]
        found = {
            name: (it / name, size) for it in holders for name, size in sizes_below(it).items()
        }
        return dict(sorted(found.items()))

    def entries(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """For the manifest. Those that are not `known` are read."""
        files = self._files()
        for name in known:
            if name not in files or files[name][1] != known[name]["bytes"]:
                raise CodemillError(f"{name} was written for the version, but is not there whole.")
        return {name: known.get(name) or entry_of(file) for name, (file, _) in files.items()}

    def publish(self, version: Place) -> bool:
        """Return false if another run has just published it with another manifest."""
        files = self._files()
        if isinstance(version, Path):
            self._fetch(it for it, (file, _) in files.items() if isinstance(file, BucketPath))
            sync_tree(self.folder)
            self.folder.rename(version)
            sync(version.parent)
            return True
        del files[MANIFEST]
        (note := version.parent / _UNFINISHED / version.name).write_bytes(b"")
        at_once(lambda name: _put(version / name, *files[name]), files)
        sizes = sizes_below(version)
        self._check(version, all(sizes.get(name) == size for name, (_, size) in files.items()))
        is_ours = (version / MANIFEST).write_if((self.folder / MANIFEST).read_bytes(), None)
        self._check(version)
        note.unlink()
        return is_ours

    def replace(self, version: Place, names: Iterable[str]) -> None:
        """Those files of a version that exists, in that order."""
        files = self._files()
        for name in names:
            if isinstance(version, BucketPath):
                _put(version / name, *files[name])
            else:
                self._fetch([name] if isinstance(files[name][0], BucketPath) else [])
                (version / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).replace(version / name)
        if isinstance(version, Path):
            sync_tree(version)

    def _fetch(self, names: Iterable[str]) -> None:
        def fetch(name: str) -> None:
            assert self.delivered
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.delivered / name).download(self.folder / name)

        at_once(fetch, names)

    def _check(self, version: BucketPath, is_whole: bool = True) -> None:
        if not (is_whole and self.lease and self.lease.is_file()):
            raise StoreError(
                f"files of {version} may have been cleared away while this run was out of touch "
                "with the store. Finished work is cached: run the same command again."
            )


def _put(target: BucketPath, source: Place, size: int) -> None:
    if isinstance(source, Path):
        target.upload(source)
    else:
        target.copy_from(source, size)


def sweep(folder: BucketPath) -> None:
    """Delete what killed runs left in an output or a cache, unless a run is going on there."""
    if not (leftovers := [it for it in folder.children()[0] if it.startswith(TEMPORARY)]):
        return
    if not any((folder / it).is_dir() for it in leftovers):  # some stores keep empty folders
        return
    with suppress(BlockingIOError), leased(folder, wait=False):
        for note in (folder / _UNFINISHED).walk():
            if not (folder / note.name / MANIFEST).is_file():
                (folder / note.name).clear()
        for name in leftovers:
            (folder / name).clear()

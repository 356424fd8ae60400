"""A version that is being written, and how it becomes visible all at once."""

import errno
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codemill._util.files import TEMPORARY, remove, sync, sync_tree, temporary_path
from codemill._util.hashing import sha256
from codemill.errors import CodemillError
from codemill.store.bucket import BucketPath, Place, StoreError, at_once
from codemill.store.bucket.leases import leased
from codemill.store.places import entry_of, sizes_below
from codemill.store.versions import MANIFEST, is_version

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
            name: (holder / name, size)
            for holder in holders
            for name, size in sizes_below(holder).items()
        }
        return dict(sorted(found.items()))

    def entries(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """Each file's size and hash for the manifest. Files that are not `known` are read."""
        files = self._files()
        for name in known:
            if name not in files or files[name][1] != known[name]["bytes"]:
                raise CodemillError(f"{name} was written for the version, but is not there whole.")
        return {name: known.get(name) or entry_of(file) for name, (file, _) in files.items()}

    def publish(self, version: Place) -> bool:
        """Return false, and change nothing, if that version is there already."""
        if is_version(version):
            return False
        files = self._files()
        if isinstance(version, BucketPath):
            return self._commit(version, files)
        self._fetch(name for name, (file, _) in files.items() if isinstance(file, BucketPath))
        sync_tree(self.folder)
        _move(self.folder, version)
        sync(version.parent)
        return True

    def _commit(self, version: BucketPath, files: dict[str, tuple[Place, int]]) -> bool:
        """A bucket has no rename. The files go first, and then the manifest makes them a version.

        Two runs may give one id to other bytes, as with two releases of pyarrow. Those take turns.
        """
        manifest = (self.folder / MANIFEST).read_bytes()
        del files[MANIFEST]
        note = version.parent / _UNFINISHED / version.name
        with leased(note.parent / f"{version.name}.turns", sha256(manifest)[:16]):
            if is_version(version):
                return False
            note.write_bytes(b"")
            at_once(lambda name: _put(version / name, *files[name]), files)
            sizes = sizes_below(version)
            self._check(version, all(sizes.get(name) == size for name, (_, size) in files.items()))
            (version / MANIFEST).write_bytes(manifest)
            self._check(version)
            note.unlink()
        return True

    def replace(self, version: Place, names: Iterable[str]) -> None:
        """Replace the named files of a published version, in that order."""
        files = self._files()
        for name in names:
            if isinstance(version, BucketPath):
                _put(version / name, *files[name])
            else:
                self._fetch([name] if isinstance(files[name][0], BucketPath) else [])
                (version / name).parent.mkdir(parents=True, exist_ok=True)
                _move(self.folder / name, version / name)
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


def _move(source: Path, target: Path) -> None:
    """Rename, after a copy to the target's file system if that is another."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy = temporary_path(target.parent)
        try:
            sync_tree(Path(shutil.move(source, copy)))
            copy.replace(target)
        finally:
            remove(copy)


def _put(target: BucketPath, source: Place, size: int) -> None:
    if isinstance(source, Path):
        target.upload(source)
    else:
        target.copy_from(source, size)


def sweep(folder: BucketPath) -> None:
    """Clear an output or a cache of leftovers, unless a run is going on there."""
    if any(
        (folder / name).is_dir() for name in _temporaries(folder)
    ):  # some stores keep empty ones
        with suppress(BlockingIOError), leased(folder, wait=False):
            clear_leftovers(folder)


def clear_leftovers(folder: Place) -> None:
    """Delete what killed runs left. The caller is alone in the folder."""
    if isinstance(folder, Path):
        for leftover in folder.glob(f"{TEMPORARY}*"):
            remove(leftover)
        return
    for note in (folder / _UNFINISHED).children()[1]:
        if not is_version(folder / note.name):
            (folder / note.name).clear()
    for name in _temporaries(folder):
        (folder / name).clear()


def _temporaries(folder: BucketPath) -> list[str]:
    return [name for name in folder.children()[0] if name.startswith(TEMPORARY)]

"""The folders of one run: locked while it lasts, and cleared of what killed runs left."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from codemill._util.files import LOCK, locked, remove, temporary_path
from codemill.errors import UsageError
from codemill.store.bucket import BucketPath, Place, StoreError, place
from codemill.store.bucket.leases import leased
from codemill.store.cache import Cache
from codemill.store.draft import Draft, clear_leftovers, sweep
from codemill.store.exchange import (
    BucketOutbox,
    BucketShelf,
    FolderOutbox,
    FolderShelf,
    Outbox,
    Shelf,
)
from codemill.store.places import stand_in
from codemill.store.private import note_place, outermost, private_folder, private_folders

#: The role of a cache among the places that an output's lock file lists.
CACHE = "cache"
#: The entries go last, since they are what shows that a move is still to be done.
_INNER_FOLDERS = ("fetched-by-codemill", "runs", "entries")


@dataclass(frozen=True)
class Workspace:
    #: Where the versions go.
    destination: Place
    cache: Cache
    #: In the cache's folder, so that a killed run leaves no text in the output.
    temporary: Path
    #: While it is claimed: the lease on each folder in a bucket.
    leases: dict[Place, BucketPath] = field(default_factory=dict)

    @classmethod
    def at(cls, output: str | Place, cache_dir: str | Place | None = None) -> "Workspace":
        """By default the cache is in the output's private folder, and never in a bucket."""
        destination = place(output).resolve()
        given = place(cache_dir).resolve() if cache_dir else None
        cache = (
            Cache(given) if isinstance(given, Path) else Cache(private_folder(destination), given)
        )
        return cls(destination, cache, temporary_path(cache.work / stand_in(destination)))

    @property
    def output(self) -> Path:
        """The destination, or for a bucket a folder on this machine that stands for it."""
        return self.destination if isinstance(self.destination, Path) else self.temporary.parent

    @property
    def scratch(self) -> Path:
        return self.temporary / "scratch"

    @property
    def staging(self) -> Path:
        return self.temporary / "version"

    @property
    def own_folders(self) -> list[Place]:
        """The output, and then the folders of the cache."""
        folders = [self.destination, self.cache.root, self.cache.bucket]
        return [*filter(None, folders)]

    @property
    def buckets(self) -> list[BucketPath]:
        """The output and the cache's entries, in that order, if they lie in a bucket."""
        return [
            folder
            for folder in (self.destination, self.cache.entries)
            if isinstance(folder, BucketPath)
        ]

    @property
    def _shelved(self) -> BucketPath | None:
        """A dry run holds no lease, and so writes to no bucket."""
        entries = self.cache.entries
        if isinstance(entries, BucketPath) and entries in self.leases:
            return entries / self.temporary.name / "shelf"
        return None

    @property
    def _delivered(self) -> BucketPath | None:
        return next((bucket / self.temporary.name / "version" for bucket in self.buckets), None)

    @property
    def shelf(self) -> Shelf:
        return BucketShelf(self._shelved) if self._shelved else FolderShelf(self.scratch)

    @property
    def outbox(self) -> Outbox:
        if self._delivered:
            return BucketOutbox(self._delivered, self.scratch)
        return FolderOutbox(self.staging, self.scratch)

    @property
    def draft(self) -> Draft:
        return Draft(self.staging, self._delivered, self.leases.get(self.destination))

    @property
    def shared(self) -> list[Place]:
        """What every worker has to see. A lease shows that it reaches the same store."""
        folders = [] if self.cache.bucket else [self.temporary, self.cache.entries]
        return [*folders, *self.leases.values()]

    def check(self) -> None:
        output = outermost(self.destination)
        for folder in self.own_folders[1:]:
            if f"{folder}/".startswith(f"{output}/"):
                raise UsageError(
                    f"the cache {folder} would lie in the output, and it holds text from before "
                    "redaction. Give a --cache-dir outside it."
                )
        for bucket in self.buckets:
            bucket.check()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only run that writes to `output`. Runs may share a cache or a bucket; `gc` not."""
        try:
            if isinstance(self.destination, Path):
                self.destination.mkdir(parents=True, exist_ok=True)
            self.cache.create()
            self.temporary.parent.mkdir(exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(
                f"cannot make the folder {error.filename} ({error.strerror}). Choose another."
            ) from None
        with ExitStack() as stack:
            # The output before the cache, as a deletion takes them, so that neither waits for ever.
            self._lease(self.destination, stack)
            for folder in dict.fromkeys([self.output, self.temporary.parent]):
                stack.enter_context(locked(folder))
                clear_leftovers(folder)
            move_inner_cache(self.destination)
            stack.enter_context(locked(self.cache.root / "entries", shared=True))
            self._lease(self.cache.entries, stack)
            for cache in self.own_folders[1:]:  # where `gc` and `delete` are to look
                if self.output == self.destination or cache != private_folder(self.destination):
                    note_place(self.destination / LOCK, cache, CACHE, self.destination)
            stack.callback(remove, self.temporary)
            self.temporary.mkdir(mode=0o700)
            yield

    def _lease(self, folder: Place, stack: ExitStack) -> None:
        if isinstance(folder, BucketPath):
            sweep(folder)
            self.leases[folder] = stack.enter_context(leased(folder, "runs"))
            if not (lock := folder / LOCK).is_file():  # it marks an output or a cache, as on a disk
                lock.write_if(b"", None)
            stack.callback(_try_to_clear, folder / self.temporary.name)

    def reset(self) -> None:
        """Give an attempt at the run empty folders."""
        self.cache.create()
        self.clear_scratch()
        _empty(self.staging)
        if self._delivered:
            self._delivered.clear()

    def clear_scratch(self) -> None:
        _empty(self.scratch)
        if self._shelved:
            self._shelved.clear()


def inner_caches(output: Place) -> list[Path]:
    """The `.cache` folders that stored outputs may have. They hold unredacted text."""
    holders = {output, outermost(output), *private_folders(output)}
    caches = (folder / ".cache" for folder in holders if isinstance(folder, Path))
    return [cache for cache in caches if (cache / "entries" / LOCK).exists()]


def move_inner_cache(output: Place) -> None:
    """Move the `inner_caches` to the private folder. Whatever else is in `.cache` stays."""
    for old in inner_caches(output):
        (new := Cache(private_folder(output))).create()
        with locked(old / "entries"):
            for name in filter(lambda name: (old / name).is_dir(), _INNER_FOLDERS):
                shutil.copytree(
                    old / name,
                    new.root / name,
                    ignore=shutil.ignore_patterns(LOCK),
                    copy_function=shutil.move,
                    dirs_exist_ok=True,
                )
                remove(old / name)
        with suppress(OSError):
            old.rmdir()


def _empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir(exist_ok=True)


def _try_to_clear(folder: BucketPath) -> None:
    with suppress(StoreError):  # a later run will
        folder.clear()

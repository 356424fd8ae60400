"""The folders of one run: locked while it lasts, and cleared of what killed runs left."""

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
from codemill.store.places import home, stand_in


@dataclass(frozen=True)
class Workspace:
    #: Where the versions go.
    destination: Place
    #: The same, or for a bucket a folder on this machine in which to prepare them.
    output: Path
    cache: Cache
    #: Inside `output`, so that publishing to a folder is a rename.
    temporary: Path
    #: While it is claimed: the lease on each folder in a bucket.
    leases: dict[Place, BucketPath] = field(default_factory=dict)

    @classmethod
    def at(cls, output: str | Place, cache_dir: str | Place | None = None) -> "Workspace":
        """Unless told to, it puts no cache in a bucket: that holds text from before redaction."""
        destination, given = place(output), place(cache_dir) if cache_dir else None
        if isinstance(destination, Path):
            local = destination = destination.resolve()
        elif isinstance(given, Path):
            local = given.resolve() / "runs" / stand_in(destination)
        else:
            local = home() / "builds" / stand_in(destination)
        cache = (
            Cache(given.resolve()) if isinstance(given, Path) else Cache(local / ".cache", given)
        )
        return cls(destination, local, cache, temporary_path(local))

    @property
    def scratch(self) -> Path:
        return self.temporary / "scratch"

    @property
    def staging(self) -> Path:
        return self.temporary / "version"

    @property
    def own_folders(self) -> list[Place]:
        """All that it writes to."""
        folders = [self.destination, self.output, self.cache.root, self.cache.bucket]
        return [*dict.fromkeys(filter(None, folders))]

    @property
    def buckets(self) -> list[BucketPath]:
        """Those of the output and the cache's entries that are in one, in that order."""
        return [it for it in (self.destination, self.cache.entries) if isinstance(it, BucketPath)]

    @property
    def _shelved(self) -> BucketPath | None:
        """A dry run holds no lease, and so writes to no bucket."""
        entries = self.cache.entries
        if isinstance(entries, BucketPath) and entries in self.leases:
            return entries / self.temporary.name / "shelf"
        return None

    @property
    def _delivered(self) -> BucketPath | None:
        return next((it / self.temporary.name / "version" for it in self.buckets), None)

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
        for folder in self.buckets:
            folder.check()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only run that writes to `output`. Runs may share a cache or a bucket; `gc` not."""
        try:
            if self.output != self.destination:
                self.cache.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.output.mkdir(parents=True, exist_ok=True)
            self.cache.create()
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(
                f"cannot make the folder {error.filename} ({error.strerror}). Choose another."
            ) from None
        with ExitStack() as stack:
            # The output before the cache, as a deletion takes them, so that neither waits for ever.
            self._lease(self.destination, stack)
            stack.enter_context(locked(self.output))
            stack.enter_context(locked(self.cache.root / "entries", shared=True))
            self._lease(self.cache.entries, stack)
            clear_leftovers(self.output)
            stack.callback(remove, self.temporary)
            self.temporary.mkdir(mode=0o700)
            yield

    def _lease(self, folder: Place, stack: ExitStack) -> None:
        if isinstance(folder, BucketPath):
            sweep(folder)
            self.leases[folder] = stack.enter_context(leased(folder, "runs"))
            (folder / LOCK).write_bytes(b"")  # it marks an output or a cache, as on a disk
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


def _empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir(exist_ok=True)


def _try_to_clear(folder: BucketPath) -> None:
    with suppress(StoreError):  # a later run will
        folder.clear()

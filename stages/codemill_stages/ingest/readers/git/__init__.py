"""Git repositories, local and remote, read from the object store."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codemill import (
    BrokenSourceError,
    Drop,
    File,
    FileReader,
    Reading,
    Repository,
    UsageError,
    reasons,
)
from codemill.errors import StoreError
from codemill.toolkit import is_url, origin_of, store_of
from codemill_stages.ingest.readers.disk import SYMLINK, within_limits
from codemill_stages.ingest.readers.git.command import output, start
from codemill_stages.ingest.readers.git.fetching import fetch
from codemill_stages.ingest.readers.git.objects import missing, not_cloned, objects, sizes_of
from codemill_stages.ingest.readers.git.revisions import default_revision, last_before, resolve

#: A listing may have this many bytes, which is some 300,000 files, and so many times the bytes that
#: list its distinct objects.
_FREE_LISTING, _MAX_REPEATS = 32_000_000, 20
_NOT_CLONED = Drop(
    reasons.BROKEN,
    "a partial clone lacks it. `worktree: true` or --worktree reads the files that are checked "
    "out, and the repository's URL as the source reads them all",
)


def not_a_repository(path: str) -> UsageError:
    return UsageError(f"{path} is not a git repository. Give it as a `path`, without `rev`.")


class Blob(NamedTuple):
    """The handle of a file in a repository's store."""

    store: str
    id: bytes
    #: One that has it.
    commit: str = ""


class Git(FileReader):
    def repositories(self, reading: Reading) -> Iterator[Repository]:
        source = reading.source
        name, location = source.name or "", source.git or source.location
        if is_url(location):
            yield from versions(*fetch(location, source.rev or "HEAD", reading), name, reading)
        elif store := store_of(location):
            rev = source.commits.get(name) or source.rev or default_revision(store, name)
            yield from versions(store, rev or "HEAD", name, reading)
        else:
            raise not_a_repository(location)

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        store, _, commit = files[0].handle
        blobs = [file.handle.id for file in files]
        with start(at_hand(store, commit, reading), "cat-file", "--batch") as process:
            for blob, data in zip(blobs, objects(process, blobs), strict=True):
                yield missing(blob) if data is None else data


def at_hand(store: str, commit: str, reading: Reading) -> str:
    """The store, which a node that shares no folder has to fetch for itself."""
    if not is_url(url := reading.source.git or "") or os.path.isdir(store):
        return store
    try:
        return fetch(url, commit, reading)[0]
    except BrokenSourceError as error:  # it has been listed, so the fault is this node's
        raise StoreError(f"{url}: {error}") from None


def versions(store: str, rev: str, name: str, reading: Reading) -> list[Repository]:
    """The files at `rev`. With a cutoff: those as they were then, and then those added since."""
    head = committed(store, rev, name)
    if not reading.cutoff:
        return [head]
    if not (last := last_before(store, str(head.commit), reading.cutoff)):
        return [head._replace(is_later=True)]
    then = head if last == head.commit else committed(store, last, name)
    # A node that has to fetch the store asks for the head, which has this commit behind it.
    files = [
        file._replace(handle=file.handle and file.handle._replace(commit=head.commit))
        for file in then.files
    ]
    return [
        then._replace(files=files, is_later=False, store=None),
        head._replace(is_later=True, listed={file.path for file in files}),
    ]


def committed(store: str, rev: str, name: str) -> Repository:
    if not (commit := resolve(store, rev) or resolve(store, f"origin/{rev}")):
        raise BrokenSourceError(f"there is no branch, tag or commit {rev!r}")
    absent = not_cloned(store, "--no-walk", commit)
    try:
        lines = _listing(store, commit).split(b"\0")[:-1]
    except BrokenSourceError:
        if absent:  # even its folders are
            raise BrokenSourceError(f"{rev}: {_NOT_CLONED.detail}") from None
        raise
    entries = [(*facts.split(), path) for facts, path in (line.split(b"\t", 1) for line in lines)]
    sizes = sizes_of(store, {blob for _, kind, blob, _ in entries if kind == b"blob"} - absent)
    files = []
    for mode, _, blob, path in (entry for entry in entries if entry[1] != b"tree"):
        drop = {b"120000": SYMLINK, b"160000": Drop("submodule", blob.decode())}.get(mode)
        if not drop and blob not in sizes:
            drop = _NOT_CLONED if blob in absent else missing(blob)
        handle = Blob(store, blob, commit)
        file = File(os.fsdecode(path), sizes.get(blob, 0), handle, blob.decode(), drop)
        files.append(within_limits(file))
    return Repository(name, files, commit, origin_of(store), store=store)


def _listing(store: str, commit: str) -> bytes:
    """A commit's files and folders. Trees that repeat each other can make billions of them."""
    command = ("ls-tree", "-r", "-t", "-z", "--full-tree", commit)  # -t shows empty ones too
    if len(listing := output(store, *command, limit=_FREE_LISTING)) <= _FREE_LISTING:
        return listing
    distinct = output(store, "rev-list", "--objects", "--no-walk", "--missing=allow-any", commit)
    limit = _FREE_LISTING + _MAX_REPEATS * len(distinct)
    if len(listing := output(store, *command, limit=limit)) <= limit:
        return listing
    raise BrokenSourceError(
        f"its tree repeats the same folders so often that it lists over {listing.count(0):,} paths"
    )

"""Folders. They honour `.gitignore`, and the checkouts in those on a disk are read through git."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from codemill import (
    BrokenSourceError,
    CodemillError,
    Drop,
    File,
    FileReader,
    Reading,
    Repository,
    reasons,
)
from codemill.source import StorePath
from codemill.toolkit import first_few, origin_of, printable, store_of
from codemill_stages.ingest.readers import git
from codemill_stages.ingest.readers.disk import SPECIAL, SYMLINK, read_files
from codemill_stages.ingest.readers.folders import objects, worktree
from codemill_stages.ingest.readers.git.revisions import default_revision, has_commits

log = logging.getLogger(__name__)

_FEW = 3  # repositories inside a folder, which its own worker lists as well


class SingleFile(FileReader):
    """A handle is a path on a disk, or else a `StorePath`."""

    def repositories(self, reading: Reading) -> Iterator[Repository]:
        if (original := reading.source.original).on_disk:
            path = Path(original.location)
            drop = SYMLINK if path.is_symlink() else None if path.is_file() else SPECIAL
            file = File(path.name, path.lstat().st_size, str(path), drop=drop)
        else:
            file = objects.listed(original.name, original)
        yield Repository(reading.source.name or "", [file])

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        if isinstance(first := files[0].handle, StorePath):
            return iter(first.map(StorePath.read, [file.handle for file in files]))
        return read_files([file.handle for file in files], reading.max_file_size)


class Folder(SingleFile):
    def repositories(self, reading: Reading) -> Iterator[Repository]:
        """The folder itself, then each repository inside it."""
        source = reading.source
        top = (
            os.path.realpath(source.location) if source.original.on_disk else objects.top_of(source)
        )
        return self.repositories_at((source.name or "", top), reading)

    def repositories_at(self, handle: tuple[str, Any], reading: Reading) -> Iterator[Repository]:
        """A handle has the repository's name, and its path on a disk or its `StorePath`."""
        pending, on_disk = [handle], isinstance(handle[1], str)
        while pending:
            repo, root = pending.pop()
            try:
                found, inner = (_on_disk if on_disk else objects.repository)(repo, root, reading)
            except BrokenSourceError as error:
                if not reading.skip_broken:
                    raise BrokenSourceError(f"in {repo}: {error}") from None
                drop = Drop(reasons.BROKEN, str(error).replace(str(root), "it"))
                store = store_of(root) if on_disk else None
                url = store and origin_of(store)  # it may be opted out
                found, inner = [Repository(repo, [File(".", drop=drop)], url=url)], {}
            handles = [(f"{repo}/{path}", inner[path]) for path in sorted(inner)]
            if on_disk and len(handles) > _FEW and not pending:
                yield found[0]._replace(inner=handles)
            else:
                yield from found
                pending += reversed(handles)

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        reader = git.Git() if isinstance(files[0].handle, git.Blob) else SingleFile()
        return reader.read(files, reading)


def _on_disk(repo: str, root: str, reading: Reading) -> tuple[list[Repository], Mapping[str, str]]:
    """With the folders in it that are repositories of their own."""
    source, store = reading.source, store_of(root)
    rev = source.commits.get(repo) or source.rev
    if store == root:  # it is bare
        rev = rev or default_revision(root, repo)
        return git.versions(root, rev, repo, reading) if rev else [Repository(repo, [])], {}
    if store and not source.worktree and (rev or has_commits(store)):
        versions = git.versions(store, rev or "HEAD", repo, reading)
        if not rev:
            _mention_uncommitted(root, store, versions[-1], reading)
        return versions, {}
    if source.rev and not store and repo == source.name:
        raise git.not_a_repository(root)
    files, inner = worktree.files_in(root, reading)
    return [Repository(repo, files, url=store and origin_of(store))], {
        path: f"{root}/{path}" for path in inner
    }


def _mention_uncommitted(root: str, store: str, head: Repository, reading: Reading) -> None:
    """In the log, since what a stage records goes into the version, which must stay the same."""
    with suppress(CodemillError):  # a damaged index or an edit just now does the commit no harm
        if paths := list(worktree.uncommitted(root, store, head, reading)):
            log.warning(
                "ingest: %s is read as committed, without its uncommitted changes to %s. "
                "`worktree: true` or --worktree reads them.",
                printable(head.name),
                printable(first_few(paths, 1)),
            )

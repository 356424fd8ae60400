"""Folders on disk. They honour `.gitignore`, and the checkouts in them are read through git."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository
from codemill.toolkit import LOCK, with_lf
from codemill_stages.ingest.globs import Verdict, git_patterns
from codemill_stages.ingest.readers import git
from codemill_stages.ingest.readers.disk import SPECIAL, SYMLINK, changed, pass_over_output

#: The `.gitignore` files that apply, each with the path of its folder.
Ignores = tuple[tuple[str, Verdict], ...]


class SingleFile(FileReader):
    """A handle is a path."""

    def repositories(self, reading: Reading) -> Iterator[Repository]:
        path = Path(reading.source.location)
        drop = SYMLINK if path.is_symlink() else None if path.is_file() else SPECIAL
        file = File(path.name, path.lstat().st_size, str(path), drop=drop)
        yield Repository(reading.source.name or "", [file])

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        return (_read(file.handle, reading.max_file_size) for file in files)


class Folder(SingleFile):
    def repositories(self, reading: Reading) -> Iterator[Repository]:
        """The folder itself, then each repository inside it."""
        source = reading.source
        pending = [(source.name or "", os.path.realpath(source.location))]
        while pending:
            repo, root = pending.pop()
            store = git.store_of(root)
            rev = source.commits.get(repo) or source.rev
            on_disk = source.worktree and store != root
            try:
                if store and not on_disk and (rev or git.has_commits(store)):
                    yield git.committed(store, rev, repo)
                    continue
            except BrokenSourceError as error:
                if not reading.skip_broken:
                    raise BrokenSourceError(f"in {repo}: {error}") from None
                drop = Drop("broken", str(error).replace(root, "it"))
                yield Repository(repo, [File(".", drop=drop)])
                continue
            if rev and not store and repo == source.name and source.rev:
                raise git.not_a_repository(root)
            files, inner = _walk(root, reading)
            yield Repository(repo, files)
            pending += [(f"{repo}/{it}", f"{root}/{it}") for it in sorted(inner, reverse=True)]

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        reader = git.Git() if isinstance(files[0].handle, git.Blob) else SingleFile()
        return reader.read(files, reading)


def _walk(root: str, reading: Reading) -> tuple[list[File], list[str]]:
    """Every file under `root`, and the folders that are repositories of their own."""
    files, repositories, skipped = [], [], set(map(str, reading.own_folders))
    pending: list[tuple[str, Ignores, Drop | None]] = [("", (), None)]
    while pending:
        folder, ignores, ignored = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(f"{root}/{folder}")}
        except FileNotFoundError:
            raise changed(root) from None
        except OSError as error:
            files.append(File(folder or ".", drop=Drop("unreadable", error.strerror or "")))
            continue
        might_be_git = ".git" in entries or "HEAD" in entries
        if folder and not ignored and might_be_git and git.store_of(f"{root}/{folder}"):
            repositories.append(folder[:-1])
            continue
        if folder and LOCK in entries:
            pass_over_output(Path(root, folder))
            continue
        file = entries.get(".gitignore")
        small = file and _listed("", file).size <= reading.max_file_size
        if file and small and isinstance(data := _read(file.path, reading.max_file_size), bytes):
            lines = with_lf(data.decode("utf-8-sig", "surrogateescape")).split("\n")
            ignores = ((folder, git_patterns(lines)), *ignores)
        for name, entry in entries.items():
            path = folder + name
            if name == ".git":
                continue
            if entry.is_dir(follow_symlinks=False):
                if entry.path not in skipped:
                    pending.append((path + "/", ignores, ignored or _ignored(path + "/", ignores)))
            elif drop := ignored or (ignores and _ignored(path, ignores)):
                files.append(File(path, drop=drop))
            elif entry.is_file(follow_symlinks=False):
                files.append(_listed(path, entry))
            else:
                files.append(File(path, drop=SYMLINK if entry.is_symlink() else SPECIAL))
    return files, repositories


def _listed(path: str, entry: os.DirEntry[str]) -> File:
    try:
        return File(path, entry.stat(follow_symlinks=False).st_size, entry.path)
    except FileNotFoundError:
        raise changed(entry.path) from None
    except OSError as error:
        return File(path, drop=Drop("unreadable", error.strerror or ""))


def _ignored(path: str, ignores: Ignores) -> Drop | None:
    """The nearest `.gitignore` that has an opinion decides."""
    for folder, patterns in ignores:
        if (verdict := patterns(path[len(folder) :])) is not None:
            return Drop("ignored", f"by {folder}.gitignore") if verdict else None
    return None


def _read(path: str, limit: int) -> bytes | Drop:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            before = os.fstat(file)
            if before.st_size > limit:  # it was not when it was listed
                raise changed(path)
            data = os.read(file, before.st_size + 1)
            while len(data) < before.st_size and (more := os.read(file, before.st_size)):
                data += more
            if (len(data), os.fstat(file).st_ctime_ns) != (before.st_size, before.st_ctime_ns):
                raise changed(path)
            return data
        finally:
            os.close(file)
    except FileNotFoundError:
        raise changed(path) from None
    except OSError as error:
        return Drop("unreadable", error.strerror or "")

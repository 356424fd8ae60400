"""Folders on disk. They honour `.gitignore`, and the checkouts in them are read through git."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

from codemill import Drop
from codemill.toolkit import LOCK, with_lf
from codemill_stages.ingest.globs import Verdict, git_patterns
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import git
from codemill_stages.ingest.sources import BrokenSourceError, Source, changed, pass_over_output
from codemill_stages.ingest.trees import SPECIAL, SYMLINK, Member, Tree, broken_tree

#: The `.gitignore` files that apply, each with the path of its folder.
Ignores = tuple[tuple[str, Verdict], ...]


def file_tree(source: Source, options: IngestOptions) -> Iterator[Tree]:
    path = Path(source.location)
    read = partial(_read, str(path), options) if path.is_file() else SPECIAL
    yield Tree(source.name or "", None, [Member(path.name, SYMLINK if path.is_symlink() else read)])


def folder_trees(source: Source, options: IngestOptions, own: Sequence[Path]) -> Iterator[Tree]:
    """The folder itself, then each repository inside it."""
    skipped = set(map(str, own))
    pending = [(source.name or "", os.path.realpath(source.location))]
    while pending:
        repo, root = pending.pop()
        store = git.store_of(root)
        rev = source.commits.get(repo) or source.rev
        on_disk = source.worktree and store != root
        try:
            if store and not on_disk and (rev or git.has_commits(store)):
                yield from git.trees(store, rev, repo, options)
                continue
        except BrokenSourceError as error:
            if options.on_error == "fail":
                raise BrokenSourceError(f"in {repo}: {error}") from None
            yield broken_tree(repo, str(error).replace(root, "it"))
            continue
        if rev and not store and repo == source.name and source.rev:
            raise git.not_a_repository(root)
        members, inner = _walk(root, skipped, options)
        yield Tree(repo, None, members)
        pending += [(f"{repo}/{path}", f"{root}/{path}") for path in sorted(inner, reverse=True)]


def _walk(root: str, skipped: set[str], options: IngestOptions) -> tuple[list[Member], list[str]]:
    """Every file under `root`, and the folders that are repositories of their own."""
    members, repositories = [], []
    pending: list[tuple[str, Ignores, Drop | None]] = [("", (), None)]
    while pending:
        folder, ignores, ignored = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(f"{root}/{folder}")}
        except FileNotFoundError:
            raise changed(root) from None
        except OSError as error:
            members.append(Member(folder or ".", Drop("unreadable", error.strerror or "")))
            continue
        might_be_git = ".git" in entries or "HEAD" in entries
        if folder and not ignored and might_be_git and git.store_of(f"{root}/{folder}"):
            repositories.append(folder[:-1])
            continue
        if folder and LOCK in entries:
            pass_over_output(Path(root, folder))
            continue
        file = entries.get(".gitignore")
        if file and isinstance(data := _read(file.path, options), bytes):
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
                members.append(Member(path, drop))
            elif entry.is_file(follow_symlinks=False):
                members.append(Member(path, partial(_read, entry.path, options)))
            else:
                members.append(Member(path, SYMLINK if entry.is_symlink() else SPECIAL))
    return sorted(members, key=attrgetter("path")), repositories


def _ignored(path: str, ignores: Ignores) -> Drop | None:
    """The nearest `.gitignore` that has an opinion decides."""
    for folder, patterns in ignores:
        if (verdict := patterns(path[len(folder) :])) is not None:
            return Drop("ignored", f"by {folder}.gitignore") if verdict else None
    return None


def _read(path: str, options: IngestOptions) -> bytes | Drop:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            before = os.fstat(file)
            if drop := options.too_large(before.st_size):
                return drop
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

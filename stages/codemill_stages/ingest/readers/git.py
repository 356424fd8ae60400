"""Git repositories, read from the object store.

Only plumbing runs, and none of it consults hooks, filters or a work tree, so nothing that a
repository brings along is ever executed.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository, UsageError
from codemill.toolkit import (
    digest,
    file_sha256,
    files_at,
    is_url,
    remove,
    temporary_path,
    without_credentials,
)
from codemill_stages.ingest.readers.disk import SYMLINK

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_CHECKSUM = "codemill-checksum"
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE")
_SETTINGS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",  # give up on a server that is silent for a minute
    "GIT_HTTP_LOW_SPEED_TIME": "60",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}


def _start(store: str | Path, *arguments: str, network: bool = False) -> subprocess.Popen[bytes]:
    protocols = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh" if network else "none"}
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        return subprocess.Popen(
            ["git", f"--git-dir={store}", "-c", f"core.hooksPath={os.devnull}", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment | _SETTINGS | protocols,
            start_new_session=True,  # with no terminal, ssh cannot ask for anything either
        )
    except FileNotFoundError:
        raise UsageError("reading a git repository needs git. Install it.") from None


def _git(store: str | Path, *arguments: str, network: bool = False) -> bytes:
    with _start(store, *arguments, network=network) as process:
        try:
            output, errors = process.communicate()
        finally:
            process.kill()
    if process.returncode:
        lines = without_credentials(errors.decode(errors="replace")).strip().splitlines()
        raise BrokenSourceError(" ".join(lines[:2]).removeprefix("fatal: "))
    return output


def not_a_repository(path: str) -> UsageError:
    return UsageError(f"{path} is not a git repository. Give it as a `path`, without `rev`.")


def store_of(folder: str) -> str | None:
    """The git folder of a checkout or of a bare repository."""
    dot_git = os.path.join(folder, ".git")
    if os.path.isfile(dot_git):  # a linked work tree or a submodule
        target = Path(dot_git).read_text(errors="replace").removeprefix("gitdir:").strip()
        dot_git = os.path.join(folder, target)
    if os.path.isfile(f"{dot_git}/HEAD"):
        return dot_git
    bare = os.path.isfile(f"{folder}/HEAD") and all(
        os.path.isdir(f"{folder}/{it}") for it in ("objects", "refs")
    )
    return folder if bare else None


def _resolve(store: str | Path, rev: str) -> str | None:
    try:
        found = _git(
            store, "rev-parse", "--verify", "--quiet", "--end-of-options", rev + "^{commit}"
        )
    except BrokenSourceError as error:
        if str(error):  # silence means that there is no such revision
            raise
        return None
    return found.decode().strip()


def has_commits(store: str) -> bool:
    return _resolve(store, "HEAD") is not None


class Blob(NamedTuple):
    """The handle of a file in a repository's store."""

    store: str
    id: bytes


class Git(FileReader):
    def repositories(self, reading: Reading) -> Iterator[Repository]:
        source = reading.source
        name, location = source.name or "", source.git or source.location
        if is_url(location):
            yield committed(*_fetch(location, source.rev or "HEAD", reading.downloads), name)
        elif store := store_of(location):
            yield committed(store, source.commits.get(name) or source.rev, name)
        else:
            raise not_a_repository(location)

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        with _start(files[0].handle.store, "cat-file", "--batch") as process:
            yield from (_blob(process, file.handle.id) for file in files)


def committed(store: str, rev: str | None, name: str) -> Repository:
    if not (commit := _resolve(store, rev or "HEAD") or _resolve(store, f"origin/{rev}")):
        raise BrokenSourceError(f"there is no branch, tag or commit {rev or 'HEAD'!r}")
    files = []
    for line in _git(store, "ls-tree", "-r", "-z", "--long", "--full-tree", commit).split(b"\0")[
        :-1
    ]:
        facts, _, path = line.partition(b"\t")
        mode, _, blob, size = facts.split()
        drop = {b"120000": SYMLINK, b"160000": Drop("submodule", blob.decode())}.get(mode)
        known, drop = (int(size), drop) if size.isdigit() else (0, drop or _missing(blob))
        files.append(File(os.fsdecode(path), known, Blob(store, blob), blob.decode(), drop))
    return Repository(name, files, commit)


def _blob(process: subprocess.Popen[bytes], blob: bytes) -> bytes | Drop:
    requests: IO[bytes] = process.stdin  # type: ignore[assignment]
    replies: IO[bytes] = process.stdout  # type: ignore[assignment]
    with suppress(BrokenPipeError):
        requests.write(blob + b"\n")
        requests.flush()
        header = replies.readline().split()
        if len(header) == 3 and len(data := replies.read(int(header[2]) + 1)) > int(header[2]):
            return data[:-1]
    return _missing(blob)


def _missing(blob: bytes) -> Drop:
    return Drop("broken", f"object {blob.decode()} is missing or damaged; it needs a full clone")


def _fetch(url: str, rev: str, downloads: Path) -> tuple[str, str]:
    """A store that holds `rev`, and its commit. A store never changes once it has its name."""

    def home(commit: str) -> Path:
        return downloads / digest(without_credentials(url), commit)

    if _COMMIT.fullmatch(rev) and _is_whole(home(rev)):
        return str(home(rev)), rev
    downloads.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = temporary_path(downloads)
    try:
        _git(store, "init", "--bare", "--quiet", "--template=")
        commit = _remote_commit(store, url, rev)
        if not _is_whole(home(commit)):
            fetch = partial(_git, store, "fetch", "--quiet", "--no-tags", network=True)
            try:
                fetch("--depth=1", "--", url, commit)
            except BrokenSourceError:  # a short commit id, or a server that only serves branches
                fetch("--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            (store / "FETCH_HEAD").unlink(missing_ok=True)  # it names the URL
            (store / _CHECKSUM).write_text(_checksum(store))
            with suppress(OSError):  # another run that shares the cache was faster
                store.rename(home(commit))
        return str(home(commit)), commit
    except BrokenSourceError as error:
        raise BrokenSourceError(f"cannot fetch it: {error}") from None
    finally:
        remove(store)


def _checksum(store: Path) -> str:
    return digest(
        [(name, file_sha256(it)) for name, it in files_at(str(store)) if name != _CHECKSUM]
    )


def _is_whole(store: Path) -> bool:
    """One that is damaged is removed, to be fetched again."""
    if not store.is_dir():
        return False
    with suppress(OSError):
        if (store / _CHECKSUM).read_bytes() == _checksum(store).encode():
            return True
    remove(store)
    return False


def _remote_commit(store: Path, url: str, rev: str) -> str:
    listing = _git(store, "ls-remote", "--", url, rev, rev + "^{}", network=True).decode()
    refs = {name: commit for commit, name in map(str.split, listing.splitlines())}
    tag = f"refs/tags/{rev}"
    for name in (rev + "^{}", rev, tag + "^{}", tag, f"refs/heads/{rev}"):  # ^{} is a tag's commit
        if name in refs:
            return refs[name]
    if _COMMIT.fullmatch(rev):
        return rev
    raise BrokenSourceError(f"it has no branch or tag {rev!r}")

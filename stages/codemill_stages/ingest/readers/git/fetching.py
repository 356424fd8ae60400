"""Fetches a remote repository into the cache."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from codemill import BrokenSourceError, Reading
from codemill.documents import COMMIT_ID
from codemill.errors import StoreError
from codemill.toolkit import (
    digest,
    file_sha256,
    files_at,
    remove,
    requestable,
    temporary_path,
    without_credentials,
)
from codemill_stages.ingest.readers.git.command import ask_server, hash_of, output
from codemill_stages.ingest.readers.git.revisions import only_branch, resolve

_COMMIT = re.compile(COMMIT_ID)
_CHECKSUM = "codemill-checksum"


def fetch(url: str, rev: str, reading: Reading) -> tuple[str, str]:
    """A store that holds `rev`, and its commit. A store never changes once it has its name."""
    downloads, is_deep = reading.downloads, bool(reading.source.history or reading.cutoff)
    family = digest(without_credentials(url), is_deep)[:32]

    def home(commit: str) -> Path:
        return downloads / (family + digest(commit)[:32])

    if _COMMIT.fullmatch(rev) and _is_whole(home(rev)):
        return str(home(rev)), rev
    downloads.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = temporary_path(downloads)
    try:
        refs = _remote_refs(store, url, rev)
        commit = _remote_commit(refs, url, rev)
        if not _is_whole(home(commit)):
            hashed_by = hash_of(next(iter(refs.values()), commit))
            output(
                store, "init", "--bare", "--quiet", "--template=", f"--object-format={hashed_by}"
            )
            if is_deep:
                _start_from(sorted(downloads.glob(f"{family}*"), key=os.path.getmtime), store)
            _download(store, requestable(url), commit, is_deep)
            (store / "FETCH_HEAD").unlink(missing_ok=True)  # it names the URL
            (store / _CHECKSUM).write_text(_checksum(store))
            with suppress(OSError):  # another run that shares the cache was faster
                store.rename(home(commit))
        return str(home(commit)), commit
    except BrokenSourceError as error:
        raise BrokenSourceError(f"cannot fetch it: {error}") from None
    except StoreError as error:
        raise StoreError(
            f"{without_credentials(url)}: cannot fetch it: {str(error).rstrip('.')}. Check the "
            "network and the credentials, and run again."
        ) from None
    finally:
        remove(store)


def _start_from(earlier: list[Path], store: Path) -> None:
    """Take over what the last fetch from the same URL brought, so that only new commits come."""
    if last := next(filter(_is_whole, reversed(earlier)), None):
        for folder in ("objects", "refs/fetched"):
            with suppress(FileNotFoundError):
                shutil.copytree(last / folder, store / folder, dirs_exist_ok=True)


def _download(store: Path, url: str, commit: str, is_deep: bool) -> None:
    """Fetch one commit, or all branches for a short id or a server that only serves those."""
    fetch = ("fetch", "--quiet", "--no-tags")
    wanted = (
        ("--", url, f"+{commit}:refs/fetched/last") if is_deep else ("--depth=1", "--", url, commit)
    )
    try:
        ask_server(store, *fetch, *wanted)
    except (BrokenSourceError, StoreError):
        try:
            ask_server(
                store, *fetch, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
            )
        except BrokenSourceError as error:  # the server has just listed them
            raise StoreError(str(error)) from None
        if not resolve(store, commit):
            raise


def _checksum(store: Path) -> str:
    return digest(
        [(name, file_sha256(path)) for name, path in files_at(str(store)) if name != _CHECKSUM]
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


def _remote_refs(store: Path, url: str, rev: str) -> dict[str, str]:
    """The branches, and what else `rev` may mean, each with its object."""
    wanted = (rev, rev + "^{}", "refs/heads/*")
    listing = ask_server(store, "ls-remote", "--", requestable(url), *wanted)
    return {
        os.fsdecode(name): object_id.decode()
        for object_id, name in map(bytes.split, listing.splitlines())
    }


def _remote_commit(refs: dict[str, str], url: str, rev: str) -> str:
    if rev == "HEAD" and rev not in refs:
        rev = only_branch(refs, without_credentials(url)) or rev
    tag = f"refs/tags/{rev}"
    for name in (rev + "^{}", rev, tag + "^{}", tag, f"refs/heads/{rev}"):  # ^{} is a tag's commit
        if name in refs:
            return refs[name]
    if _COMMIT.fullmatch(rev):
        return rev
    raise BrokenSourceError(f"it has no branch or tag {rev!r}")

"""Finds commits by name and by date."""

import logging
import os
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from codemill import BrokenSourceError
from codemill.toolkit import common_folder, first_few, printable
from codemill_stages.ingest.readers.git.command import output, records

log = logging.getLogger(__name__)


def resolve(store: str | Path, rev: str) -> str | None:
    try:
        found = output(
            store, "rev-parse", "--verify", "--quiet", "--end-of-options", rev + "^{commit}"
        )
    except BrokenSourceError as error:
        if str(error):  # silence means that there is no such revision
            raise
        return None
    return found.decode().strip()


def has_commits(store: str) -> bool:
    return resolve(store, "HEAD") is not None


def default_revision(store: str, name: str) -> str | None:
    """What to read if no `rev` is given. None if the repository is empty."""
    if has_commits(store):
        return "HEAD"
    listing = output(store, "for-each-ref", "--format=%(refname)", "refs/heads")
    return only_branch(os.fsdecode(listing).split("\n"), name)


def only_branch(refs: Collection[str], name: str) -> str | None:
    """For a head that names no commit, as after pushing `main` to a store made with `master`."""
    branches = [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]
    if len(branches) > 1:
        raise BrokenSourceError(
            "its head names a branch that does not exist. Choose one with `rev`: "
            + printable(first_few(branches, 10))
        )
    if not branches:
        return None
    log.warning("ingest: %s has no head, so its only branch is read.", printable(name))
    return f"refs/heads/{branches[0]}"


def shallow_ends(store: str) -> set[str]:
    """The commits whose parents a shallow clone lacks."""
    listing = common_folder(store) / "shallow"
    return set(listing.read_text().split()) if listing.is_file() else set()


def seconds_of(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def last_before(store: str, head: str, cutoff: str) -> str | None:
    """The newest commit of the main line that has nothing from after the cutoff behind it.

    A rebase or a wrong clock can give a commit an earlier date than its parent has.
    """
    later: dict[bytes, bytes | None] = {}  # each with its first parent
    limit, order = seconds_of(cutoff), ("--topo-order", "--reverse")
    for line in records(store, b"\n", "rev-list", "--timestamp", "--parents", *order, head):
        seconds, commit, *parents = line.split()
        if int(seconds) >= limit or any(map(later.__contains__, parents)):
            later[commit] = parents[0] if parents else None
    last: bytes | None = head.encode()
    while last in later:
        if last.decode() in (shallow_ends(store) if not later[last] else ()):
            raise BrokenSourceError(
                "it is a shallow clone that does not reach back to the cutoff. Run `git fetch "
                "--unshallow` in it"
            )
        last = later[last]
    return last.decode() if last else None

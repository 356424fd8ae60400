"""`exclude_repos`: which repositories are left out, and what the summary says of that."""

import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pyarrow.compute as pc
from pydantic import ValidationInfo

from codemill import Drop, InputContext, Partition
from codemill.options import beside_recipe
from codemill.toolkit import (
    Origins,
    RepoPatterns,
    checksum,
    digest,
    history_digest,
    printable,
    reasons_for_drops,
    without_credentials,
)

log = logging.getLogger(__name__)

OPTED_OUT = "excluded repo"
_BECAUSE, _AND = "`exclude_repos` has ", "; "
_LIKE_A_FILE = re.compile(r"(\.\.?|~)?/.*|[^:]*\.txt", re.I)
_FOLDER_GLOB = re.compile(r"(?:\*\*)?/?([^*?\[!]+?)(?:/\**)?")
_SHOWN = 20  # entries in a note


def entry_or_file(entry: str, info: ValidationInfo) -> str:
    """A list file as its absolute path, and any other entry with no password in it."""
    path = beside_recipe(entry, info)
    if _LIKE_A_FILE.fullmatch(entry) or os.path.isfile(path):
        if not os.path.isfile(path):
            raise ValueError(f"there is no list of repositories at {path}. Check the path")
        return path
    return RepoPatterns([without_credentials(entry)]).entries[0]


def entries_of(option: Sequence[str]) -> list[str]:
    lists = (RepoPatterns.read(it) if os.path.isabs(it) else [it] for it in option)
    return [entry for entries in lists for entry in entries]


@dataclass(frozen=True)
class OptOuts:
    """Small, however long the list is: each process takes that from the shelf, once."""

    key: str = ""
    shelf: Any = None

    @classmethod
    def of(cls, option: Sequence[str], context: InputContext) -> Self:
        if not option:
            return cls()
        data = json.dumps(entries_of(option)).encode()
        context.shelf.put(key := checksum(data), data)
        return cls(key, context.shelf)

    def drop(self, repo: str) -> Drop | None:
        return _drop(self._patterns().matching(repo)) if self.key else None

    def drop_in(self, origins: Origins, repo: str) -> Drop | None:
        return _drop(self._patterns().matching_in(origins, repo)) if self.key else None

    def drop_checkout(self, repo: str, url: str | None) -> Drop | None:
        return _drop(self._patterns().matching_checkout(repo, url)) if self.key else None

    def notes(self, partitions: Sequence[Partition], context: InputContext) -> list[str]:
        """Of the entries that matched nothing."""
        if not self.key:
            return []
        affected = [it for it in partitions if OPTED_OUT in reasons_for_drops([it])]
        patterns = self._patterns()
        if not (idle := patterns.unmatched(_gathered(_matched, affected, "matched", context))):
            return []
        more = f" and {len(idle) - _SHOWN:,} more" if idle[_SHOWN:] else ""
        return [
            f"{len(idle):,} of {len(patterns):,} entries in `exclude_repos` matched no repository: "
            f"{printable(', '.join(idle[:_SHOWN]))}{more}"
        ]

    def _patterns(self) -> RepoPatterns:
        if self.key not in _loaded:
            _loaded.clear()
            _loaded[self.key] = RepoPatterns(json.loads(self.shelf.get(self.key)))
        return _loaded[self.key]


_loaded: dict[str, RepoPatterns] = {}


def _drop(entries: Sequence[str]) -> Drop | None:
    return Drop(OPTED_OUT, _BECAUSE + _AND.join(entries)) if entries else None


def _matched(partition: Partition) -> set[str]:
    details = {
        it["detail"]
        for it in partition.layers[0].remarks().to_pylist()
        if it["reason"] == OPTED_OUT
    }
    return {entry for it in details for entry in it.removeprefix(_BECAUSE).split(_AND)}


def warn_of_repos_in(
    exclude: Sequence[str], partitions: Sequence[Partition], context: InputContext
) -> None:
    """`exclude: [app/]` means a folder in any repository, and is easily taken for one called so.

    In the log, since what a stage records goes into the version, which must stay the same.
    """
    names = {it[1].casefold(): it[0] for it in map(_FOLDER_GLOB.fullmatch, exclude) if it}
    if not names:
        return
    for name in _gathered(partial(_among_repos, set(names)), partitions, "among", context):
        log.warning(
            "ingest: `exclude` has %s, but its globs start inside each repository, so files of "
            "the repository of that name are kept. To leave it out, use `exclude_repos: [%s]`.",
            printable(names[name]),
            printable(name),
        )


def _among_repos(names: set[str], partition: Partition) -> set[str]:
    repos = [f"/{it.casefold()}/" for it in pc.unique(partition.read(["repo"])["repo"]).to_pylist()]
    return {name for name in names if any(f"/{name}/" in repo for repo in repos)}


def _gathered(
    find: Callable[[Partition], set[str]],
    partitions: Sequence[Partition],
    what: str,
    context: InputContext,
) -> list[str]:
    return context.recall(
        digest(what, list(map(history_digest, partitions))),
        lambda: sorted(set[str]().union(*context.survey(partial(find, it) for it in partitions))),
    )

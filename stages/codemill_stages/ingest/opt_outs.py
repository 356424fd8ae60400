"""`exclude_repos`: which repositories are left out, and how a version avoids naming them."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import pyarrow.compute as pc
from pydantic import ValidationInfo

from codemill import Drop, File, FileReader, Partition, Reading, Repository
from codemill.loading import Input, InputContext
from codemill.options import beside_recipe
from codemill.toolkit import (
    OPTED_OUT,
    UNNAMED,
    Origins,
    RepoPatterns,
    as_loaded,
    checksum,
    digest,
    first_few,
    hashed,
    history_digest,
    printable,
    reasons_for_drops,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

_LIKE_A_FILE = re.compile(r"(\.\.?|~)?/.*|[^:]*\.txt", re.I)
_FOLDER_GLOB = re.compile(r"(?:\*\*)?/?([^*?\[!]+?)(?:/\**)?")
_SHOWN = 20  # entries in a warning


def entry_or_file(entry: str, info: ValidationInfo) -> str:
    """A list file as its absolute path, and any other entry with no password in it."""
    path = beside_recipe(entry, info)
    if _LIKE_A_FILE.fullmatch(entry) or os.path.isfile(path):
        if not os.path.isfile(path):
            raise ValueError(f"there is no list of repositories at {path}. Check the path")
        return path
    return RepoPatterns([entry]).entries[0]


def entries_of(option: Sequence[str]) -> list[str]:
    lists = (RepoPatterns.read(entry) if os.path.isabs(entry) else [entry] for entry in option)
    return [entry for entries in lists for entry in entries]


@dataclass(frozen=True)
class OptOuts:
    """A reference to the entries. Each process takes them from the shelf, once."""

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

    def withhold(self, read: Input, context: InputContext) -> Input:
        """Take the excluded repositories out of what a version records of its sources."""
        if not self.key:
            return read
        patterns, files, repos, matched = self._patterns(), Counter[str](), set(), set()
        affected = [part for part in read.partitions if OPTED_OUT in reasons_for_drops([part])]
        for source, repo, entries, count in _gathered(_excluded, affected, "excluded", context):
            files[source] += count
            repos.add(repo)
            matched.update(entries.split())
        _warn_of_unmatched(patterns, patterns.unmatched(matched))
        empty = {source["name"] for source in read.described if not source["sha256"]}
        checkouts = {repo for source in read.described for repo in source.get("commits", ())}
        others = {*empty, *checkouts, *read.origins} - repos  # they may have no row
        repos.update(repo for repo in others if patterns.matching_in(read.origins, repo))
        hidden = empty & {*files, *repos}

        def public(source: Any) -> Any:
            if "commits" not in source:
                return source
            commits = source["commits"].items()
            return source | {"commits": {repo: rev for repo, rev in commits if repo not in repos}}

        given = (entry for entry in patterns.entries if entry.startswith(UNNAMED))
        return read._replace(
            described=[public(source) for source in read.described if source["name"] not in hidden],
            pinned=[
                _placeholder(number, files[source["name"]])
                if source["name"] in hidden
                else public(source)
                for number, source in enumerate(read.pinned)
            ],
            origins={repo: urls for repo, urls in read.origins.items() if repo not in repos},
            excluded=sorted(
                {UNNAMED, *given, *(hashed(repo) for repo in repos if UNNAMED not in repo)}
            ),
        )

    def _patterns(self) -> RepoPatterns:
        if self.key not in _loaded:
            _loaded.clear()
            _loaded[self.key] = RepoPatterns(json.loads(self.shelf.get(self.key)))
        return _loaded[self.key]


_loaded: dict[str, RepoPatterns] = {}


class Withheld(FileReader):
    """Stands for an excluded source in a rebuild, so that the ledger counts as many files."""

    needs_location: ClassVar = False

    files: int

    def repositories(self, reading: Reading) -> Iterator[Repository]:
        yield Repository(UNNAMED, [File(str(number)) for number in range(self.files)])

    def read(self, files: Sequence[File], reading: Reading) -> list[bytes]:
        return [b""] * len(files)


def _placeholder(number: int, files: int) -> dict[str, Any]:
    reader = f"{__name__}:{Withheld.__name__}"
    return {"name": f"{UNNAMED} {number}", "reader": reader, "options": {"files": files}}


def _drop(entries: Sequence[str]) -> Drop | None:
    """The entries stay in the cache, for the warning. No ledger gets them."""
    return Drop(OPTED_OUT, " ".join(entries)) if entries else None


def _excluded(partition: Partition) -> list[tuple[str, str, str, int]]:
    """Each excluded repository's source, name, matching entries and number of files."""
    sources, repos = (as_loaded(partition, name).to_pylist() for name in ("source", "repo"))
    drops = partition.layers[0].remarks().filter(pc.field("reason") == OPTED_OUT).to_pylist()
    files = Counter((sources[drop["row"]], repos[drop["row"]], drop["detail"]) for drop in drops)
    return [(*repo, count) for repo, count in files.items()]


def _warn_of_unmatched(patterns: RepoPatterns, unmatched: Sequence[str]) -> None:
    """In the log, since what a stage records goes into the version."""
    if unmatched:
        log.warning(
            "ingest: %s entries in `exclude_repos` matched no repository: %s.",
            f"{len(unmatched):,} of {len(patterns):,}",
            printable(first_few(unmatched, _SHOWN)),
        )


def warn_of_repos_in(
    exclude: Sequence[str], partitions: Sequence[Partition], context: InputContext
) -> None:
    """`exclude: [app/]` means a folder in any repository, and is easily taken for one called so."""
    folders = filter(None, map(_FOLDER_GLOB.fullmatch, exclude))
    if not (globs := {folder[1].casefold(): folder[0] for folder in folders}):
        return
    found = _gathered(partial(_among_repos, [*globs]), partitions, "among", context)
    for name in sorted(set(found)):
        log.warning(
            "ingest: `exclude` has %s, but its globs start inside each repository, so files of "
            "the repository of that name are kept. To leave it out, use `exclude_repos: [%s]`.",
            printable(globs[name]),
            printable(name),
        )


def _among_repos(names: Sequence[str], partition: Partition) -> list[str]:
    repos = [repo.casefold() for repo in pc.unique(partition.read(["repo"])["repo"]).to_pylist()]
    return [name for name in names if any(f"/{name}/" in f"/{repo}/" for repo in repos)]


def _gathered(
    find: Callable[[Partition], list[T]],
    partitions: Sequence[Partition],
    what: str,
    context: InputContext,
) -> list[T]:
    """What `find` gives for all the partitions, from the cache if they are unchanged."""
    surveys = (partial(find, partition) for partition in partitions)
    return context.recall(
        digest(what, list(map(history_digest, partitions))),
        lambda: [item for found in context.survey(surveys) for item in found],
    )

"""Which versions in an output folder still hold a repository."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.checkouts import origin_of, store_of
from codemill._util.files import LOCK
from codemill._util.text import folders_above
from codemill.dataset.output.copies import copies_in, unclaimed
from codemill.dataset.reader import Dataset, index_of, ledger_of
from codemill.dataset.tables.lineage import descendants
from codemill.documents import full_names
from codemill.errors import CodemillError, UsageError
from codemill.reasons import ORIGINAL
from codemill.repos import UNNAMED, Origins, RepoPatterns, add_origins, origins_in
from codemill.store.outputs import versions
from codemill.store.outputs.private import reveal
from codemill.store.paths import Place, StorePath
from codemill.version_files import TOKENS


@dataclass(frozen=True)
class Holder:
    """A version that holds some of the repositories."""

    version: str
    #: `latest` is one of them.
    names: list[str]
    #: The number of documents of each, and of each fork that has copies of their files.
    repos: dict[str, int]
    documents: int
    #: With every repeat, and 0 in a version that has no tokens.
    tokens: int
    #: Its exports, reports and fingerprints, which are made of the same text.
    copies: list[Place]


@dataclass(frozen=True)
class Holdings:
    versions: list[Holder]
    #: What may hold them and cannot be read, by its id or its path, with the reason.
    unknown: dict[str, str]
    #: The entries that match no repository in any version.
    unmatched: list[str]

    @property
    def clean(self) -> bool:
        return not (self.versions or self.unknown)


def holding(output: str | Place, repos: str | Iterable[str]) -> Holdings:
    """The versions that hold any of `repos`, which are written as in `exclude_repos`."""
    if not (patterns := RepoPatterns([repos] if isinstance(repos, str) else repos)):
        raise UsageError("no repository is named. Give a name, an owner, a glob or a URL.")
    output = existing_output(output)
    copies, names = copies_in(output), versions.names(output)
    unknown = dict(unclaimed(output, copies))
    datasets, recorded = {}, {}
    for version in copies:
        try:
            if not (output / version).is_dir:
                raise CodemillError("the version is gone, but what was made of it is left")
            dataset = Dataset(output / version)
            recorded[version], datasets[version] = origins_in(dataset.provenance), dataset
        except CodemillError as error:
            unknown[version] = str(error)
    every: dict[str, list[str]] = {}  # a repository goes by each URL that it has had in any version
    for origins in (*recorded.values(), *_present_origins(output, datasets.values())):
        add_origins(every, origins)

    @lru_cache(2**16)
    def matching(version: str, repo: str) -> list[str]:
        return patterns.matching_in(recorded[version], repo) or patterns.matching_in(every, repo)

    wanted, holders, matched = defaultdict[str, _Files](_Files), [], set[str]()
    for version, dataset in [*datasets.items()]:
        try:
            _note_files(dataset, partial(matching, version), wanted)
        except CodemillError as error:
            unknown[version] = str(error)
            del datasets[version]
    for version, dataset in datasets.items():
        if wanted[version].entries and (held := _held(dataset, wanted[version])):
            matched |= wanted[version].entries
            documents, tokens = held
            own = [name for name in names if names[name] == version]
            counts = dict(sorted(documents.items()))
            places = [copy.place for copy in copies[version]]
            holders.append(Holder(version, own, counts, documents.total(), tokens, places))
        elif not dataset.provenance:
            unknown[version] = "it has no provenance.json, which names the owners of checkouts"
    return Holdings(holders, unknown, patterns.unmatched(matched))


def existing_output(path: str | Place) -> StorePath:
    """Find an output, even with no version left. A mistyped path must not pass for an empty one."""
    output = versions.output_of(path).resolve()
    if not ((output / LOCK).is_file() or copies_in(output)):
        raise UsageError(f"{output} is no output folder. Give the folder that a build wrote to.")
    return output


def _present_origins(output: StorePath, datasets: Iterable[Dataset]) -> Iterator[Origins]:
    """The `origin` that each checkout has today, which may have changed since it was read."""
    checkouts = set()
    for provenance in filter(None, (dataset.provenance for dataset in datasets)):
        sources = provenance["recipe"]["sources"]
        places = {source["name"]: source.get("path") or source.get("git") for source in sources}
        pinned = (repo for source in sources for repo in source.get("commits", ()))
        for repo in {*places, *pinned, *origins_in(provenance)}:
            # A checkout inside a source has that one's name before its own.
            source = next((name for name in (repo, *folders_above(repo)) if name in places), "")
            if places.get(source):
                checkouts.add((repo, places[source] + repo.removeprefix(source)))
    for repo, location in checkouts:
        store = os.path.isdir(folder := reveal(location, output)) and store_of(folder)
        if url := store and origin_of(store):
            yield {repo: [url]}


@dataclass
class _Files:
    """What to look for among the documents of one version."""

    #: The entries that matched, and the repositories that they mean.
    entries: set[str] = field(default_factory=set)
    repos: set[str] = field(default_factory=set)
    #: Of their dropped files: the hashes, and the documents that `dedup` kept in their place.
    hashes: set[str] = field(default_factory=set)
    originals: set[str] = field(default_factory=set)


def _note_files(
    dataset: Dataset, matching: Callable[[str], Sequence[str]], wanted: defaultdict[str, _Files]
) -> None:
    """Add what a ledger knows of the matching repositories to what is `wanted` of each version."""
    own = wanted[dataset.version]

    def matches(repos: pa.ChunkedArray) -> np.ndarray:
        found = set(filter(matching, set(pc.unique(repos).to_pylist()) - {UNNAMED}))
        own.repos |= found
        own.entries.update(*map(matching, found))
        return _is_in(repos, found)

    dropped = ledger_of(dataset).passing(matches, "repo").where(kept=False)
    for row in dropped.select("repo", "size", "source_sha256", "stage", "detail").rows():
        if row["size"]:
            original = row["stage"] == "dedup" and ORIGINAL.fullmatch(row["detail"] or "")
            files = wanted[(original and original[2]) or dataset.version]
            files.entries.update(matching(row["repo"]))
            files.hashes.update(filter(None, [row["source_sha256"]]))
            files.originals.update([original[1]] if original else ())


def _held(dataset: Dataset, files: _Files) -> tuple[Counter[str], int] | None:
    """Count the wanted documents in each repository, and their tokens, if there are any."""
    ledger, repos, copies = ledger_of(dataset), dict[str, str](), []
    for rows in ledger.select("id", "repo", "path", "source_sha256", "kept"):
        names = full_names(rows)
        is_copy = _is_in(rows["source_sha256"], files.hashes) | _is_in(names, files.originals)
        held = rows.filter(np.asarray(rows["kept"]) & (_is_in(rows["repo"], files.repos) | is_copy))
        repos.update(zip(held["id"].to_pylist(), held["repo"].to_pylist(), strict=True))
        copies += rows["id"].filter(is_copy).to_pylist()
    for made in descendants(ledger, copies).values():
        repos |= {row["id"]: row["repo"] for row in made if row["kept"]}
    if not repos:
        return None
    segments = index_of(dataset).where(id=repos).select("length") if dataset.kind == TOKENS else ()
    return Counter(repos.values()), sum(pc.sum(rows["length"]).as_py() for rows in segments)


def _is_in(column: pa.ChunkedArray, values: Iterable[str]) -> np.ndarray:
    return np.asarray(pc.is_in(column, pa.array(values, pa.string())))

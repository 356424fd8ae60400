"""Which versions in an output folder still hold a repository."""

import fnmatch
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

from codemill._util.files import LOCK
from codemill.dataset import tables
from codemill.dataset.manifest import TOKENS
from codemill.dataset.reader import Dataset
from codemill.errors import CodemillError, UsageError
from codemill.repos import RepoPatterns, origins_in
from codemill.store import versions
from codemill.store.bucket import Place
from codemill.store.places import names_in
from codemill.store.versions import EXPORTS, REPORTS


@dataclass(frozen=True)
class Holder:
    """A version that holds some of the repositories."""

    version: str
    #: `latest` is one of them.
    names: list[str]
    #: The number of documents of each.
    repos: dict[str, int]
    documents: int
    #: With every repeat, and 0 in a version that has no tokens.
    tokens: int
    #: Its exports and its report in the output folder, which hold the same.
    copies: list[Place]


@dataclass(frozen=True)
class Holdings:
    versions: list[Holder]
    #: What may hold them and cannot be read, each version's id with the reason.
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
    output = output_folder(output)
    holders, unknown, matched = [], {}, set[str]()
    for version in traces(output):
        if not (output / version).is_dir():
            unknown[version] = "the version is gone, but its exports or its report are left"
            continue
        try:
            documents, tokens, entries = _held(Dataset(output / version), patterns)
        except CodemillError as error:
            unknown[version] = str(error)
            continue
        matched |= entries
        if documents:
            names = [name for name, it in versions.names(output).items() if it == version]
            counts, copies = dict(sorted(documents.items())), copies_of(output, version)
            holders.append(Holder(version, names, counts, documents.total(), tokens, copies))
    return Holdings(holders, unknown, patterns.unmatched(matched))


def output_folder(path: str | Place) -> Place:
    """It may have no version left. A mistyped one must not pass for one that holds nothing."""
    output = versions.output_of(path)
    if not (traces(output) or (output / LOCK).is_file()):
        raise UsageError(f"{output} is no output folder. Give the folder that a build wrote to.")
    return output


def traces(output: Place) -> list[str]:
    """The ids of all that has a version, an export or a report."""
    folders = (*versions.id_folders(output), *versions.id_folders(output / EXPORTS))
    reports = fnmatch.filter(names_in(output / REPORTS), "[0-9a-f]" * 16 + ".html")
    return sorted({*(it.name for it in folders), *(it.removesuffix(".html") for it in reports)})


def copies_of(output: Place, version: str) -> list[Place]:
    paths = (output / EXPORTS / version, output / REPORTS / f"{version}.html")
    return [path for path in paths if path.exists()]


def _held(dataset: Dataset, patterns: RepoPatterns) -> tuple[Counter[str], int, set[str]]:
    """The documents of each matching repository, their tokens, and the entries that matched."""
    matching = cache(partial(patterns.matching_in, origins_in(dataset.provenance)))
    documents, tokens, entries = Counter[str](), 0, set[str]()
    for rows in tables.batches(dataset.file(tables.LEDGER_FILE), ["repo", "kept"]):
        for row in rows.group_by("repo").aggregate([("kept", "sum")]).to_pylist():
            if row["kept_sum"] and (found := matching(row["repo"])):
                entries.update(found)
                documents[row["repo"]] += row["kept_sum"]
    if documents and dataset.kind == TOKENS:
        for rows in tables.batches(dataset.file(tables.INDEX_FILE), ["repo", "length"]):
            totals = rows.group_by("repo").aggregate([("length", "sum")]).to_pylist()
            tokens += sum(it["length_sum"] for it in totals if matching(it["repo"]))
    return documents, tokens, entries

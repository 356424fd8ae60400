"""From the sources as a recipe gives them to single ones, each with a name of its own."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from os.path import commonprefix
from typing import Any, NamedTuple

from codemill import Source, UsageError
from codemill.endings import ARCHIVE, JSONL, TABLE
from codemill.options import map_strings
from codemill.source import (
    Place,
    StorePath,
    Survey,
    all_originals,
    beside,
    hub_source,
    is_git_url,
    is_hub_url,
    store_path,
)
from codemill.toolkit import LOCK, NotTextError, decode, printable, with_lf, without_credentials
from codemill_stages.ingest.hive import partitioned_files
from codemill_stages.ingest.readers import reader_name
from codemill_stages.ingest.readers.delimited import holds_code
from codemill_stages.ingest.readers.disk import is_passed_over, stored_size
from codemill_stages.ingest.readers.versions import READER, as_versions, is_given_version

log = logging.getLogger(__name__)

_MANY = 500  # matches, which are worth a task


class Single(NamedTuple):
    """One repository, archive or data file. It is small, since a glob may match very many."""

    #: The recipe's own source, which all that it matches share.
    entry: Source
    original: StorePath | None
    reader: str
    #: If it is one file.
    size: int | None = None
    name: str = ""

    @classmethod
    def of(cls, source: Source) -> "Single":
        original = source.original if source.path else None
        return cls(source, original, reader_name(source), stored_size(source))

    @property
    def location(self) -> str:
        return (self.original or self.entry).location

    @property
    def source(self) -> Source:
        """As its reader gets it."""
        named = self.entry.model_copy(update={"name": self.name})
        return named.at(self.original) if self.original else named


def expand(
    sources: Sequence[Source], own_folders: Sequence[Place], survey: Survey | None = None
) -> list[Single]:
    """Follow the globs and lists, and name what they lead to. codemill's output is left out."""
    singles = list(_Expansion(own_folders, survey).of(sources))
    if not singles:
        raise UsageError("no source is left: the lists are empty, or all lie in an output folder.")
    if any(single.reader != "csv" for single in singles):
        singles = list(map(_plain_if_stray, singles))
    return _named(singles)


def as_written(singles: Sequence[Single]) -> Iterator[dict[str, Any]]:
    """Each as a recipe would give it, with no password."""
    entry, shared = None, {}
    for single in singles:
        if single.entry is not entry:
            entry = single.entry
            written = entry.model_dump(exclude_defaults=True, exclude={"path", "list", "name"})
            shared = map_strings(without_credentials, written)
        path = {"path": without_credentials(single.location)} if single.original else {}
        yield {**path, "name": single.name, **shared}


class _Expansion:
    def __init__(self, own_folders: Sequence[Place], survey: Survey | None) -> None:
        self._own_folders, self._survey = own_folders, survey
        #: The matches that workers have looked into, and found to be ordinary folders.
        self._ordinary: set[str] = set()

    def of(self, sources: Sequence[Source]) -> Iterator[Single]:
        matches = self._matches(
            [path for source in sources if (path := source.path or source.list)]
        )
        for source in sources:
            if not (pattern := source.path or source.list):
                singles = [Single.of(source)]
            elif _is_list(source, found := matches[pattern]):
                singles = [single for file in found for single in self._listed(source, file)]
            else:
                singles = self._at(
                    pattern, found, source, f"nothing is at {pattern}. Check the path."
                )
            if source.name and len(singles) == 1:
                singles = [singles[0]._replace(name=source.name)]
            elif source.name:
                singles = _named(singles, f"{source.name}/")
            yield from singles

    def _matches(self, patterns: Sequence[str]) -> dict[str, list[StorePath]]:
        found = dict(zip(patterns, all_originals(patterns), strict=True))
        local = [match.location for match in chain(*found.values()) if match.on_disk]
        if self._survey and len(local) > _MANY:
            batches = (local[start : start + _MANY] for start in range(0, len(local), _MANY))
            surveys = (partial(_ordinary_folders, batch, self._own_folders) for batch in batches)
            self._ordinary.update(*self._survey(surveys))
        return found

    def _at(
        self, pattern: str, matches: Sequence[StorePath], source: Source, if_none: str
    ) -> list[Single]:
        """A partitioned table stands for its files, unless a reader is named."""
        if versions := as_versions(source, pattern, matches):
            return [Single.of(own) for own in versions if is_given_version(own, self._own_folders)]
        if not matches:
            raise UsageError(if_none)
        singles = {}
        for match in matches:
            if match.location in self._ordinary:
                singles[match.location] = Single(source, match, source.reader or "folder")
                continue
            for original in (not source.reader and partitioned_files(match)) or [match]:
                if not is_passed_over(original, self._own_folders):
                    singles[original.location] = Single.of(source.at(original))
        return list(singles.values())

    def _listed(self, source: Source, file: StorePath) -> Iterator[Single]:
        entries = _entries(file)
        patterns = {at: beside(file, line) for at, line in entries.items() if not _remote(line)}
        matches = self._matches(list(patterns.values()))
        for at, entry in entries.items():
            if pattern := patterns.get(at):
                if_none = (
                    f"{at}: nothing is at {without_credentials(entry)!r:.100}. Each line of a list "
                    "of sources is a URL, or a path or glob relative to the list. To read a "
                    "project, give its folder and not the files in it."
                )
                yield from self._at(pattern, matches[pattern], source, if_none)
            else:
                update = {"list": None, "path": None, **_remote(entry)}
                yield Single.of(source.model_copy(update=update))


def _ordinary_folders(locations: Sequence[str], own_folders: Sequence[Place]) -> list[str]:
    """Those that are neither a file, a partitioned table nor codemill's own."""
    return [
        folder.location
        for folder in map(store_path, locations)
        if folder.is_dir
        and not (folder.has(LOCK) or is_passed_over(folder, own_folders))
        and not partitioned_files(folder)
    ]


def _is_list(source: Source, matches: Sequence[StorePath]) -> bool:
    if source.list or source.reader or not str(source.path).lower().endswith(".txt"):
        return bool(source.list and matches)
    return any(match.location == source.path and match.size is not None for match in matches)


def _entries(file: StorePath) -> dict[str, str]:
    """The entries of a list of sources, by their file and line.

    Unlike opt-outs they are not tidied, since a path may hold any character.
    """
    try:
        lines = with_lf(decode(file.read()).text).split("\n")
    except NotTextError as error:
        raise UsageError(f"{file.location} is not a list of sources: {error}.") from None
    entries = {}
    for number, line in enumerate(lines, start=1):
        if entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'"):
            try:
                _remote(entry)
            except ValueError as error:
                raise UsageError(f"{file.location}:{number}: {error}.") from None
            entries[f"{file.location}:{number}"] = entry
    return entries


def _remote(entry: str) -> dict[str, Any]:
    """Give the options that a list's line stands for, if it is a git URL or one of the Hub."""
    if is_hub_url(entry):
        return hub_source(entry)
    return {"git": entry} if is_git_url(entry) else {}


def _plain_if_stray(single: Single) -> Single:
    """`project/*` may match a spreadsheet among the code. It is a file like any other."""
    entry = single.entry
    if single.reader != "csv" or entry.reader or entry.text or holds_code(single.source):
        return single
    log.warning(
        "ingest: the rows of %s are not read, since it has no column called text, content or "
        "code. If another has code in it, name that with `text:`.",
        printable(single.location),
    )
    return single._replace(entry=entry.model_copy(update={"reader": "file"}), reader="file")


def _named(singles: Sequence[Single], prefix: str = "") -> list[Single]:
    """Names that clash take in their parent folders, up to the one that they have in common."""
    versions = Counter(single.location for single in singles if single.reader == READER)
    paths = [[single.name] if single.name else _steps(single, versions) for single in singles]
    names = [steps[-1] for steps in paths]
    if len(set(names)) < len(names):
        rivals = defaultdict(list)
        for *folders, name in paths:
            rivals[name].append(folders)
        shared = {name: len(commonprefix(own)) for name, own in rivals.items()}  # noqa: RUF071
        names = ["/".join(steps[shared[steps[-1]] :]) for steps in paths]
    named: dict[str, Single] = {}
    for single, name in zip(singles, names, strict=True):
        if name in named:
            raise UsageError(
                f"{named[name].location} and {single.location} would both be called {name!r}. "
                "List each once, rename one, or give one a `name:`. That takes a recipe, "
                "which `codemill init` writes and `codemill run` runs."
            )
        named[name] = Single(*single[:-1], prefix + name)
    return list(named.values())


def _steps(single: Single, versions: Counter[str]) -> list[str]:
    """Its folders, and last its default name. `versions` counts those of each output folder."""
    entry, location = single.entry, single.location
    parts = printable(location).replace(":", "/").split("/")
    *folders, name = [part for part in parts if part and part != ".git"] or ["root"]
    if entry.data_dir:
        name += "/" + printable(entry.data_dir.strip("/"))
    for ending in () if single.size is None else (ARCHIVE, JSONL, TABLE):
        name = ending.sub("", name) or name
    name = name.removesuffix(".git")
    return [*folders, f"{name}/{entry.rev}" if entry.rev and versions[location] > 1 else name]

"""From the sources as a recipe gives them to single ones, each with a name of its own."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from codemill import Source, UsageError
from codemill.source import Place, StorePath, all_originals, beside, is_git_url
from codemill.toolkit import (
    NotTextError,
    decode,
    printable,
    with_lf,
    without_credentials,
)
from codemill_stages.ingest.hive import partitioned_files
from codemill_stages.ingest.readers import ARCHIVE, JSONL, TABLE, reader_name
from codemill_stages.ingest.readers.delimited import holds_code
from codemill_stages.ingest.readers.disk import is_passed_over, stored_size
from codemill_stages.ingest.readers.versions import READER, as_versions, is_given_version

log = logging.getLogger(__name__)


def expand(sources: Sequence[Source], own_folders: Sequence[Place]) -> list[Source]:
    """One named source for each repository, archive or data file. codemill's output is none."""
    patterns = [pattern for source in sources if (pattern := source.path or source.list)]
    matches = dict(zip(patterns, all_originals(patterns), strict=True))
    single = [
        one
        for source in sources
        for one in _expand(source, matches.get(source.path or source.list or "", ()))
        if is_given_version(one, own_folders)
        or not (one.path and is_passed_over(one.original, own_folders))
    ]
    if not single:
        raise UsageError("no source is left: the lists are empty, or all lie in an output folder.")
    if any(reader_name(source) != "csv" for source in single):
        single = list(map(_plain_if_stray, single))
    return [
        source.model_copy(update={"name": name})
        for source, name in zip(single, _names(single), strict=True)
    ]


def _plain_if_stray(source: Source) -> Source:
    """`project/*` may match a spreadsheet among the code. It is a file like any other."""
    if source.reader or source.text or reader_name(source) != "csv" or holds_code(source):
        return source
    log.warning(
        "ingest: the rows of %s are not read, since it has no column called text, content or "
        "code. If another has code in it, name that with `text:`.",
        printable(source.location),
    )
    return source.model_copy(update={"reader": "file"})


def _expand(source: Source, matches: Sequence[StorePath]) -> Iterator[Source]:
    if not (pattern := source.path or source.list):
        yield source
        return
    is_file = any(match.location == pattern and match.size is not None for match in matches)
    if source.list or (is_file and pattern.lower().endswith(".txt") and not source.reader):
        found = [one for match in matches for one in _listed(source, match)]
    else:
        found = _at(pattern, matches, source)
    if not (found or matches):
        raise UsageError(f"nothing is at {pattern}. Check the path.")
    if source.name and len(found) > 1:
        names = _names([one.model_copy(update={"name": None}) for one in found])
        found = [
            one.model_copy(update={"name": f"{source.name}/{name}"})
            for one, name in zip(found, names, strict=True)
        ]
    yield from found


def _at(pattern: str, matches: Sequence[StorePath], source: Source) -> list[Source]:
    """A partitioned table stands for its files, unless a reader is named."""
    if versions := as_versions(source, pattern, matches):
        return versions
    if not source.reader:
        matches = [
            file for original in matches for file in partitioned_files(original) or [original]
        ]
    return [
        source.at(original) for original in {match.location: match for match in matches}.values()
    ]


def _listed(source: Source, file: StorePath) -> Iterator[Source]:
    entries = _entries(file)
    patterns = {at: beside(file, entry) for at, entry in entries.items() if not is_git_url(entry)}
    matches = dict(zip(patterns, all_originals(list(patterns.values())), strict=True))
    for at, entry in entries.items():
        if at not in patterns:
            yield source.model_copy(update={"list": None, "path": None, "git": entry})
        elif found := _at(patterns[at], matches[at], source):
            yield from found
        else:
            raise UsageError(
                f"{at}: nothing is at {without_credentials(entry)!r:.100}. "
                "Each line of a list of sources is a URL, or a path or glob relative to the list. "
                "To read a project, give its folder and not the files in it."
            )


def _entries(file: StorePath) -> dict[str, str]:
    """Of a list, by where they stand."""
    try:
        lines = with_lf(decode(file.read()).text).split("\n")
    except NotTextError as error:
        raise UsageError(f"{file.location} is not a list of sources: {error}.") from None
    entries = {}
    for number, line in enumerate(lines, start=1):
        if entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'"):
            try:
                is_git_url(entry)
            except ValueError as error:
                raise UsageError(f"{file.location}:{number}: {error}.") from None
            entries[f"{file.location}:{number}"] = entry
    return entries


def _parts(source: Source) -> list[str]:
    """Its folders, and last its default name."""
    steps = re.split("[/:]", printable(source.location))
    parts = [step for step in steps if step not in ("", ".git")] or ["root"]
    if source.data_dir:
        parts[-1] += "/" + printable(source.data_dir.strip("/"))
    if stored_size(source) is not None:
        for ending in (ARCHIVE, JSONL, TABLE):
            parts[-1] = ending.sub("", parts[-1]) or parts[-1]
    parts[-1] = parts[-1].removesuffix(".git")
    return parts


def _shared_start(lists: Sequence[Sequence[str]]) -> int:
    return len([*takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))])


def _names(sources: Sequence[Source]) -> list[str]:
    """Names that clash take in their parent folders, up to the one that they have in common."""
    parts = [[source.name] if source.name else _parts(source) for source in sources]
    rivals, uses = defaultdict(list), Counter(source.location for source in sources)
    for source, own in zip(sources, parts, strict=True):
        if source.reader == READER and source.rev and not source.name and uses[source.location] > 1:
            own[-1] += f"/{source.rev}"  # versions of one output folder
        rivals[own[-1]].append(own[:-1])
    shared = {name: _shared_start(folders) for name, folders in rivals.items()}
    names = ["/".join(own[shared[own[-1]] :]) for own in parts]
    if clash := next((name for name, count in Counter(names).items() if count > 1), None):
        first, second, *_ = (
            source for source, name in zip(sources, names, strict=True) if name == clash
        )
        raise UsageError(
            f"{first.location} and {second.location} would both be called {clash!r}. "
            "List each once, rename one, or give one a `name:`. That takes a recipe, "
            "which `codemill init` writes and `codemill run` runs."
        )
    return names

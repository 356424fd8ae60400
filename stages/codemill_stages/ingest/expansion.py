"""From the sources as a recipe gives them to single ones, each with a name of its own."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from codemill import Source, UsageError
from codemill.toolkit import (
    LOCK,
    NotTextError,
    decode,
    is_url,
    matches,
    printable,
    with_lf,
    without_credentials,
)
from codemill_stages.ingest.hive import partitioned_files
from codemill_stages.ingest.readers import ARCHIVE, JSONL, TABLE, reader_name
from codemill_stages.ingest.readers.delimited import holds_code
from codemill_stages.ingest.readers.disk import pass_over_output
from codemill_stages.ingest.readers.versions import READER, as_versions, is_given_version

log = logging.getLogger(__name__)


def expand(sources: Sequence[Source], own_folders: Sequence[Path]) -> list[Source]:
    """One named source for each repository, archive or data file. codemill's output is none."""
    own = tuple(os.path.join(folder, "") for folder in own_folders)
    single = [
        one
        for source in sources
        for one in _expand(source)
        if is_given_version(one, own_folders) or not (one.path and _is_output(one.path, own))
    ]
    if not single:
        raise UsageError("no source is left: the lists are empty, or all lie in an output folder.")
    if any(reader_name(it) != "csv" for it in single):
        single = list(map(_plain_if_stray, single))
    return [
        it.model_copy(update={"name": name})
        for it, name in zip(single, _names(single), strict=True)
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


def _is_output(path: str, own_folders: tuple[str, ...]) -> bool:
    if locked := os.path.exists(f"{path}/{LOCK}"):
        pass_over_output(Path(path))
    return locked or f"{os.path.realpath(path)}/".startswith(own_folders)


def _expand(source: Source) -> Iterator[Source]:
    is_text = source.path and source.path.lower().endswith(".txt") and os.path.isfile(source.path)
    is_list = is_text and not source.reader
    if source.list or is_list:
        lists = matches(source.list or source.location)
        found = [one for path in lists for one in _listed(source, Path(path))]
    elif source.path:
        found = _at(source.path, source)
    else:
        found = [source]
    if source.name and len(found) > 1:
        names = _names([one.model_copy(update={"name": None}) for one in found])
        found = [
            one.model_copy(update={"name": f"{source.name}/{name}"})
            for one, name in zip(found, names, strict=True)
        ]
    yield from found


def _at(pattern: str, source: Source) -> list[Source]:
    return as_versions(source, pattern) or [
        source.model_copy(update={"list": None, "path": it}) for it in _paths(pattern, source)
    ]


def _paths(pattern: str, source: Source) -> list[str]:
    """What it matches. A partitioned table stands for its files, unless a reader is named."""
    if source.reader:
        return matches(pattern)
    found = (file for path in matches(pattern) for file in partitioned_files(path) or [path])
    return list(dict.fromkeys(found))


def _listed(source: Source, path: Path) -> Iterator[Source]:
    try:
        lines = with_lf(decode(path.read_bytes()).text).split("\n")
    except NotTextError as error:
        raise UsageError(f"{path} is not a list of sources: {error}.") from None
    for number, line in enumerate(lines, start=1):
        if not (entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'")):
            continue
        if is_url(entry):
            yield source.model_copy(update={"list": None, "path": None, "git": entry})
        elif found := _at(str(path.parent / os.path.expanduser(entry)), source):
            yield from found
        else:
            raise UsageError(
                f"{path}:{number}: nothing is at {without_credentials(entry)!r:.100}. "
                "Each line of a list of sources is a URL, or a path or glob relative to the list. "
                "To read a project, give its folder and not the files in it."
            )


def _parts(source: Source) -> list[str]:
    """Its folders, and last its default name."""
    steps = re.split("[/:]", printable(source.location))
    parts = [step for step in steps if step not in ("", ".git")] or ["root"]
    if source.data_dir:
        parts[-1] += "/" + printable(source.data_dir.strip("/"))
    if source.path and os.path.isfile(source.path):
        for ending in (ARCHIVE, JSONL, TABLE):
            parts[-1] = ending.sub("", parts[-1]) or parts[-1]
    parts[-1] = parts[-1].removesuffix(".git")
    return parts


def _shared_start(lists: Sequence[Sequence[str]]) -> int:
    return len([*takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))])


def _names(sources: Sequence[Source]) -> list[str]:
    """Names that clash take in their parent folders, up to the one that they have in common."""
    parts = [[source.name] if source.name else _parts(source) for source in sources]
    rivals, uses = defaultdict(list), Counter(it.location for it in sources)
    for source, own in zip(sources, parts, strict=True):
        if source.reader == READER and source.rev and not source.name and uses[source.location] > 1:
            own[-1] += f"/{source.rev}"  # versions of one output folder
        rivals[own[-1]].append(own[:-1])
    shared = {name: _shared_start(folders) for name, folders in rivals.items()}
    names = ["/".join(own[shared[own[-1]] :]) for own in parts]
    if clash := next((name for name, count in Counter(names).items() if count > 1), None):
        first, second, *_ = (it for it, name in zip(sources, names, strict=True) if name == clash)
        raise UsageError(
            f"{first.location} and {second.location} would both be called {clash!r}. "
            "List each once, rename one, or give one a `name:`. That takes a recipe, "
            "which `codemill init` writes and `codemill run` runs."
        )
    return names

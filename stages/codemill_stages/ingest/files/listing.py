"""Which files of a repository are to be read, in runs of which partitions are made.

A run ends after a file that its name marks, as `cuts.py` describes. An edit therefore moves only
the cuts next to it, and every other partition stays in the cache.
"""

import os
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import cloudpickle

from codemill import Drop, File, FileReader, Reading, Repository, Source
from codemill.toolkit import is_url, printable, without_credentials
from codemill_stages.ingest.distinct import once_for_each
from codemill_stages.ingest.files.surroundings import folder_served, is_surrounding
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers import ARCHIVE, TABLE
from codemill_stages.ingest.readers.cuts import is_marked

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]|\A/|(\A|/)\.\.(/|\Z)")
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too

_ODD_NAME = Drop("odd name", "not UTF-8, or not a plain path")
_UNOPENED = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")


class Listing(NamedTuple):
    """Some files of one repository. Those that have no `drop` are to be read."""

    source: Source
    repo: str
    commit: str | None
    files: list[File]
    #: The files that they inherit from, such as a licence.
    around: list[File]


class Run(NamedTuple):
    """A listing as the main process holds it, which never looks at single files."""

    packed: bytes
    reader: FileReader
    #: The bytes to read, and what the run counts for in a partition.
    size: int
    weight: int
    is_marked: bool
    #: Of its first file and its last, for messages.
    names: tuple[str, str]

    def listing(self) -> Listing:
        source, repo, commit, files, around = pickle.loads(self.packed)
        return Listing(source, repo, commit, list(map(File._make, files)), around)


def might_read(path: str, options: IngestOptions) -> bool:
    return options.may_want(path) or is_surrounding(path)


def stop_if_broken(file: File, data: bytes | Drop | None, reading: Reading) -> None:
    if isinstance(data, Drop) and data.reason == "broken" and not reading.skip_broken:
        raise fatal(reading.source, f"{_legible(file.path)}: {data.detail}")


def _url(repository: Repository, source: Source) -> str | None:
    return repository.url or (source.git if source.git and is_url(source.git) else None)


def origin(repository: Repository, source: Source) -> dict[str, list[str]]:
    """What a version needs beside the name, for an opt-out to match as it does in `runs_of`."""
    repo, url = _legible(repository.name), _url(repository, source)
    return {repo: [without_credentials(url)]} if url else {repo: []} if "/" in repo else {}


def runs_of(
    repository: Repository, reader: FileReader, reading: Reading, options: IngestOptions
) -> Iterator[Run]:
    found, repo = sorted(repository.files, key=attrgetter("path")), _legible(repository.name)
    around: dict[str, list[File]] = {}
    kinds = options.alike([file.path for file in found])
    for file, kind in zip(found, kinds, strict=True):
        folder = folder_served(file.path) if kind == file.path else None  # or it is plain source
        if folder is not None and not (file.drop or options.too_large(file.size)):
            around.setdefault(folder, []).append(file)
    opted_out = options.opt_outs.drop_checkout(repo, _url(repository, reading.source))
    files = _judged(found, kinds, opted_out, reading, options)
    for start, end, marked in _cuts(repo, files, reading.block_size):
        own = files[start:end]
        size = sum(file.size for file in own if not file.drop)
        plain = list(map(tuple, own))  # which pickles several times as fast
        packed = cloudpickle.dumps(
            (reading.source, repo, repository.commit, plain, _above(own, around))
        )
        names = f"{repo}/{own[0].path}", f"{repo}/{own[-1].path}"
        yield Run(packed, reader, size, size + _ROW_WEIGHT * len(own), marked, names)


def _cuts(repo: str, files: Sequence[File], target: int) -> Iterator[tuple[int, int, bool]]:
    """The start and the end of each run, and whether its last file is marked."""
    start, weight, seed = 0, 0, crc32(repo.encode())
    for end, file in enumerate(files, start=1):
        weight += (added := _ROW_WEIGHT + (0 if file.drop else file.size))
        marked = is_marked(added, crc32(file.path.encode(), seed), target)
        if marked or weight >= target or end == len(files):
            yield start, end, marked
            start, weight = end, 0


def _above(files: Sequence[File], around: Mapping[str, list[File]]) -> list[File]:
    """Those that speak for the folders that the files are in."""
    found: set[str] = set()
    for folder in (
        {file.path.rpartition("/")[0] for file in files if not file.drop} if around else ()
    ):
        while folder:
            found.update([folder] if folder in around else ())
            folder = folder.rpartition("/")[0]
        found.add("")
    return [file for folder in sorted(found) for file in around.get(folder, ())]


def _judged(
    files: list[File],
    kinds: Sequence[str],
    opted_out: Drop | None,
    reading: Reading,
    options: IngestOptions,
) -> list[File]:
    """Each with a legible path, and with a `drop` if it need not be read."""
    paths = [file.path for file in files]
    is_wanted = once_for_each(
        kinds,
        lambda row, _: options.may_want(paths[row]) and not options.excludes(paths[row]),
    )
    return [
        file
        if wanted and not (opted_out or file.drop or odd or file.size > options.max_file_size)
        else _dropped(file, opted_out, reading, options)
        for file, wanted, odd in zip(files, is_wanted, map(_ODD.search, paths), strict=True)
    ]


def _dropped(file: File, opted_out: Drop | None, reading: Reading, options: IngestOptions) -> File:
    """With the reason that says the most, if it has any."""
    is_odd = _ODD.search(file.path)
    if opted_out or (file.drop and file.drop.reason == "ignored"):
        drop = opted_out or file.drop  # any other reason would make it count for the version
    elif not (drop := _ODD_NAME if is_odd else _unwanted(file, options)):
        return file
    stop_if_broken(file, drop, reading)
    return File(_legible(file.path) if is_odd else file.path, file.size, drop=drop)


def _legible(name: str) -> str:
    if name.isprintable():
        return name
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", "\\n")


def _unwanted(file: File, options: IngestOptions) -> Drop | None:
    """A file is read unless its name rules out every language that is wanted."""
    is_broken = file.drop and file.drop.reason == "broken" and file.path != "."
    if drop := options.excludes(file.path) or (None if is_broken else file.drop):
        return drop
    language = options.language_of(file.path)
    unreadable = file.drop or options.too_large(file.size, language)
    if unreadable or not options.may_want(file.path):
        return refusal(file.path, language, options) or unreadable
    return None


def refusal(path: str, language: str | None, options: IngestOptions) -> Drop | None:
    if not (drop := options.refuses(path, language)):
        return None
    name = path.rpartition("/")[2]
    return _UNOPENED if ARCHIVE.search(name) or TABLE.search(name) or ".jsonl" in name else drop

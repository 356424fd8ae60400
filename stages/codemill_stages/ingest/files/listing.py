"""Which files of a repository are to be read, and where a partition may end among them.

A partition ends after a file that its name marks, as `cuts.py` describes. An edit therefore moves
only the cuts next to it, and every other partition stays in the cache.
"""

import os
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import cloudpickle

from codemill import Drop, File, FileReader, Reading, Repository, Source, reasons
from codemill.endings import ARCHIVE, JSON_LINES, TABLE
from codemill.toolkit import (
    folders_above,
    grouped,
    is_url,
    on_one_line,
    without_credentials,
)
from codemill_stages.ingest.files.surroundings import folder_served
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers.cuts import Cutter, is_marked

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]|\A/|(\A|/)\.\.(/|\Z)")
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too
_FINER = 4  # small repositories are marked as for partitions of a quarter of the size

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
    #: Whether its last file is marked, and whether a partition may end after it at all.
    is_marked: bool
    is_stop: bool
    is_later: bool | None


class Run(NamedTuple):
    """Listings up to a stop, packed so that the main process never looks at a file."""

    packed: bytes
    reader: FileReader
    #: The bytes to read, and what the run counts for in a partition.
    size: int
    weight: int
    is_marked: bool
    #: False if a survey ended before the next stop.
    is_stop: bool
    #: Of its first file and its last, for messages.
    names: tuple[str, str]

    def listings(self) -> Iterator[Listing]:
        for listing, files in pickle.loads(self.packed):
            yield listing._replace(files=list(map(File._make, files)))


def packed_runs(listings: Iterable[Listing], reader: FileReader) -> Iterator[Run]:
    for group in grouped(listings, attrgetter("is_stop")):
        first, last = group[0], group[-1]
        sizes = [0 if file.drop else file.size for listing in group for file in listing.files]
        size, weight = sum(sizes), sum(sizes) + _ROW_WEIGHT * len(sizes)
        names = f"{first.repo}/{first.files[0].path}", f"{last.repo}/{last.files[-1].path}"
        # Plain tuples pickle several times as fast.
        plain = [(own._replace(files=[]), list(map(tuple, own.files))) for own in group]
        packed = cloudpickle.dumps(plain)
        yield Run(packed, reader, size, weight, last.is_marked, last.is_stop, names)


def by_partition(runs: Iterable[Run], target: int) -> Iterator[list[Run]]:
    """Gather the runs of each partition. Only stops count, so it is the same for any surveys."""
    cutter = Cutter(target)

    def ends_partition(to_stop: list[Run]) -> bool:
        return cutter.ends(sum(run.weight for run in to_stop), to_stop[-1].is_marked)

    groups = grouped(grouped(runs, attrgetter("is_stop")), ends_partition)
    return (list(chain(*group)) for group in groups)


class Lister:
    """Turns repositories into listings."""

    def __init__(self, options: IngestOptions) -> None:
        self.options = options
        self._is_wanted = cache(lambda kind: options.may_want(kind) and not options.excludes(kind))

    def listings(self, repository: Repository, reading: Reading) -> Iterator[Listing]:
        options, source, repo = self.options, reading.source, legible(repository.name)
        opted_out = options.opt_outs.drop_checkout(repo, url_of(repository, source))
        files, around = sorted(repository.files, key=attrgetter("path")), dict[str, list[File]]()
        for place, kind in enumerate(options.alike([file.path for file in files])):
            path, size, _, _, drop = file = files[place]
            folder = folder_served(path) if kind == path else None  # or it is plain source
            if folder is not None and not (drop or options.too_large(size)):
                around.setdefault(folder, []).append(file)
            is_unusual = opted_out or drop or size > options.max_file_size or _is_odd(path)
            if is_unusual or not self._is_wanted(kind):
                files[place] = _judged(file, opted_out, reading, options)
        if listed := set(map(legible, repository.listed)):
            files = [file for file in files if legible(file.path) not in listed]
        for own, is_last_marked, is_stop in _cuts(repo, files, reading.block_size):
            above = _above(own, around)
            yield Listing(
                source,
                repo,
                repository.commit,
                own,
                above,
                is_last_marked,
                is_stop,
                repository.is_later,
            )


def _cuts(repo: str, files: list[File], target: int) -> Iterator[tuple[list[File], bool, bool]]:
    """The files of each listing, with its `is_marked` and `is_stop`."""
    start, weight, seed = 0, 0, crc32(repo.encode())
    for end, file in enumerate(files, start=1):
        weight += (added := _ROW_WEIGHT + (0 if file.drop else file.size))
        marked = is_marked(added, crc32(file.path.encode(), seed), target)
        if marked or weight >= target or end == len(files):
            is_stop = marked or is_marked(weight * _FINER, seed, target)
            yield files[start:end], marked, is_stop
            start, weight = end, 0


def _above(files: Sequence[File], around: Mapping[str, list[File]]) -> list[File]:
    """Those of `around` that speak for the folders that the files are in."""
    if not around:
        return []
    one_in_each = {file.path.rpartition("/")[0]: file.path for file in files if not file.drop}
    folders = (folder for path in one_in_each.values() for folder in folders_above(path))
    return [file for folder in sorted(around.keys() & folders) for file in around[folder]]


def _is_odd(path: str) -> bool:
    may_be = not path.isprintable() or ".." in path or path.startswith("/")
    return may_be and _ODD.search(path) is not None


def is_read(file: File, options: IngestOptions) -> bool:
    """Whether its name and size let it be read."""
    return not (_is_odd(file.path) or _unwanted(file, options))


def _judged(file: File, opted_out: Drop | None, reading: Reading, options: IngestOptions) -> File:
    """The file with a legible path and the `drop` that says the most, unless it is to be read."""
    is_odd = _is_odd(file.path)
    if opted_out or (file.drop and file.drop.reason == reasons.IGNORED):
        drop = opted_out or file.drop  # any other reason would make it count for the version
    elif not (drop := _ODD_NAME if is_odd else _unwanted(file, options)):
        return file
    stop_if_broken(file, drop, reading)
    return File(legible(file.path) if is_odd else file.path, file.size, drop=drop)


def _unwanted(file: File, options: IngestOptions) -> Drop | None:
    """A file is read unless its name rules out every language that is wanted."""
    is_broken = file.drop and file.drop.reason == reasons.BROKEN and file.path != "."
    if drop := options.excludes(file.path) or (None if is_broken else file.drop):
        return drop
    if (may_want := options.may_want(file.path)) and not (
        file.drop or options.too_large(file.size)
    ):
        return None
    language = options.language_of(file.path)
    unreadable = file.drop or options.too_large(file.size, language)
    if unreadable or not may_want:
        return refusal(file.path, language, options) or unreadable
    return None


def refusal(path: str, language: str | None, options: IngestOptions) -> Drop | None:
    if not (drop := options.refuses(path, language)):
        return None
    return _UNOPENED if any(end.search(path) for end in (ARCHIVE, TABLE, JSON_LINES)) else drop


def stop_if_broken(file: File, data: bytes | Drop | None, reading: Reading) -> None:
    if isinstance(data, Drop) and data.reason == reasons.BROKEN and not reading.skip_broken:
        raise fatal(reading.source, f"{legible(file.path)}: {data.detail}")


def origin(repository: Repository, source: Source) -> dict[str, list[str]]:
    """What a version needs beside the name, for an opt-out to match as it does in a `Lister`."""
    repo, url = legible(repository.name), url_of(repository, source)
    return {repo: [without_credentials(url)]} if url else {repo: []} if "/" in repo else {}


def url_of(repository: Repository, source: Source) -> str | None:
    return repository.url or (source.git if source.git and is_url(source.git) else None)


def legible(name: str) -> str:
    if name.isprintable():
        return name
    return on_one_line(os.fsencode(name).decode(errors="backslashreplace"))

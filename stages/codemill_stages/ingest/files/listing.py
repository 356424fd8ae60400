"""Which files of a source are to be read, in runs that become partitions. A worker lists them.

A run ends after a file with a probability of size / target, decided by the hash of its id. An edit
therefore moves only the cuts next to it, and every other partition stays in the cache.
"""

import os
import pickle
import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import cloudpickle

from codemill import Drop, File, Reading, Repository, Source
from codemill.toolkit import is_url, printable, short_id, without_credentials
from codemill_stages.ingest.files.surroundings import folder_served, is_surrounding
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers import ARCHIVE, TABLE

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too

_ODD_NAME = Drop("odd name", "not UTF-8, or not a plain path")
_UNOPENED = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")


class Listed(NamedTuple):
    """A `File` with all that is known without its content. It is read unless it has a `drop`."""

    id: str
    path: str
    #: As far as its name tells.
    language: str | None
    #: Whether its content has a say in that.
    undecided: bool
    size: int
    handle: Any
    key: str | None
    drop: Drop | None

    @property
    def file(self) -> File:
        return File(self.path, self.size, self.handle, self.key, self.drop)


class Run(NamedTuple):
    """Some files of one repository."""

    source: Source
    repo: str
    commit: str | None
    files: list[Listed]
    #: The files that they inherit from, such as a licence.
    around: list[File]


class PackedRun(NamedTuple):
    """A run as the main process holds it, which never looks at single files."""

    data: bytes
    #: The bytes to read, and what the run counts for in a partition.
    size: int
    weight: int
    ends_partition: bool
    #: Of its first file and its last, for messages.
    names: tuple[str, str]

    @classmethod
    def of(cls, run: Run, weight: int, ends_partition: bool) -> "PackedRun":
        first, last = (f"{run.repo}/{run.files[it].path}" for it in (0, -1))
        plain = (*run[:3], list(map(tuple, run.files)), run.around)  # several times as fast
        size = weight - _ROW_WEIGHT * len(run.files)
        return cls(cloudpickle.dumps(plain), size, weight, ends_partition, (first, last))

    def unpacked(self) -> Run:
        source, repo, commit, files, around = pickle.loads(self.data)
        return Run(source, repo, commit, list(map(Listed._make, files)), around)


def might_read(path: str, options: IngestOptions) -> bool:
    return options.may_want(path) or is_surrounding(path)


def stop_if_broken(file: File, data: bytes | Drop | None, reading: Reading) -> None:
    if isinstance(data, Drop) and data.reason == "broken" and not reading.skip_broken:
        raise fatal(reading.source, f"{_legible(file.path)}: {data.detail}")


def _url(repository: Repository, source: Source) -> str | None:
    return repository.url or (source.git if is_url(source.git or "") else None)


def origin(repository: Repository, source: Source) -> dict[str, list[str]]:
    """What a version needs beside the name, for an opt-out to match as it does in `runs_of`."""
    repo, url = _legible(repository.name), _url(repository, source)
    return {repo: [without_credentials(url)]} if url else {repo: []} if "/" in repo else {}


def runs_of(
    repository: Repository, reading: Reading, options: IngestOptions
) -> Iterator[PackedRun]:
    files, repo = sorted(repository.files, key=attrgetter("path")), _legible(repository.name)
    around: dict[str, list[File]] = {}
    opted_out = options.opt_outs.drop_checkout(repo, _url(repository, reading.source))
    for file in files:
        folder = folder_served(file.path)
        if folder is not None and not (file.drop or options.too_large(file.size)):
            around.setdefault(folder, []).append(file)
    own, weight, target = list[Listed](), 0, reading.block_size
    for place, file in enumerate(files, start=1):
        own.append(listed := _listed(file, repo, opted_out, reading, options))
        weight += (added := _ROW_WEIGHT + (0 if listed.drop else listed.size))
        ends = int(listed.id, 16) * target < added << 64 or weight >= 2 * target
        if ends or place == len(files):
            run = Run(reading.source, repo, repository.commit, own, _above(own, around))
            yield PackedRun.of(run, weight, ends)
            own, weight = [], 0


def _above(files: Sequence[Listed], around: dict[str, list[File]]) -> list[File]:
    """Those that speak for the folders that the files are in."""
    found: set[str] = set()
    for folder in {it.path.rpartition("/")[0] for it in files if around and not it.drop}:
        while folder:
            found.update([folder] if folder in around else ())
            folder = folder.rpartition("/")[0]
        found.add("")
    return [file for folder in sorted(found) for file in around.get(folder, ())]


def _listed(
    file: File, repo: str, opted_out: Drop | None, reading: Reading, options: IngestOptions
) -> Listed:
    odd = _is_odd(file.path)
    path = _legible(file.path) if odd else file.path
    possible = (None,) if odd else options.possible(path)
    undecided = possible is None or len(possible) > 1
    language = possible[0] if possible and not undecided else options.language_of(path)
    drop = opted_out or (_ODD_NAME if odd else _unwanted(file, language, possible, options))
    if file.drop and file.drop.reason == "ignored" and not opted_out:
        drop = file.drop  # any other reason would make it count for the version
    known = short_id(reading.source.name or "", repo, path), path, language, undecided
    if not drop:
        return Listed(*known, file.size, file.handle, file.key, None)
    stop_if_broken(file, drop, reading)
    return Listed(*known, file.size, None, None, drop)


def _is_odd(path: str) -> bool:
    if not path.isprintable() and _ODD.search(path):
        return True
    return path[:1] == "/" or (".." in path and ".." in path.split("/"))


def _legible(name: str) -> str:
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", "\\n")


def _unwanted(
    file: File,
    language: str | None,
    possible: Sequence[str | None] | None,
    options: IngestOptions,
) -> Drop | None:
    """A file is read unless its name rules out every language that is wanted."""
    is_broken = file.drop and file.drop.reason == "broken" and file.path != "."
    if drop := options.excludes(file.path) or (None if is_broken else file.drop):
        return drop
    unreadable = file.drop or options.too_large(file.size, language)
    if unreadable or (possible and all(options.refuses(file.path, it) for it in possible)):
        return refusal(file.path, language, options) or unreadable
    return None


def refusal(path: str, language: str | None, options: IngestOptions) -> Drop | None:
    if not (drop := options.refuses(path, language)):
        return None
    name = path.rpartition("/")[2]
    return _UNOPENED if ARCHIVE.search(name) or TABLE.search(name) or ".jsonl" in name else drop

"""Files of repositories: chosen and grouped in the main process, read in a worker.

The bytes that are hashed for the cache key are the very bytes that become documents, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from codemill import BrokenSourceError, Drop, File, FileReader, Load, Reading, Repository, Result
from codemill.syntax import identity_digest
from codemill.toolkit import NotTextError, decode, digest, printable, sha256, short_id, with_lf
from codemill_stages.ingest.builder import PartitionBuilder
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers import ARCHIVE, TABLE
from codemill_stages.ingest.surroundings import Inherited, Surroundings, is_surrounding

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
_LFS = b"version https://git-lfs.github.com/spec/"
_START = 50_000  # characters
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too

_ODD_NAME = Drop("odd name", "not UTF-8, or not a plain path")
_UNOPENED = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")


class _Listed(NamedTuple):
    """A file with all that is known without its content. It is read unless it has a `drop`."""

    id: str
    path: str
    #: As far as its name tells.
    language: str | None
    #: Whether its content has a say in that.
    undecided: bool
    inherited: Inherited
    file: File


@dataclass
class _Run:
    """Some files of one repository."""

    reader: FileReader
    reading: Reading
    repo: str
    commit: str | None
    files: list[_Listed] = field(default_factory=list)

    def contents(self, chosen: Callable[[File], bool]) -> dict[int, bytes | Drop]:
        """Of the chosen among those that are to be read, by their place."""
        files = {
            n: it.file for n, it in enumerate(self.files) if not it.file.drop and chosen(it.file)
        }
        return dict(zip(files, _read([*files.values()], self.reader, self.reading), strict=True))


def might_read(path: str, options: IngestOptions) -> bool:
    return options.may_want(path) or is_surrounding(path)


def _read(files: Sequence[File], reader: FileReader, reading: Reading) -> list[bytes | Drop]:
    try:
        contents = list(reader.read(files, reading)) if files else []
    except BrokenSourceError as error:
        contents = [Drop("broken", str(error))] * len(files)
    if len(contents) != len(files) or not all(isinstance(it, bytes | Drop) for it in contents):
        raise TypeError(
            f"read() of the reader {reader.name} must give bytes or a Drop for each file"
        )
    for file, data in zip(files, contents, strict=True):
        _stop_if_broken(file, data, reading)
    return contents


def _stop_if_broken(file: File, data: bytes | Drop | None, reading: Reading) -> None:
    if isinstance(data, Drop) and data.reason == "broken" and not reading.skip_broken:
        raise fatal(reading.source, f"{_legible(file.path)}: {data.detail}")


class Batcher:
    """Cuts the stream of files into partitions.

    A cut follows a file with a probability of size / target, decided by the hash of its id. An
    edit therefore moves only the cuts next to it, and every other partition stays in the cache.
    """

    def __init__(self, options: IngestOptions, target: int) -> None:
        self._options, self._target = options, target
        self._runs: list[_Run] = []
        self._weight = 0

    def add(self, repository: Repository, reader: FileReader, reading: Reading) -> Iterator[Load]:
        run = None
        for listed in _listing(repository, reader, reading, self._options):
            if not (run and self._runs):
                run = _Run(reader, reading, _legible(repository.name), repository.commit)
                self._runs.append(run)
            run.files.append(listed)
            self._weight += (weight := _ROW_WEIGHT + (0 if listed.file.drop else listed.file.size))
            if int(listed.id, 16) * self._target < weight << 64 or self._weight >= 2 * self._target:
                yield from self.flush()

    def flush(self) -> Iterator[Load]:
        runs, self._runs, self._weight = self._runs, [], 0
        if runs:
            yield Load(partial(_load, runs, self._options), [run.reader for run in runs])


def _listing(
    repository: Repository, reader: FileReader, reading: Reading, options: IngestOptions
) -> Iterator[_Listed]:
    files, repo = sorted(repository.files, key=attrgetter("path")), _legible(repository.name)
    around = [it for it in files if is_surrounding(it.path)]
    around = [it for it in around if not (it.drop or options.too_large(it.size))]
    contents = zip(around, _read(around, reader, reading), strict=True)
    surroundings = Surroundings({it.path: data for it, data in contents if isinstance(data, bytes)})
    for file in files:
        odd = _is_odd(file.path)
        path = _legible(file.path) if odd else file.path
        possible = (None,) if odd else options.possible(path)
        undecided = possible is None or len(possible) > 1
        language = possible[0] if possible and not undecided else options.language_of(path)
        drop = _ODD_NAME if odd else _unwanted(file, language, possible, options)
        _stop_if_broken(file, drop, reading)
        yield _Listed(
            short_id(reading.source.name or "", repo, path),
            path,
            language,
            undecided,
            Inherited() if drop else surroundings.of(path),
            # With `skip`, a file that was broken last time has to be tried again.
            File(path, 0 if options.core_only else file.size, drop=drop)
            if drop
            else file._replace(key=None)
            if reading.skip_broken
            else file,
        )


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
        return _refusal(file.path, language, options) or unreadable
    return None


def _refusal(path: str, language: str | None, options: IngestOptions) -> Drop | None:
    if not (drop := options.refuses(path, language)):
        return None
    name = path.rpartition("/")[2]
    return _UNOPENED if ARCHIVE.search(name) or TABLE.search(name) or ".jsonl" in name else drop


def _load(runs: Sequence[_Run], options: IngestOptions) -> tuple[str, Callable[[], Result]]:
    """Files that come with a key are read only if the partition is not in the cache."""
    contents = [run.contents(lambda file: not file.key) for run in runs]
    hashes = [
        {place: sha256(it) if isinstance(it, bytes) else it for place, it in own.items()}
        for own in contents
    ]
    # An id stands for source, repository and path. With the content, that decides the language.
    described = [
        (run.commit, it.id, it.inherited, it.file.size, it.file.drop or it.file.key or own[place])
        for run, own in zip(runs, hashes, strict=True)
        for place, it in enumerate(run.files)
    ]

    def make() -> Result:
        builder = PartitionBuilder(options)
        for run, own, known in zip(runs, contents, hashes, strict=True):
            own |= run.contents(lambda file: bool(file.key))
            for place, it in enumerate(run.files):
                row = {"source": run.reading.source.name, "repo": run.repo, "commit": run.commit}
                _add(builder, row, it, it.file.drop or own[place], known.get(place), options)
        return builder.result()

    return digest(described, identity_digest()), make


def _add(
    builder: PartitionBuilder,
    row: dict[str, Any],
    listed: _Listed,
    data: bytes | Drop,
    checksum: str | Drop | None,
    options: IngestOptions,
) -> None:
    path, language = listed.path, listed.language
    size = len(data) if isinstance(data, bytes) else listed.file.size or None
    if listed.undecided and not listed.file.drop:
        language = options.language_of(path, _start(data))
        data = _refusal(path, language, options) or data
    row |= {"id": listed.id, "path": path, "language": language}
    if not options.core_only:
        row["size"] = size
    if isinstance(data, Drop):
        return builder.drop(row, Drop(data.reason, printable(data.detail)))
    if drop := options.too_large(len(data), language):  # larger than its reader said
        return builder.drop(row, drop)
    row |= listed.inherited._asdict() | {
        "size": len(data),
        "source_sha256": checksum or sha256(data),
    }
    if data.startswith(_LFS):
        return builder.drop(row, Drop("lfs pointer", "its content is in Git LFS"))
    try:
        return builder.keep(row, data, decode(data, language))
    except NotTextError as error:
        return builder.drop(row, Drop(error.reason, error.detail))


def _start(data: bytes | Drop) -> str:
    """Enough to tell its language, in any encoding. Empty if it is no text."""
    if isinstance(data, bytes):
        with suppress(NotTextError):
            return with_lf(decode(data).text[:_START])
    return ""

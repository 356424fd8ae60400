"""Runs of files become a partition.

The bytes that are hashed for the cache key are the very bytes that become documents, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill import BrokenSourceError, Drop, File, FileReader, Partition, Reading, Result, reasons
from codemill.documents import LATER
from codemill.loading import PartitionCache
from codemill.syntax import TELLING_BYTES, identity_digest
from codemill.toolkit import NotTextError, checksum, decode, digest, printable, with_lf
from codemill_stages.ingest.distinct import Start, once_for_each, rows_where
from codemill_stages.ingest.documents import Documents, short_ids
from codemill_stages.ingest.files.listing import Listing, Run, legible, refusal, stop_if_broken
from codemill_stages.ingest.files.surroundings import Inherited, Surroundings, notice_texts
from codemill_stages.ingest.notices import notice_column
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.disk import read_files
from codemill_stages.ingest.readers.folders import SingleFile

_LFS = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER = Drop("lfs pointer", "its content is in Git LFS")


def partition_of(
    runs: Sequence[Run], reading: Reading, options: IngestOptions, cache: PartitionCache
) -> list[Partition]:
    contents = [_Contents(listing, run.reader) for run in runs for listing in run.listings()]
    _read([own for own in contents if not own.has_keys], reading)
    if found := cache.get(key := _cache_key(contents)):
        return [found]
    if keyed := [own for own in contents if own.has_keys and own.to_read]:
        _read(keyed, reading)
        key = _cache_key(contents)  # no run looks for it if a file failed, so that is tried again
    return [cache.put(key, _documents(contents, options))]


class _Contents:
    """The bytes of a listing's files, and then of those around them."""

    def __init__(self, listing: Listing, reader: FileReader) -> None:
        self.listing, self.reader = listing, reader
        self.files = [*listing.files, *listing.around]
        self.data: list[bytes | Drop | None] = [file.drop for file in self.files]
        self.to_read = [file for file in self.files if not file.drop]
        self.has_keys = all(file.key for file in self.to_read)
        self.is_on_disk = isinstance(reader, SingleFile) and (
            not self.to_read or isinstance(self.to_read[0].handle, str)
        )

    def inherited(self) -> list[Inherited]:
        """By each file, from the folders above it."""
        files = self.listing.files
        if not self.listing.around:
            return [Inherited()] * len(files)
        folders = Surroundings(self._around())
        return [Inherited() if file.drop else folders.of(file.path) for file in files]

    def notices(self) -> Iterator[dict[str, str | None]]:
        source, repo, commit, *_ = self.listing
        contents = {legible(path): data for path, data in self._around().items()}
        for notice in notice_texts(contents):
            yield {"source": source.name, "repo": repo, "commit": commit, **notice}

    def _around(self) -> dict[str, bytes]:
        found = zip(self.listing.around, self.data[len(self.listing.files) :], strict=True)
        return {file.path: data for file, data in found if isinstance(data, bytes)}


def _cache_key(contents: Sequence[_Contents]) -> str:
    """A digest of all that the documents depend on. Files with keys need not have been read."""
    described, read = [], list[bytes]()
    for own in contents:
        source, repo, commit, files, *_ = own.listing
        states = [
            (file.path, file.size, data if isinstance(data, Drop) else file.key)
            for file, data in zip(own.files, own.data, strict=True)
        ]
        described.append([source.name, repo, commit, own.listing.is_later, len(files), states])
        read += () if own.has_keys else [data for data in own.data if isinstance(data, bytes)]
    return digest(described, list(map(len, read)), checksum(b"".join(read)), identity_digest())


def _read(contents: Sequence[_Contents], reading: Reading) -> None:
    """Files on a disk are read together, whatever their source, to keep that disk busy."""
    paths = [file.handle for own in contents if own.is_on_disk for file in own.to_read]
    from_disk = read_files(paths, reading.max_file_size)
    for own in contents:
        found = from_disk
        if own.to_read and not own.is_on_disk:
            at_source = replace(reading, source=own.listing.source)
            found = iter(_through(own.reader, own.to_read, at_source))
        own.data = [file.drop or next(found) for file in own.files]


def _through(reader: FileReader, files: Sequence[File], reading: Reading) -> list[bytes | Drop]:
    try:
        contents = list(reader.read(files, reading))
    except BrokenSourceError as error:
        contents = [Drop(reasons.BROKEN, str(error))] * len(files)
    if len(contents) != len(files) or not all(map(isinstance, contents, repeat((bytes, Drop)))):
        raise TypeError(
            f"read() of the reader {reader.name} must give bytes or a Drop for each file"
        )
    for row in rows_where(map(isinstance, contents, repeat(Drop))):
        stop_if_broken(files[row], contents[row], reading)
    return contents


def _documents(runs: Sequence[_Contents], options: IngestOptions) -> Result:
    listings = [run.listing for run in runs]
    files = [file for listing in listings for file in listing.files]
    read = [data for run in runs for data in run.data[: len(run.listing.files)]]

    def of_runs(values: Sequence[Any], kind: str = "string") -> pa.Array:
        each = (repeat(value, len(own.files)) for value, own in zip(values, listings, strict=True))
        return pa.array(list(chain.from_iterable(each)), kind)

    sources = of_runs([listing.source.name for listing in listings])
    repos = of_runs([listing.repo for listing in listings])
    names = {
        "id": short_ids(sources, repos, pa.array([file.path for file in files])),
        "source": sources,
        "repo": repos,
        "commit": of_runs([listing.commit for listing in listings]),
    }
    inherited = chain.from_iterable(run.inherited() for run in runs)
    result = documents_of(files, read, inherited, names, options)
    columns = notice_column(chain.from_iterable(run.notices() for run in runs), len(files))
    if set(are_later := [listing.is_later for listing in listings]) != {None}:
        columns[LATER] = of_runs(are_later, "bool")
    return replace(result, columns={**result.columns, **columns})


def documents_of(
    files: Sequence[File],
    read: Sequence[bytes | Drop | None],
    inherited: Iterable[Inherited],
    names: dict[str, pa.Array],
    options: IngestOptions,
    *,
    are_revisions: bool = False,
) -> Result:
    """`names` has the columns `id`, `source`, `repo` and `commit`.

    Where content decides the language, one revision of a file decides it for the others.
    """
    paths, languages_of = [file.path for file in files], dict[str, str | None]()

    def judge(row: int, start: Start) -> tuple[str | None, Drop | None]:
        """Only the content of a file whose name leaves its language open can still rule it out."""
        if (possible := options.possible(paths[row])) and len(possible) == 1:
            return possible[0], None
        if not (are_revisions and paths[row] in languages_of):
            languages_of[paths[row]] = options.language_of(paths[row], start())
        language = languages_of[paths[row]]
        return language, None if files[row].drop else refusal(paths[row], language, options)

    verdicts = once_for_each(options.alike(paths), judge, lambda row: _start(read[row]))
    languages, refusals = zip(*verdicts, strict=True)
    contents = [data if isinstance(data, bytes) else b"" for data in read]
    documents = Documents(contents, options)
    documents.drop(refusals)
    documents.drop([None if isinstance(data, bytes) else _legible(data) for data in read])
    documents.drop_large(languages)  # larger than its reader said
    was_read = [row not in documents.drops for row in range(len(files))]
    for row in rows_where(map(bytes.startswith, contents, repeat(_LFS))):
        documents.drops.setdefault(row, _LFS_POINTER)

    facts = (
        names
        | dict(zip(Inherited._fields, zip(*inherited, strict=True), strict=True))
        | {
            "path": paths,
            "language": languages,
            "size": [
                len(data) if isinstance(data, bytes) else file.size or None
                for file, data in zip(files, read, strict=True)
            ],
            "source_sha256": pc.if_else(was_read, documents.hashes, None),
        }
    )
    return documents.result(facts, [True] * len(files), {})


def _legible(drop: Drop | None) -> Drop | None:
    return drop and Drop(drop.reason, printable(drop.detail))


def _start(data: bytes | Drop | None) -> str:
    """Enough to tell its language, in any encoding. Empty if it is no text."""
    if isinstance(data, bytes):
        with suppress(NotTextError):
            return with_lf(decode(data).text[:TELLING_BYTES])
    return ""

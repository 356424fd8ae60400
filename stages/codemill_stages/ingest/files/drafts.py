"""Runs of files as a partition.

The bytes that are hashed for the cache key are the very bytes that become documents, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from codemill import BrokenSourceError, Draft, Drop, File, FileReader, Reading, Result
from codemill.syntax import identity_digest
from codemill.toolkit import NotTextError, checksum, decode, digest, printable, sha256, with_lf
from codemill_stages.ingest.builder import PartitionBuilder
from codemill_stages.ingest.files.listing import Listed, PackedRun, Run, refusal, stop_if_broken
from codemill_stages.ingest.files.surroundings import Surroundings
from codemill_stages.ingest.options import IngestOptions

_LFS = b"version https://git-lfs.github.com/spec/"
_START = 50_000  # characters


class _Contents:
    """Of a run's files, and then of those around them."""

    def __init__(self, run: Run, reader: FileReader, reading: Reading) -> None:
        self.run, self._reader, self._reading = run, reader, replace(reading, source=run.source)
        self._files = [*(it.file for it in run.files), *run.around]
        self.data: list[bytes | Drop | None] = [it.drop for it in self._files]
        self.read(keyed=False)

    def read(self, *, keyed: bool) -> None:
        """Files that come with a key are read only if the partition is not in the cache."""
        places = [n for n, it in enumerate(self._files) if not it.drop and bool(it.key) == keyed]
        contents = _read([self._files[it] for it in places], self._reader, self._reading)
        for place, data in zip(places, contents, strict=True):
            self.data[place] = data

    def described(self) -> list[Any]:
        """With the content, a name decides the language."""
        files = [
            (it.path, it.size, len(data) if isinstance(data, bytes) else data or it.key)
            for it, data in zip(self._files, self.data, strict=True)
        ]
        content = checksum(b"".join(it for it in self.data if isinstance(it, bytes)))
        run = self.run
        return [run.source.name, run.repo, run.commit, len(run.files), files, content]

    def surroundings(self) -> Surroundings:
        around = zip(self.run.around, self.data[len(self.run.files) :], strict=True)
        return Surroundings({it.path: data for it, data in around if isinstance(data, bytes)})


def file_drafts(
    runs: Iterable[tuple[PackedRun, FileReader]], reading: Reading, options: IngestOptions
) -> Iterator[Draft]:
    """The one partition of these runs."""
    contents = [_Contents(run.unpacked(), reader, reading) for run, reader in runs]

    def key() -> str:
        return digest([it.described() for it in contents], identity_digest())

    def make() -> tuple[str, Result]:
        builder, failed = PartitionBuilder(options), False
        for own in contents:
            unread = [place for place, data in enumerate(own.data) if data is None]
            own.read(keyed=True)
            failed |= any(isinstance(own.data[place], Drop) for place in unread)
            _add_run(builder, own, options)
        # A file that could not be read is tried again, since no run looks for this other key.
        return key() if failed else sound, builder.result()

    sound = key()
    yield Draft([sound], make)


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
        stop_if_broken(file, data, reading)
    return contents


def _add_run(builder: PartitionBuilder, contents: _Contents, options: IngestOptions) -> None:
    run, surroundings = contents.run, contents.surroundings()
    shared = {"source": run.source.name, "repo": run.repo, "commit": run.commit}
    for listed, data in zip(run.files, contents.data, strict=False):
        assert data is not None
        _add(builder, shared.copy(), listed, data, surroundings, options)


def _add(
    builder: PartitionBuilder,
    row: dict[str, Any],
    listed: Listed,
    data: bytes | Drop,
    surroundings: Surroundings,
    options: IngestOptions,
) -> None:
    path, language = listed.path, listed.language
    size = len(data) if isinstance(data, bytes) else listed.size or None
    if listed.undecided and not listed.drop:
        language = options.language_of(path, _start(data))
        data = refusal(path, language, options) or data
    row |= {"id": listed.id, "path": path, "language": language, "size": size}
    if isinstance(data, Drop):
        return builder.drop(row, Drop(data.reason, printable(data.detail)))
    if drop := options.too_large(len(data), language):  # larger than its reader said
        return builder.drop(row, drop)
    row.update(surroundings.of(path)._asdict(), size=len(data), source_sha256=sha256(data))
    if data.startswith(_LFS):
        return builder.drop(row, Drop("lfs pointer", "its content is in Git LFS"))
    try:
        return builder.keep(row, data, decode(data))
    except NotTextError as error:
        return builder.drop(row, Drop(error.reason, error.detail))


def _start(data: bytes | Drop) -> str:
    """Enough to tell its language, in any encoding. Empty if it is no text."""
    if isinstance(data, bytes):
        with suppress(NotTextError):
            return with_lf(decode(data).text[:_START])
    return ""

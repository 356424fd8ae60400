"""What a worker finds out about sources of files, and tells the main process."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from logging.handlers import BufferingHandler
from sys import maxsize
from typing import Any, NamedTuple

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository, Source
from codemill.toolkit import is_url
from codemill_stages.ingest.files.listing import Run, origin, runs_of
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers.folders import SingleFile

log = logging.getLogger("codemill_stages.ingest")  # above those of the readers

_NO_READER = SingleFile()  # for a source that gives nothing but a row in the ledger


class Unlisted(NamedTuple):
    """A source, or with a handle one of the `inner` repositories in it."""

    source: Source
    reader: FileReader
    handle: Any = None


@dataclass
class Surveyed:
    """What listing one source has given."""

    runs: list[Run] = field(default_factory=list)
    #: Its `rev`, or the `commits` of the checkouts in it.
    pins: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, list[str]] = field(default_factory=dict)
    #: What follows its runs.
    inner: list[Unlisted] = field(default_factory=list)


def survey(
    batch: Sequence[Unlisted], reading: Reading, options: IngestOptions
) -> tuple[list[Surveyed], list[str]]:
    """With the warnings that listing them gave, since nobody may see what a worker prints."""
    with _warnings() as records:
        found = [_survey(own, replace(reading, source=own.source), options) for own in batch]
        return found, [record.getMessage() for record in records]


def _survey(unlisted: Unlisted, reading: Reading, options: IngestOptions) -> Surveyed:
    found, (source, reader, handle) = Surveyed(), unlisted
    if is_url(source.git or "") and options.opt_outs.drop_checkout(source.name or "", source.git):
        unfetched = Repository(source.name or "", [File(".")])
        return Surveyed(list(runs_of(unfetched, reader, reading, options)))
    try:
        if handle is None and (revision := reader.revision(source)):
            found.pins, reading = {"rev": revision}, pinned(reading, revision)
        listing = reader.repositories if handle is None else partial(reader.repositories_at, handle)
        for repository in listing(reading):
            if repository.commit and reading.source.git:
                found.pins = {"rev": repository.commit}
            elif repository.commit:
                found.pins.setdefault("commits", {})[repository.name] = repository.commit
            found.origins |= origin(repository, source)
            found.runs += runs_of(repository, reader, reading, options)
            found.inner += (Unlisted(reading.source, reader, inner) for inner in repository.inner)
    except BrokenSourceError as error:
        found.runs.append(broken(error, reading, options))
    return found


def pinned(reading: Reading, revision: str) -> Reading:
    return replace(reading, source=reading.source.model_copy(update={"rev": revision}))


def broken(error: BrokenSourceError, reading: Reading, options: IngestOptions) -> Run:
    """The row in the ledger for the rest of a source, if the run is to go on without that."""
    source = reading.source
    if not reading.skip_broken:
        raise fatal(source, str(error)) from None
    drop = Drop("broken", str(error).replace(source.location, "it"))
    return next(
        runs_of(Repository(source.name or "", [File(".", drop=drop)]), _NO_READER, reading, options)
    )


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    handler, propagated = BufferingHandler(maxsize), log.propagate
    log.addHandler(handler)
    log.propagate = False
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
        log.propagate = propagated

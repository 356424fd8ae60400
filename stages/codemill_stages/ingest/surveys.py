"""What a worker finds out about sources of files, and tells the main process."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from logging.handlers import BufferingHandler
from sys import maxsize
from typing import Any

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository, Source
from codemill.toolkit import is_url
from codemill_stages.ingest.listing import PackedRun, runs_of
from codemill_stages.ingest.options import IngestOptions, fatal

log = logging.getLogger(__package__)


@dataclass
class Surveyed:
    """Of one source."""

    runs: list[PackedRun] = field(default_factory=list)
    #: Its `rev`, or the `commits` of the checkouts in it.
    pins: dict[str, Any] = field(default_factory=dict)


def survey(
    sources: Sequence[tuple[Source, FileReader]], reading: Reading, options: IngestOptions
) -> tuple[list[Surveyed], list[str]]:
    """With the warnings that listing them gave, since nobody may see what a worker prints."""
    with _warnings() as records:
        found = [_survey(reader, replace(reading, source=it), options) for it, reader in sources]
        return found, [record.getMessage() for record in records]


def _survey(reader: FileReader, reading: Reading, options: IngestOptions) -> Surveyed:
    found, source = Surveyed(), reading.source
    if is_url(source.git or "") and options.opt_outs.drop_checkout(source.name or "", source.git):
        unfetched = Repository(source.name or "", [File(".")])
        return Surveyed(list(runs_of(unfetched, reading, options)))
    try:
        if revision := reader.revision(reading.source):
            found.pins, reading = {"rev": revision}, pinned(reading, revision)
        for repository in reader.repositories(reading):
            if repository.commit and reading.source.git:
                found.pins = {"rev": repository.commit}
            elif repository.commit:
                found.pins.setdefault("commits", {})[repository.name] = repository.commit
            found.runs += runs_of(repository, reading, options)
    except BrokenSourceError as error:
        found.runs.append(broken(error, reading, options))
    return found


def pinned(reading: Reading, revision: str) -> Reading:
    return replace(reading, source=reading.source.model_copy(update={"rev": revision}))


def broken(error: BrokenSourceError, reading: Reading, options: IngestOptions) -> PackedRun:
    """The row in the ledger for the rest of a source, if the run is to go on without that."""
    source = reading.source
    if not reading.skip_broken:
        raise fatal(source, str(error)) from None
    drop = Drop("broken", str(error).replace(source.location, "it"))
    return next(runs_of(Repository(source.name or "", [File(".", drop=drop)]), reading, options))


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

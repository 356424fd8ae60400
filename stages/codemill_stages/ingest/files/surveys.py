"""What a worker finds out about sources of files, and tells the main process."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from logging.handlers import BufferingHandler
from sys import maxsize
from typing import Any, NamedTuple

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository, reasons
from codemill.toolkit import add_origins, is_url
from codemill_stages.ingest.expansion import Single
from codemill_stages.ingest.files.listing import (
    Lister,
    Listing,
    Run,
    legible,
    origin,
    packed_runs,
    url_of,
)
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers.folders import SingleFile

log = logging.getLogger("codemill_stages.ingest")  # above those of the readers

_NO_READER = SingleFile()  # for a source that gives nothing but a row in the ledger


class Unlisted(NamedTuple):
    """A source, or with a handle one of the `inner` repositories in it."""

    single: Single
    reader: FileReader
    handle: Any = None


class Checkout(NamedTuple):
    """A repository whose history is to be read."""

    single: Single
    repo: str
    store: str
    head: str


@dataclass
class Pins:
    """What a version records so that the same can be read again."""

    #: By source: its `rev`, or the `commits` of the checkouts in it.
    of_source: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By repository: the URLs that it came from.
    origins: dict[str, list[str]] = field(default_factory=dict)
    checkouts: list[Checkout] = field(default_factory=list)

    def pin(self, name: str, rev: str | None = None, commits: dict[str, str] | None = None) -> None:
        if rev:
            self.of_source.setdefault(name, {})["rev"] = rev
        if commits:
            self.of_source.setdefault(name, {}).setdefault("commits", {}).update(commits)

    def update(self, other: "Pins") -> None:
        for name, pins in other.of_source.items():
            self.pin(name, **pins)
        add_origins(self.origins, other.origins)
        self.checkouts += other.checkouts


class Surveyed(NamedTuple):
    #: In order: runs, and between them any inner repositories that are still to be listed.
    found: list[Run | list[Unlisted]]
    pins: Pins
    #: Nobody may see what a worker logs.
    warnings: list[str]


def survey(batch: Sequence[Unlisted], reading: Reading, options: IngestOptions) -> Surveyed:
    """List sources that have the same reader."""
    found, pins, lister = list[Run | list[Unlisted]](), Pins(), Lister(options)
    with _warnings() as records:
        items = (item for own in batch for item in _listed(own, lister, pins, reading))
        for kind, group in groupby(items, type):
            alike: list[Any] = list(group)
            found += packed_runs(alike, batch[0].reader) if kind is Listing else [alike]
        return Surveyed(found, pins, [record.getMessage() for record in records])


def _listed(
    unlisted: Unlisted, lister: Lister, pins: Pins, reading: Reading
) -> Iterator[Listing | Unlisted]:
    single, reader, handle = unlisted
    name, reading = single.name, replace(reading, source=(source := single.source))
    if is_url(source.git or "") and lister.options.opt_outs.drop_checkout(name, source.git):
        yield from lister.listings(Repository(name, [File(".")]), reading)  # it is not fetched
        return
    try:
        if handle is None and (revision := reader.revision(source)):
            reading = pinned(reading, revision, pins)
            single = single._replace(entry=reading.source)
        listing = reader.repositories if handle is None else partial(reader.repositories_at, handle)
        for repository in listing(reading):
            if repository.commit and source.git:
                pins.pin(name, rev=repository.commit)
            elif repository.commit:
                pins.pin(name, commits={repository.name: repository.commit})
            add_origins(pins.origins, origin(repository, source))
            if source.history and repository.store and repository.commit:
                repo = legible(repository.name)
                if not lister.options.opt_outs.drop_checkout(repo, url_of(repository, source)):
                    pins.checkouts.append(
                        Checkout(single, repo, repository.store, repository.commit)
                    )
            yield from lister.listings(repository, reading)
            yield from (Unlisted(single, reader, inner) for inner in repository.inner)
    except BrokenSourceError as error:
        yield from lister.listings(_rest_of(error, reading), reading)


def pinned(reading: Reading, revision: str, pins: Pins) -> Reading:
    """Record a source's revision, and have the source read at that one."""
    pins.pin(reading.source.name or "", rev=revision)
    return replace(reading, source=reading.source.model_copy(update={"rev": revision}))


def broken(error: BrokenSourceError, reading: Reading, options: IngestOptions) -> Run:
    """The row in the ledger for the rest of a source of rows."""
    listings = Lister(options).listings(_rest_of(error, reading), reading)
    return next(packed_runs(listings, _NO_READER))


def _rest_of(error: BrokenSourceError, reading: Reading) -> Repository:
    """Stands for what could not be listed, if the run is to go on without that."""
    source = reading.source
    if not reading.skip_broken:
        raise fatal(source, str(error)) from None
    drop = Drop(reasons.BROKEN, str(error).replace(source.location, "it"))
    return Repository(source.name or "", [File(".", drop=drop)])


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

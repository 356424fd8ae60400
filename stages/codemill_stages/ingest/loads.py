"""One pass over the sources, which gives the work for the workers. It only plans.

Workers list the sources of files, and their runs are gathered into partitions here. A source of
rows is split into parts, each of which a worker reads by itself.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, starmap
from typing import Any, cast

from codemill import (
    Block,
    BrokenSourceError,
    Draft,
    FileReader,
    InputContext,
    Load,
    Part,
    Reader,
    Reading,
    RowReader,
    Source,
)
from codemill.source import find_reader
from codemill.toolkit import Origins, is_url
from codemill_stages.ingest.files import file_drafts
from codemill_stages.ingest.kept import kept_names
from codemill_stages.ingest.listing import PackedRun, might_read
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import reader_name
from codemill_stages.ingest.readers.disk import stored_size
from codemill_stages.ingest.readers.folders import SingleFile
from codemill_stages.ingest.readers.versions import Version, origins_of
from codemill_stages.ingest.records import block_drafts
from codemill_stages.ingest.surveys import Unlisted, broken, pinned, survey

log = logging.getLogger(__name__)

_MOST_SOURCES = 100  # in one survey
#: One process unpacks a stream about as fast as so many workers make documents of it.
_FED_BY_ONE = 8
_EXPANSION = 5  # of compressed code
_NO_READER = SingleFile()  # for a source that gives nothing but a row in the ledger


class Loads:
    def __init__(
        self, sources: Sequence[Source], options: IngestOptions, target: int, context: InputContext
    ) -> None:
        self._options, self._target, self._context = options, target, context
        #: Each task puts its own source in.
        self._reading = Reading(
            sources[0],
            block_size=target,
            max_file_size=options.largest_read,
            max_row_size=options.max_row_size,
            max_expansion=options.max_expansion,
            skip_broken=options.on_error == "skip",
            wants=partial(might_read, options=options),
            scratch=context.scratch,
            downloads=context.downloads,
            own_folders=context.own_folders,
            edition=options.edition,
            shelf=context.shelf,
            keep=tuple(kept_names(options.keep).values()),
        )
        self._plain_reader = cache(lambda name: find_reader(name)())
        self._sources = [(source, self._reader(source)) for source in sources]
        of_rows = (it for it, reader in self._sources if isinstance(reader, RowReader))
        self._bytes_of_rows = sum(stored_size(it.path) or 0 for it in of_rows)
        #: By source: its `rev`, or the `commits` of the checkouts in it.
        self.pins: dict[str | None, dict[str, Any]] = {}
        self.origins: dict[str, list[str]] = {}

    def __iter__(self) -> Iterator[Load]:
        for has_rows, sources in groupby(self._sources, lambda it: isinstance(it[1], RowReader)):
            if not has_rows:
                yield from self._gathered(self._runs(starmap(Unlisted, sources)))
                continue
            for source, reader in sources:
                yield from self._of_rows(cast(RowReader, reader), source)

    def _reader(self, source: Source) -> Reader:
        name = reader_name(source)
        return find_reader(name)(**source.options) if source.options else self._plain_reader(name)

    def _runs(self, unlisted: Iterable[Unlisted]) -> Iterator[tuple[PackedRun, FileReader]]:
        """What has to be fetched is listed here, where the user's credentials are."""
        for is_remote, alike in groupby(unlisted, lambda it: _is_remote(it.source)):
            own = list(alike)
            step = min(_MOST_SOURCES, len(own) // (8 * self._context.workers))
            step = 1 if is_remote else max(step, 1)
            batches = [own[at : at + step] for at in range(0, len(own), step)]
            surveys = (partial(survey, it, self._reading, self._options) for it in batches)
            size = _EXPANSION * sum(stored_size(it.source.path) or 0 for it in own)
            results = (it() for it in surveys) if is_remote else self._context.survey(surveys, size)
            for batch, (found, warnings) in zip(batches, results, strict=True):
                for warning in warnings:
                    log.warning("%s", warning)
                for (source, reader, _), surveyed in zip(batch, found, strict=True):
                    self._pin(source, surveyed.pins)
                    self._note(surveyed.origins)
                    yield from ((run, reader) for run in surveyed.runs)
                    yield from self._runs(surveyed.inner)

    def _note(self, origins: Origins) -> None:
        for repo, urls in origins.items():
            self.origins[repo] = sorted({*self.origins.get(repo, ()), *urls})

    def _pin(self, source: Source, pins: dict[str, Any]) -> None:
        if pins and (own := self.pins.setdefault(source.name, pins)) is not pins:
            own.setdefault("commits", {}).update(pins.get("commits", {}))

    def _gathered(self, runs: Iterable[tuple[PackedRun, FileReader]]) -> Iterator[Load]:
        pending, weight = list[tuple[PackedRun, FileReader]](), 0
        for run, reader in runs:
            if pending and weight + run.weight > 3 * self._target:
                yield self._of_files(pending)
                pending, weight = [], 0
            pending.append((run, reader))
            weight += run.weight
            if run.ends_partition or weight >= 2 * self._target:
                yield self._of_files(pending)
                pending, weight = [], 0
        if pending:
            yield self._of_files(pending)

    def _of_files(self, runs: Sequence[tuple[PackedRun, FileReader]]) -> Load:
        return Load(
            partial(file_drafts, runs, self._reading, self._options),
            [reader for _, reader in runs],
            f"the files from {runs[0][0].names[0]} to {runs[-1][0].names[1]}",
            sum(run.weight for run, _ in runs),
        )

    def _of_rows(self, reader: RowReader, source: Source) -> Iterator[Load]:
        reading = replace(self._reading, source=source)
        try:
            if revision := reader.revision(source):
                self.pins[source.name], reading = {"rev": revision}, pinned(reading, revision)
            if isinstance(reader, Version):
                self._note(origins_of(reading.source))
            part = None
            for part in reader.parts(reading, self._context.survey):
                yield from self._of_part(part, reader, reading)
            if part is None:
                yield from self._of_part(Part(size=stored_size(source.path)), reader, reading)
        except BrokenSourceError as error:
            yield self._of_files([(broken(error, reading, self._options), _NO_READER)])

    def _of_part(self, part: Part, reader: RowReader, reading: Reading) -> Iterator[Load]:
        """If others would wait for the worker that had it, it is unpacked here for them all."""
        where = f"{reading.source.location}, from row "
        share = 2 * self._bytes_of_rows / min(self._context.workers, _FED_BY_ONE)
        if part.size is not None and (part.size <= 2 * self._target or part.size < share):
            read = partial(_part_drafts, part, reader, reading, self._options)
            yield Load(read, [reader], f"{where}{part.first:,}", part.size)
            return
        for block in _blocks(part, reader, reading):
            size = len(block.handle) if isinstance(block.handle, bytes) else self._target
            read = partial(block_drafts, [block], reader, reading, self._options)
            yield Load(read, [reader], f"{where}{block.first:,}", size)


def _is_remote(source: Source) -> bool:
    return not source.path and (not source.git or is_url(source.git))


def _blocks(part: Part, reader: RowReader, reading: Reading) -> Iterable[Block]:
    return reader.blocks(reading) if part.handle is None else reader.blocks_of(part, reading)


def _part_drafts(
    part: Part, reader: RowReader, reading: Reading, options: IngestOptions
) -> Iterator[Draft]:
    try:
        yield from block_drafts(_blocks(part, reader, reading), reader, reading, options)
    except BrokenSourceError as error:
        yield from file_drafts([(broken(error, reading, options), _NO_READER)], reading, options)

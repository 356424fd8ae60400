"""One pass over the sources, which gives the work for the workers. It only plans.

Workers list the sources of files, and their runs are gathered into partitions here. A source of
rows is split into parts, each of which a worker reads by itself.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, starmap
from typing import Any, Literal, TypeVar, cast

from codemill import (
    Block,
    BrokenSourceError,
    Bundle,
    Draft,
    FileReader,
    InputContext,
    Load,
    Part,
    Reader,
    Reading,
    Repository,
    RowReader,
    Source,
)
from codemill.source import find_reader
from codemill.syntax import identity_digest
from codemill.toolkit import Origins, digest, is_url
from codemill_stages.ingest.columns.kept import kept_names
from codemill_stages.ingest.files.drafts import file_drafts
from codemill_stages.ingest.files.listing import PackedRun, might_read, origin
from codemill_stages.ingest.files.surveys import Unlisted, broken, pinned, survey
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import BY_ENDING, reader_name
from codemill_stages.ingest.readers.cuts import Cutter
from codemill_stages.ingest.readers.disk import stored_size
from codemill_stages.ingest.readers.folders import SingleFile
from codemill_stages.ingest.readers.versions import Version, origins_of
from codemill_stages.ingest.records import block_drafts

T = TypeVar("T")

log = logging.getLogger(__name__)

_MOST_SOURCES = 100  # in one survey
#: One process unpacks a stream about as fast as so many workers make documents of it.
_FED_BY_ONE = 8
_PLENTY = 64  # files of a size, which keep the workers busy without being split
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
            shelf=context.shelf,
            keep=tuple(kept_names(options.keep).values()),
        )
        self._plain_reader = cache(lambda name: find_reader(name)())
        self._sources = [(source, self._reader(source)) for source in sources]
        streams = (it for it, reader in self._sources if _way(it, reader) != "surveyed")
        self._streamed_bytes = sum(stored_size(it) or 0 for it in streams)
        #: By source: its `rev`, or the `commits` of the checkouts in it.
        self.pins: dict[str | None, dict[str, Any]] = {}
        self.origins: dict[str, list[str]] = {}

    def __iter__(self) -> Iterator[Load | Bundle]:
        for way, sources in groupby(self._sources, lambda it: _way(*it)):
            if way == "rows":
                for source, reader in sources:
                    loads = self._of_rows(cast(RowReader, reader), source)
                    yield from (
                        [self._bundle([(source, reader)], loads)] if _key_of(source) else loads
                    )
            elif way == "archives":
                for group in _groups(starmap(Unlisted, sources), self._target):
                    for source, _, _ in group:  # no survey of them comes back to this process
                        self._note(origin(Repository(source.name or "", []), source))
                    yield self._bundle([it[:2] for it in group], self._of_archives(group))
            else:
                yield from self._surveyed(starmap(Unlisted, sources))

    def _bundle(self, sources: Sequence[tuple[Source, Reader]], loads: Iterable[Load]) -> Bundle:
        """Its loads may never be gone through, so they can leave no pins or origins."""
        described = [(_key_of(it), it.model_dump(mode="json")) for it, _ in sources]
        key = digest(described, self._target, self._options.opt_outs.key, identity_digest())
        return Bundle(key, [reader for _, reader in sources], loads)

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
            size = _EXPANSION * sum(stored_size(it.source) or 0 for it in own)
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

    def _surveyed(self, unlisted: Iterable[Unlisted]) -> Iterator[Load]:
        return map(self._of_files, _gathered(self._runs(unlisted), self._target))

    def _survey(self, functions: Iterable[Callable[[], T]], size: int = 0) -> Iterator[T]:
        """A little of each of many files is much, and so for the workers."""
        return self._context.survey(functions, max(size, self._streamed_bytes))

    def _is_for_one(self, size: int) -> bool:
        """Whether the others have enough to do while one worker goes through so many bytes."""
        share = 2 * self._streamed_bytes / min(self._context.workers, _FED_BY_ONE)
        return size <= 2 * self._target or size < share

    def _of_archives(self, group: Sequence[Unlisted]) -> Iterator[Load]:
        size = sum(stored_size(it.source) or 0 for it in group)
        if self._is_for_one(size):
            read = partial(_archive_drafts, group, self._reading, self._options)
            yield Load(read, [it.reader for it in group], group[0].source.location, size)
        else:
            yield from self._surveyed(group)

    def _of_files(self, runs: Sequence[tuple[PackedRun, FileReader]]) -> Load:
        return Load(
            partial(file_drafts, runs, self._reading, self._options),
            [reader for _, reader in runs],
            f"the files from {runs[0][0].names[0]} to {runs[-1][0].names[1]}",
            sum(run.size for run, _ in runs),
        )

    def _of_rows(self, reader: RowReader, source: Source) -> Iterator[Load]:
        reading = replace(self._reading, source=source)
        try:
            if revision := reader.revision(source):
                self.pins[source.name], reading = {"rev": revision}, pinned(reading, revision)
            if isinstance(reader, Version):
                self._note(origins_of(reading.source))
            part, size = None, stored_size(source)
            is_small = size and size * max(_PLENTY, self._context.workers) <= self._streamed_bytes
            for part in () if is_small else reader.parts(reading, self._survey):
                yield from self._of_part(part, reader, reading)
            if part is None:
                yield from self._of_part(Part(size=size), reader, reading)
        except BrokenSourceError as error:
            yield self._of_files([(broken(error, reading, self._options), _NO_READER)])

    def _of_part(self, part: Part, reader: RowReader, reading: Reading) -> Iterator[Load]:
        """If others would wait for the worker that had it, it is unpacked here for them all."""
        where = f"{reading.source.location}, from row "
        if part.size is not None and self._is_for_one(part.size):
            read = partial(_part_drafts, part, reader, reading, self._options)
            yield Load(read, [reader], f"{where}{part.first:,}", part.size)
            return
        for block in _blocks(part, reader, reading):
            size = len(block.handle) if isinstance(block.handle, bytes) else self._target
            read = partial(block_drafts, [block], reader, reading, self._options)
            yield Load(read, [reader], f"{where}{block.first:,}", size)


def _way(source: Source, reader: Reader) -> Literal["rows", "archives", "surveyed"]:
    if isinstance(reader, RowReader):
        return "rows"
    return "archives" if _key_of(source) else "surveyed"


def _key_of(source: Source) -> str | None:
    """Of an archive or a data file whose store vouches for its content."""
    key = source.original.key
    return key if key and reader_name(source) in BY_ENDING else None


def _groups(archives: Iterable[Unlisted], target: int) -> Iterator[list[Unlisted]]:
    """Small ones share partitions. Their names say where a group ends, so an edit moves none."""
    group, cutter = [], Cutter(target)
    for it in archives:
        group.append(it)
        if cutter.ends_with(
            _EXPANSION * (stored_size(it.source) or 0), str(it.source.name).encode()
        ):
            yield group
            group = []
    if group:
        yield group


def _gathered(
    runs: Iterable[tuple[PackedRun, FileReader]], target: int
) -> Iterator[list[tuple[PackedRun, FileReader]]]:
    """The runs of each partition."""
    pending, weight = list[tuple[PackedRun, FileReader]](), 0
    for run, reader in runs:
        if pending and weight + run.weight > 3 * target:
            yield pending
            pending, weight = [], 0
        pending.append((run, reader))
        weight += run.weight
        if run.ends_partition or weight >= 2 * target:
            yield pending
            pending, weight = [], 0
    if pending:
        yield pending


def _archive_drafts(
    group: Sequence[Unlisted], reading: Reading, options: IngestOptions
) -> Iterator[Draft]:
    found, _ = survey(group, reading, options)
    runs = ((run, it.reader) for it, own in zip(group, found, strict=True) for run in own.runs)
    for own in _gathered(runs, reading.block_size):
        yield from file_drafts(own, reading, options)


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

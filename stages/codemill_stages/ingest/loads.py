"""One pass over the sources, each through its reader, which gives the work for the workers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from codemill import (
    BrokenSourceError,
    Drop,
    File,
    FileReader,
    InputContext,
    Load,
    Reader,
    Reading,
    Repository,
    RowReader,
    Source,
)
from codemill.source import find_reader
from codemill_stages.ingest.files import Batcher, might_read
from codemill_stages.ingest.options import IngestOptions, fatal
from codemill_stages.ingest.readers import reader_name
from codemill_stages.ingest.readers.folders import SingleFile
from codemill_stages.ingest.records import block_load


class Loads:
    def __init__(self, options: IngestOptions, target: int, context: InputContext) -> None:
        self._options, self._batcher = options, Batcher(options, target)
        self._reading = partial(
            Reading,
            block_size=target,
            max_file_size=options.largest_read,
            max_row_size=options.max_row_size,
            max_expansion=options.max_expansion,
            skip_broken=options.on_error == "skip",
            wants=partial(might_read, options=options),
            scratch=context.scratch,
            downloads=context.downloads,
            own_folders=context.own_folders,
        )
        self._no_reader = SingleFile()  # for a source that gives nothing but a row in the ledger
        self._plain_reader = cache(lambda name: find_reader(name)())
        #: By source: its `rev`, or the `commits` of the checkouts in it.
        self.pins: dict[str | None, dict[str, Any]] = {}

    def of(self, sources: Sequence[Source]) -> Iterator[Load]:
        for source in sources:
            reading = self._reading(source)
            try:
                yield from self._source(self._reader(source), reading)
            except BrokenSourceError as error:
                if not reading.skip_broken:
                    raise fatal(source, str(error)) from None
                drop = Drop("broken", str(error).replace(source.location, "it"))
                broken = Repository(source.name or "", [File(".", drop=drop)])
                yield from self._batcher.add(broken, self._no_reader, reading)
        yield from self._batcher.flush()

    def _reader(self, source: Source) -> Reader:
        name = reader_name(source)
        return find_reader(name)(**source.options) if source.options else self._plain_reader(name)

    def _source(self, reader: Reader, reading: Reading) -> Iterable[Load]:
        source = reading.source
        if revision := reader.revision(source):
            self.pins[source.name] = {"rev": revision}
            reading = replace(reading, source=source.model_copy(update={"rev": revision}))
        if isinstance(reader, RowReader):
            yield from self._batcher.flush()  # so that the documents stay in the sources' order
            for block in reader.blocks(reading):
                yield block_load(block, reader, reading, self._options)
            return
        assert isinstance(reader, FileReader)
        for repository in reader.repositories(reading):
            if repository.commit and source.git:
                self.pins[source.name] = {"rev": repository.commit}
            elif repository.commit:
                commits = self.pins.setdefault(source.name, {}).setdefault("commits", {})
                commits[repository.name] = repository.commit
            yield from self._batcher.add(repository, reader, reading)

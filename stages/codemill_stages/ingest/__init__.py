"""The `ingest` stage: every kind of source in, partitions of documents out."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from codemill.documents import DOCUMENT
from codemill.errors import CodemillError
from codemill.files import json_bytes
from codemill.options import Amount
from codemill.stage import Context, GlobalStage, Load
from codemill.store.partition import Partition
from codemill_stages.ingest import archives, folders, git, tables
from codemill_stages.ingest.files import Batcher, files_of, might_read
from codemill_stages.ingest.identity import source_digests, with_unique_ids
from codemill_stages.ingest.jsonl import jsonl_loads
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.records import useful_columns
from codemill_stages.ingest.sources import (
    ARCHIVE,
    JSONL,
    TABLE,
    BrokenSourceError,
    Source,
    changed,
    expand,
)
from codemill_stages.ingest.trees import Tree, broken_tree

log = logging.getLogger(__name__)

__all__ = ["Ingest", "Source"]


class Ingest(GlobalStage, IngestOptions):
    """Read the sources. Every recipe starts with it; list it only to set its options."""

    writes: ClassVar = tuple(DOCUMENT.names)
    publishes: ClassVar = ("sources",)
    cached: ClassVar = False

    #: Filled in from the recipe's own `sources`.
    sources: tuple[Source, ...] = Field((), exclude=True)
    # Large enough that a task's overhead vanishes, small enough that an edit redoes little.
    partition_size: Amount = Field(
        4_000_000, le=10**8, exclude=True, description="Bytes of text in a task. Changes no result."
    )

    def local_paths(self) -> Sequence[str]:
        return [it.location for it in expand(self.sources, ()) if os.path.isabs(it.location)]

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        sources = expand(self.sources, context.own_folders)
        options = IngestOptions(
            **{name: getattr(self, name) for name in IngestOptions.model_fields}
        )
        reading = _Reading(options, self.partition_size, context)
        loaded = with_unique_ids(context.load(reading.loads(sources)), context)

        digests = source_digests(loaded)
        described = [{"name": it.name, "sha256": digests.get(it.name or "")} for it in sources]
        pinned = []
        for source, description in zip(sources, described, strict=True):
            pins = reading.pins.get(source.name, {})
            description |= pins
            pinned.append(source.pinned(**pins))
        context.publish("sources", {"sources.json": json_bytes(described)})
        context.record_provenance(sources=pinned)
        if any(
            source.path and "commits" in reading.pins.get(source.name, {}) for source in sources
        ):
            log.info(
                "ingest: checkouts are read as committed; `worktree: true` reads them as on disk"
            )
        return loaded


class _Reading:
    """One pass over the sources."""

    def __init__(self, options: IngestOptions, target: int, context: Context) -> None:
        self._options, self._target, self._context = options, target, context
        self._batcher = Batcher(options, target)
        #: By source: its `rev`, or the `commits` of the checkouts in it.
        self.pins: dict[str | None, dict[str, Any]] = {}

    def loads(self, sources: Sequence[Source]) -> Iterator[Load]:
        for source in sources:
            try:
                before = _state(source)
                yield from self._source(source)
                if _state(source) != before:
                    raise changed(source.location)
            except BrokenSourceError as error:
                if self._options.on_error == "fail":
                    raise CodemillError(
                        f"{source.location}: {str(error).rstrip('.')}. Mend that source, or go on "
                        "without it: --set ingest.on_error=skip"
                    ) from None
                problem = str(error).replace(source.location, "it")
                yield from self._files(source, [broken_tree(source.name or "", problem)])
        yield from self._batcher.flush()

    def _source(self, source: Source) -> Iterator[Load]:
        options, context, path = self._options, self._context, source.location
        if source.git:
            yield from self._files(source, git.source_trees(source, options, context.downloads))
        elif source.path and os.path.isdir(path):
            yield from self._files(
                source, folders.folder_trees(source, options, context.own_folders)
            )
        elif source.path and ARCHIVE.search(path):
            wanted = partial(might_read, options=options)
            yield from self._files(
                source, archives.archive_trees(source, options, context.downloads, wanted)
            )
        elif source.dataset or JSONL.search(path) or TABLE.search(path):
            yield from self._batcher.flush()
            yield from self._records(source)
        else:
            yield from self._files(source, folders.file_tree(source, options))

    def _files(self, source: Source, trees: Iterable[Tree]) -> Iterator[Load]:
        for tree in trees:
            if tree.commit and source.git:
                self.pins[source.name] = {"rev": tree.commit}
            elif tree.commit:
                self.pins.setdefault(source.name, {"commits": {}})["commits"][tree.repo] = (
                    tree.commit
                )
            for file in files_of(tree, source.name or "", self._options):
                yield from self._batcher.add(file)

    def _records(self, source: Source) -> Iterator[Load]:
        if source.path and JSONL.search(source.path):
            return jsonl_loads(source, self._options, self._target)
        if source.path:
            return tables.table_loads(
                tables.file_batches(source.path, partial(useful_columns, source)),
                source,
                self._options,
                self._target,
            )
        if revision := tables.dataset_revision(source):
            self.pins[source.name] = {"rev": revision}
        return tables.table_loads(
            tables.dataset_batches(source, revision), source, self._options, self._target
        )


def _state(source: Source) -> tuple[int, int] | None:
    """Of a source that is one file: what any write to it changes."""
    if not (source.path and os.path.isfile(source.path)):
        return None
    facts = os.stat(source.path)
    return facts.st_size, facts.st_ctime_ns

"""One pass over the sources, each by the reader for its kind."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from codemill import CodemillError
from codemill.runner.ends import IngestContext, Load
from codemill_stages.ingest.columns import useful_columns
from codemill_stages.ingest.files import Batcher, files_of, might_read
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import archives, folders, git, tables
from codemill_stages.ingest.readers.jsonl import jsonl_loads
from codemill_stages.ingest.sources import ARCHIVE, JSONL, TABLE, BrokenSourceError, Source, changed
from codemill_stages.ingest.trees import Tree, broken_tree


class Reading:
    def __init__(self, options: IngestOptions, target: int, context: IngestContext) -> None:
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
        if (trees := self._trees(source)) is not None:
            yield from self._files(source, trees)
        else:
            yield from self._batcher.flush()  # so that the documents stay in the sources' order
            yield from self._records(source)

    def _trees(self, source: Source) -> Iterator[Tree] | None:
        """None for a source that has rows and not files."""
        options, context, path = self._options, self._context, source.location
        if source.git:
            return git.source_trees(source, options, context.downloads)
        if source.dataset:
            return None
        if os.path.isdir(path):
            return folders.folder_trees(source, options, context.own_folders)
        if ARCHIVE.search(path):
            wanted = partial(might_read, options=options)
            return archives.archive_trees(source, options, context.scratch, wanted)
        if JSONL.search(path) or TABLE.search(path):
            return None
        return folders.file_tree(source, options)

    def _files(self, source: Source, trees: Iterable[Tree]) -> Iterator[Load]:
        for tree in trees:
            if tree.commit and source.git:
                self.pins[source.name] = {"rev": tree.commit}
            elif tree.commit:
                pins = self.pins.setdefault(source.name, {"commits": {}})
                pins["commits"][tree.repo] = tree.commit
            yield from self._batcher.add(files_of(tree, source.name or "", self._options))

    def _records(self, source: Source) -> Iterator[Load]:
        if source.path and JSONL.search(source.path):
            return jsonl_loads(source, self._options, self._target)
        if source.path:
            batches = tables.file_batches(source.path, partial(useful_columns, source))
        else:
            if revision := tables.dataset_revision(source):
                self.pins[source.name] = {"rev": revision}
            batches = tables.dataset_batches(source, revision)
        return tables.table_loads(batches, source, self._options, self._target)


def _state(source: Source) -> tuple[int, int] | None:
    """Of a source that is one file: what any write to it changes."""
    if not (source.path and os.path.isfile(source.path)):
        return None
    facts = os.stat(source.path)
    return facts.st_size, facts.st_ctime_ns

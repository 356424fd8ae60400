"""The `ingest` stage: every kind of source in, partitions of documents out."""

import logging
import os
from collections.abc import Sequence
from typing import ClassVar, cast

from pydantic import Field

from codemill import Context, GlobalStage, Partition
from codemill.documents import DOCUMENT
from codemill.options import Amount, FilledIn
from codemill.runner.ends import IngestContext
from codemill.toolkit import json_bytes
from codemill_stages.ingest.expansion import expand
from codemill_stages.ingest.identity import identify
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.reading import Reading
from codemill_stages.ingest.sources import Source

log = logging.getLogger(__name__)


_NOTHING_EXCLUDED = (
    "`exclude` matches no file. It is a list, as in [lib, '*.min.js'], of globs that start "
    "inside each repository"
)


class Ingest(GlobalStage, IngestOptions):
    """Read the sources. Every recipe starts with it; list it only to set its options."""

    writes: ClassVar = tuple(DOCUMENT.names)
    publishes: ClassVar = ("sources",)
    cached: ClassVar = False

    sources: FilledIn[tuple[Source, ...]] = Field((), exclude=True)
    # Large enough that a task's overhead vanishes, small enough that an edit redoes little.
    partition_size: Amount = Field(
        4_000_000, le=10**8, exclude=True, description="Bytes of text in a task. Changes no result."
    )

    def local_paths(self) -> Sequence[str]:
        return [it.location for it in expand(self.sources, ()) if os.path.isabs(it.location)]

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        context = cast(IngestContext, context)
        sources = expand(self.sources, context.own_folders)
        options = {name: getattr(self, name) for name in IngestOptions.model_fields}
        reading = Reading(IngestOptions(**options), self.partition_size, context)
        loaded, digests = identify(context.load(reading.loads(sources)), context)

        described, pinned = [], []
        for source in sources:
            pins = reading.pins.get(source.name, {})
            described.append(
                {"name": source.name, "sha256": digests.get(source.name or ""), **pins}
            )
            pinned.append(source.pinned(**pins))
        context.publish("sources", {"sources.json": json_bytes(described)})
        context.record_provenance(sources=pinned)
        if any("commits" in pins for pins in reading.pins.values()):
            log.info(
                "ingest: checkouts are read as committed, unless with `worktree` or --worktree"
            )
        reasons = (partition.layers[0].entry.meta["reasons"] for partition in loaded)
        if self.exclude and not any("excluded" in it for it in reasons):
            context.record(notes=[_NOTHING_EXCLUDED])
        return loaded

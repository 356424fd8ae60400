"""The `ingest` stage: every kind of source in, partitions of documents out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Self

import pyarrow as pa
from pydantic import Field, PrivateAttr

from codemill import Context, MapStage, Partition, Result, Source, Stage, UsageError, reasons
from codemill.documents import CHANGES, DATE, DOCUMENT, INHERITS_CUTOFF, LATER
from codemill.loading import Input, InputContext, InputStage
from codemill.options import Amount, FilledIn
from codemill.syntax import LINGUIST
from codemill.toolkit import (
    DECODING_LIBRARIES,
    OPT_OUTS,
    OPTED_OUT,
    columns_of,
    digest,
    is_bucket_url,
    reasons_for_drops,
)
from codemill_stages._shared.licenses import LICENSE_LIBRARIES
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages.ingest.columns.kept import kept_names
from codemill_stages.ingest.columns.kept_types import check_kept, with_kept
from codemill_stages.ingest.columns.roles import notes_on_unused
from codemill_stages.ingest.digests import source_digests
from codemill_stages.ingest.expansion import as_written, expand
from codemill_stages.ingest.identity import with_unique_ids
from codemill_stages.ingest.notices import notices_in
from codemill_stages.ingest.opt_outs import OptOuts, entries_of, warn_of_repos_in
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.disk import changed
from codemill_stages.ingest.readers.versions import notices_from, redaction_of
from codemill_stages.ingest.units import Units

_NOTHING_EXCLUDED = (
    "`exclude` matches no file. It is a list, as in [lib, '*.min.js'], of globs that start "
    "inside each repository"
)


class Ingest(InputStage, PlanningStage, IngestOptions):
    """Read the sources. Every recipe starts with it; list it only to set its options."""

    writes: ClassVar = tuple(DOCUMENT.names)
    libraries: ClassVar = (
        *LICENSE_LIBRARIES,
        *DECODING_LIBRARIES,
        LINGUIST,
        "google-re2",
        "pathspec",
    )

    sources: FilledIn[tuple[Source, ...]] = Field((), exclude=True)
    # Large enough that a task's overhead vanishes, small enough that an edit redoes little.
    partition_size: Amount = Field(
        4_000_000, le=10**8, exclude=True, description="Bytes of text in a task. Changes no result."
    )

    _cutoff: str | None = PrivateAttr(None)
    _takes_commits: bool = PrivateAttr(False)

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, has_history=self._has_history)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound, plan = self.model_copy(), tokenizer_plan(later)
        bound._cutoff, bound._takes_commits = plan.cutoff, plan.takes_commits
        if self._has_history and DATE in kept_names(self.keep):
            raise UsageError(f"`history` writes the column {DATE}. Keep yours as {{day: {DATE}}}.")
        # A stage that can tell commits from files, and does not take them, passes them over.
        makes_samples = plan.takes_commits or any(
            stage.makes_documents and CHANGES not in stage.may_read for stage in later
        )
        if self._has_history and not makes_samples and any("ids" in own.writes for own in later):
            raise UsageError(
                "no stage makes samples of what `history` reads. Add `edits` after `split`."
            )
        return bound

    @property
    def _has_history(self) -> bool:
        return any(source.history for source in self.sources)

    @property
    def has_opt_outs(self) -> bool:
        return bool(self.exclude_repos)

    def local_paths(self) -> Sequence[str]:
        """One source in each bucket shows that a node has the keys for it."""
        found = [single.location for single in expand(self.sources, ())]
        by_bucket = {tuple(place.split("/")[:3]): place for place in found if is_bucket_url(place)}
        return [*filter(os.path.isabs, found), *by_bucket.values()]

    def also_writes(self) -> Sequence[str]:
        return [*kept_names(self.keep), *[DATE] * self._has_history]

    def input_digests(self) -> Mapping[str, str]:
        has_file = any(map(os.path.isabs, self.exclude_repos))
        return {OPT_OUTS: digest(entries_of(self.exclude_repos))} if has_file else {}

    def load(self, context: InputContext) -> Input:
        singles = expand(self.sources, context.own_folders, context.survey)
        given: dict[str, Any] = {name: getattr(self, name) for name in IngestOptions.model_fields}
        opt_outs = OptOuts.of(self.exclude_repos, context)
        options = IngestOptions(**given | {OPT_OUTS: (), "opt_outs": opt_outs})
        units = Units(singles, options, self.partition_size, context, self._cutoff)
        if self._has_history:
            from codemill_stages.ingest.history import Histories

            histories = Histories(units, options, self._takes_commits, context)
            partitions = context.load(
                chain(units, histories), lambda: units.size() + histories.size
            )
            notes = list(histories.notes(singles))
        else:
            partitions, notes = context.load(units, units.size), []
        for single in singles:
            if single.size is not None and single.original and single.original.has_changed():
                raise changed(single.location)
        incidental = (reasons.IGNORED, OPTED_OUT)
        digests = source_digests(partitions, incidental, context)
        check_kept(partitions, kept_names(self.keep))

        pins = units.pins.of_source
        cleaned = {version.name: redaction_of(version) for version in units.versions}
        described = [
            {"name": own.name, "sha256": digests.get(own.name), **pins.get(own.name, {})}
            | cleaned.get(own.name, {})
            for own in singles
        ]
        pinned = [source | pins.get(source["name"], {}) for source in as_written(singles)]
        context.record(languages=self.chosen)
        if not self._cutoff and LATER in columns_of(partitions):
            context.record(**{INHERITS_CUTOFF: True})
        is_in_vain = self.exclude and reasons.EXCLUDED not in reasons_for_drops(partitions)
        if notes := notes + notes_on_unused(partitions) + [_NOTHING_EXCLUDED] * bool(is_in_vain):
            context.record(notes=notes)
        warn_of_repos_in(self.exclude, partitions, context)
        notices = [*chain(notices_in(partitions, context), *map(notices_from, units.versions))]
        read = Input(partitions, described, pinned, incidental, units.pins.origins, notices=notices)
        return opt_outs.withhold(read, context)

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        """What can be settled only once every partition is loaded."""
        partitions = with_kept(
            with_unique_ids(partitions, context), [*kept_names(self.keep)], context
        )
        if not self._has_history:
            return partitions
        undated = iter(
            context.map(_Undated(), [own for own in partitions if DATE not in own.columns])
        )
        return [own if DATE in own.columns else next(undated) for own in partitions]


class _Undated(MapStage):
    """Give files the column that commits have."""

    reads: ClassVar = ("id",)
    writes: ClassVar = {DATE: pa.string()}

    def apply(self, table: pa.Table) -> Result:
        return Result({DATE: pa.nulls(len(table), pa.string())})

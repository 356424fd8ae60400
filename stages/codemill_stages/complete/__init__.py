"""The `complete` stage: samples for tuning a model that completes code in an editor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import pyarrow.compute as pc

from codemill import Context, GlobalStage, Partition, Stage, UsageError
from codemill.documents import KIND, SPLITS
from codemill.toolkit import is_in, unchunked, uncut
from codemill_stages._shared.commits import (
    COMMIT_MAY_READ,
    COMMIT_READS,
    Commit,
    apart,
    commits_in,
    has_commits,
)
from codemill_stages._shared.plan import TokenizerPlan, tokenizer_plan
from codemill_stages._shared.samples import CLEANERS, kinds
from codemill_stages._shared.sampling import splits_of, summed
from codemill_stages.complete.editors import EDITORS
from codemill_stages.complete.making import FromCommits, FromFiles, holes_in
from codemill_stages.complete.options import CompleteOptions
from codemill_stages.complete.sampler import shares_of

#: A split that is due fewer samples may get none by chance.
_FEWEST_HELD_OUT = 20


class Complete(GlobalStage, CompleteOptions):
    """Make completion samples of files and commits, laid out as an editor will send them."""

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        if self.kind in plan.budgets:
            raise UsageError("a recipe can have `complete` once. Build a version for each editor.")
        return replace(super().plan(plan), fim_prompts=True)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        plan, bound = tokenizer_plan(later), super().bind_later(later)
        if plan.tags or plan.indent:
            raise UsageError(
                "an editor sends plain text, so `complete` goes with neither `tag` nor `indent`. "
                "Remove those, and use a tokenizer that was made without them."
            )
        if late := next((stage.name for stage in later if stage.name in CLEANERS), None):
            raise UsageError(
                f"what {late} takes out would stay in samples as context. "
                f"Move {late} before complete."
            )
        window = self.window or EDITORS[self.editor].usual_window(shares_of(bound.budget)[0])
        bound = bound.model_copy(update={"window": window})
        bound.model_copy()._editor  # noqa: B018  # which refuses a tokenizer that it cannot serve
        return bound

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        shares = self._shares_in_budget(partitions, context)

        def make(maker: type[FromFiles | FromCommits], own: Sequence[Partition]) -> list[Partition]:
            stage = maker(**self.model_dump())
            stage._vocabulary, stage._is_last = self._vocabulary, self._is_last
            stage._shares = shares
            return context.map(stage, own)

        context.record(editor=self.editor, window=self.window)
        return apart(partitions, partial(make, FromFiles), partial(make, FromCommits))

    def _shares_in_budget(
        self, partitions: Sequence[Partition], context: Context
    ) -> dict[str, float]:
        """All splits are thinned alike, unless that leaves a held-out one too few to score."""
        if not self.samples:
            return {}
        possible = summed(partial(_possible, self), partitions, context) * (context.scale or 1)
        if (total := possible.sum()) <= self.samples:
            return {}
        note = f"up to {total:,.0f} samples were possible. For more, raise `complete.samples`"
        context.record(notes=[note])
        fewest = min(self.samples / 3, max(self.samples / 10, _FEWEST_HELD_OUT))
        held_out = np.maximum(possible[1:] * self.samples / total, possible[1:].clip(max=fewest))
        shares = np.append(self.samples - held_out.sum(), held_out) / possible.clip(1)
        return dict(zip(SPLITS, shares.clip(0, 1).tolist(), strict=True))


def _possible(stage: Complete, partition: Partition) -> np.ndarray:
    """About how many samples a partition could give to each split."""
    if has_commits(partition):
        table = partition.read([*COMMIT_READS, *COMMIT_MAY_READ])
        counts = [0] * len(table)
        for found in commits_in(table):
            if isinstance(found, Commit):
                holes = islice(holes_in(found, stage.budget), stage.max_per_commit)
                counts[found.row] = len([*holes])
    else:
        table = partition.read(["text", "prompt", "conversation", KIND, "split"])
        table = table.filter(pc.equal(kinds(table), "file"))
        data, bounds = uncut(unchunked(table["text"]))
        ends = np.flatnonzero(data == ord("\n"))
        is_blank = (np.diff(ends, prepend=-1) == 1) | is_in(ends, bounds)
        filled = ends[~is_blank].searchsorted(bounds)
        counts = [*map(stage._wanted, np.diff(filled).clip(1).tolist())]
    return np.bincount(splits_of(table), counts, len(SPLITS)).astype(np.int64)

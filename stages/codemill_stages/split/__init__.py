"""The `split` stage: train, validation and test."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, Self

import pyarrow as pa
from pydantic import Field, PrivateAttr, model_validator

from codemill import Context, GlobalStage, Partition, Stage, UsageError
from codemill.documents import CHANGES, DATE, LATER, REVISION
from codemill.errors import suggest
from codemill.options import Moment, Seed, Several, Share
from codemill.toolkit import columns_of, latest_count, writes_of
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages._shared.sampling import summed
from codemill_stages.split.dates import AssignByDate
from codemill_stages.split.shares import ENOUGH_REPOSITORIES, Assign, Summary, picked


class Split(GlobalStage, PlanningStage):
    """Hold documents out: a share by a hash, repositories that you name, or all after a date."""

    reads: ClassVar = ("id", "repo", "size")
    may_read: ClassVar = (CHANGES, REVISION, LATER)
    writes: ClassVar = {"split": pa.string()}

    validation: Share | Several[str] = Field(
        0.01, description="The expected share, or names and globs of repositories."
    )
    test: Share | Several[str] = Field(0.0, description="Likewise.")
    by: Literal["auto", "repo", "file", "date"] = Field(
        "auto", description="What a share is made of. `auto` is `repo` from 100 repositories on."
    )
    cutoff: Moment | None = Field(
        None, description="For `date`: what came from then on is validation, less `test`'s share."
    )
    undated: Literal["train", "validation"] | None = Field(
        None, description="For `date`: where documents go that have none. By default it stops."
    )
    seed: Seed = None

    _has_history: bool = PrivateAttr(False)
    _has_dates: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if sum(share for share in (self.validation, self.test) if isinstance(share, float)) >= 1:
            raise ValueError("validation and test leave nothing to train on. Lower them")
        if (self.by == "date") != bool(self.cutoff) or (self.undated and not self.cutoff):
            raise ValueError("a split by date is written {by: date, cutoff: 2026-06-01}")
        return self

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, cutoff=self.cutoff)

    def bind(self, earlier: Sequence[Stage]) -> Self:
        bound = self.model_copy()
        bound._has_history = tokenizer_plan(earlier).has_history
        bound._has_dates = any(DATE in writes_of(own) for own in earlier)
        return bound

    def also_reads(self) -> Sequence[str]:
        if self.cutoff:
            return ("source", DATE) if self._has_dates else ("source",)
        return ("path",) if self._has_history else ()

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        asked = {"validation": self.validation, "test": self.test}
        shares = {split: share for split, share in asked.items() if isinstance(share, float)}
        rule = Assign(
            shares={split: share for split, share in shares.items() if share},
            names={split: names for split, names in asked.items() if isinstance(names, tuple)},
            by="file" if self.by == "file" else "repo",
            seed=self.seed or 0,
            has_history=self._has_history and not self.cutoff,
            keeps_later=self.by == "auto",
        )
        summary = summed(partial(Summary.of, rule), partitions, context)
        for name in (name for names in rule.names.values() for name in names):
            if name not in summary.matched:
                raise UsageError(f"there is no repository {name!r}. {suggest(name, summary.repos)}")
        if self.cutoff:
            return self._by_date(rule, partitions, context)
        if self.by == "auto" and rule.shares and len(summary.ends["repo"]) < ENOUGH_REPOSITORIES:
            rule = rule.model_copy(update={"by": "file"})
        for split in rule.shares:
            if (places := picked(rule, summary, split)) is not None:
                rule = rule.model_copy(update={"picked": rule.picked | {split: places}})
        assigned = context.map(rule, partitions)
        if not latest_count(assigned, "train"):
            raise UsageError("every repository is held out. Hold out fewer, or add sources.")
        context.record(by=rule.by)
        units = "repositories" if rule.by == "repo" else "files"
        notes = [
            f"the {name} split has {units} picked for it, as the hash gave it none or too much. "
            "They may return to training as the sources grow"
            if rule.picked.get(name)
            else f"there is no {name} split, since there are too few {units} to spare one"
            for name in rule.shares
            if rule.picked.get(name) or not latest_count(assigned, name)
        ]
        if rule.keeps_later and LATER in columns_of(partitions):
            notes.append("what a source held out by date stays so. `split.by: file` splits it anew")
        if notes:
            context.record(notes=notes)
        return assigned

    def _by_date(
        self, rule: Assign, partitions: Sequence[Partition], context: Context
    ) -> Sequence[Partition]:
        dated = AssignByDate(**rule.model_dump(), cutoff=self.cutoff or "", undated=self.undated)
        assigned = context.map(dated, partitions)
        if not latest_count(assigned, "train"):
            raise UsageError(
                f"nothing is from before the cutoff {self.cutoff}. Choose a later one."
            )
        context.record(by="date")
        if not latest_count(assigned, "validation"):
            context.record(
                notes=["there is no validation split, since nothing came after the cutoff"]
            )
        return assigned

"""What the stages that make samples share: the column `kind`, and a budget of tokens."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr

from codemill import Stage, UsageError
from codemill.documents import KIND
from codemill.options import Seed
from codemill.tokenizer import Codec, Vocabulary
from codemill.toolkit import short_id
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan

#: These stages must see whole files: half of a private key is no longer known for one.
CLEANERS = ("filter", "redact", "decontaminate")

_USUAL_BUDGET = 4096
BYTES_PER_TOKEN = 3  # a trained BPE gives 3.5 to 5.5 on code


def kinds(table: pa.Table) -> pa.ChunkedArray:
    """Each document's `kind`. One that has none yet is a `conversation`, `sample` or `file`.

    A stage that makes documents has `KIND` in `may_read` and `writes`, and gives this as well.
    """
    found = pc.if_else(table["prompt"].is_valid(), "sample", "file")
    found = pc.if_else(table["conversation"].is_valid(), "conversation", found)
    return pc.coalesce(table[KIND].cast("string"), found) if KIND in table.column_names else found


def are_of(table: pa.Table, wanted: Sequence[str]) -> np.ndarray:
    """Whether each document is of one of these kinds."""
    if not (wanted and KIND in table.column_names):
        return np.zeros(len(table), bool)
    return np.asarray(pc.is_in(table[KIND].cast("string"), pa.array(wanted)))


class SampleStage(PlanningStage):
    """Makes samples of one `kind`, which get no tags. `encode` drops any that is over budget."""

    makes_documents: ClassVar = True
    kind: ClassVar[str]

    max_tokens: int | None = Field(
        None, ge=64, description="In a sample. By default `shard.row_length`, or else 4,096."
    )
    seed: Seed = None

    #: The recipe's tokenizer, if that exists already.
    _vocabulary: Vocabulary | None = PrivateAttr(None)

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        if plan.budgets.get(self.kind, self.max_tokens) != self.max_tokens:
            raise UsageError(f"{self.name} comes twice. Give both the same `max_tokens`.")
        return replace(super().plan(plan), budgets={**plan.budgets, self.kind: self.max_tokens})

    def bind_later(self, later: Sequence[Stage]) -> Self:
        plan = tokenizer_plan(later)
        bound = self.model_copy(update={"max_tokens": budget_of(self.max_tokens, plan.row_length)})
        bound._vocabulary = plan.vocabulary
        return bound

    def depends_on(self) -> Any:
        return self._vocabulary and self._vocabulary.digest

    @property
    def budget(self) -> int:
        return budget_of(self.max_tokens, None)

    def _chance(self, id: str) -> Random:
        """For all that is drawn for one document or commit."""
        return Random(int(short_id(str(self.seed or 0), id), 16))

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Of each text by itself. It is an estimate if the tokenizer is yet to be trained."""
        if not self._vocabulary:
            return list(map(estimated_tokens, texts))
        return list(np.diff(self._codec.engine.encode(texts)[1]).tolist())

    @cached_property
    def _codec(self) -> Codec:
        assert self._vocabulary
        return Codec(self._vocabulary)


def estimated_tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def budget_of(max_tokens: int | None, row_length: int | None) -> int:
    return min(filter(None, [max_tokens, row_length]), default=_USUAL_BUDGET)

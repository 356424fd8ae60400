"""The `fim` stage: chooses the middle for fill-in-the-middle documents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from codemill import MapStage, Result, Stage
from codemill.documents import are_files, utf8
from codemill.options import Seed, Share
from codemill.syntax import parser_libraries, syntax_digest
from codemill.tokenizer import MIDDLES, Middle
from codemill.toolkit import Keys, id_keys, uniform
from codemill_stages._shared.nodes import Range, node_at, tree_of
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan

#: `encode` writes it for `shard`: where each of a FIM document's examples starts among its ids.
FIM_STARTS = pa.field("_fim_starts", pa.list_(pa.int64()))


class Fim(MapStage, PlanningStage):
    """Rearrange documents as prefix, suffix and middle. They get no tags; samples stay whole."""

    reads: ClassVar = ("id", "language", "text", "prompt", "conversation")
    writes: ClassVar = ("fim",)
    libraries: ClassVar = parser_libraries()

    rate: Share = Field(0.5, description="The share of documents.")
    spm_rate: Share | None = Field(
        None,
        description="The share of those with the suffix first: by default 0.5, or 0 or 1 for a "
        "model that knows only one order.",
    )
    middle: Literal["random", "syntax"] = Field(
        "random", description="Between two random characters, or one node of the syntax tree."
    )
    seed: Seed = None

    def depends_on(self) -> Any:
        return syntax_digest() if self.middle == "syntax" else None

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        middles = {"middle": self.middle, "seed": self.seed}
        spm_rate = self.spm_rate if self.rate else None
        return replace(plan, fim=True, spm_rate=spm_rate, middles=middles)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        usual = tokenizer_plan(later).usual_spm_rate
        return self.model_copy(update={"spm_rate": usual} if self.spm_rate is None else {})

    def facts(self) -> Mapping[str, Any]:
        return {"spm_rate": self.spm_rate}

    def apply(self, table: pa.Table) -> Result:
        keys, seed = id_keys(table["id"]), self.seed or 0
        rows = np.flatnonzero(are_files(table) & (uniform(keys, seed, "fim rate") < self.rate))
        spm = (uniform(keys, seed, "fim spm") < (self.spm_rate or 0)).tolist()
        fims: list[Middle | None] = [None] * len(table)
        docs = utf8(table["text"].take(rows)), table["language"].take(rows).to_pylist()
        for row, source, language, draws in zip(rows, *docs, self.draws(keys[rows]), strict=True):
            fims[row] = Middle(*self.choose(source, language, (0, len(source)), draws), spm[row])
        return Result({"fim": pa.array(fims, MIDDLES)}, counts={"documents": len(rows)})

    def draws(self, keys: Keys) -> list[tuple[float, float]]:
        """For each key, the two random numbers that `choose` takes."""
        first, second = (uniform(keys, self.seed or 0, f"fim {name}").tolist() for name in "ab")
        return list(zip(first, second, strict=True))

    def choose(
        self, source: bytes, language: str | None, part: Range, draws: tuple[float, float]
    ) -> Range:
        """Choose a middle in a part of a file. Its bytes count from the start of that part."""
        root = tree_of(source, language) if self.middle == "syntax" else None
        if root and (node := node_at(root, source, part, *draws)):
            return node
        text = source[slice(*part)].decode()
        start, end = sorted(len(text[: int(draw * (len(text) + 1))].encode()) for draw in draws)
        return start, end

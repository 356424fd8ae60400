"""The `fim` stage: chooses the middle for fill-in-the-middle documents."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal

import pyarrow as pa
from pydantic import Field

from codemill import MapStage, Result
from codemill.options import Seed, Share
from codemill.syntax import UnparsableError, parse, parsed_language, parser_libraries, syntax_digest
from codemill.tokenizer import MIDDLES, Middle
from codemill.toolkit import id_keys, uniform
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan


class Fim(MapStage, PlanningStage):
    """Rearrange documents as prefix, suffix and middle. They get no tags; samples stay whole."""

    reads: ClassVar = ("id", "language", "text", "prompt", "conversation")
    writes: ClassVar = ("fim",)
    libraries: ClassVar = parser_libraries()

    rate: Share = Field(0.5, description="The share of documents.")
    spm_rate: Share = Field(0.5, description="The share of those with the suffix first.")
    middle: Literal["random", "syntax"] = Field(
        "random", description="Between two random characters, or one node of the syntax tree."
    )
    seed: Seed = None

    def depends_on(self) -> Any:
        return syntax_digest() if self.middle == "syntax" else None

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, fim=True, spm=bool(self.rate and self.spm_rate))

    def apply(self, table: pa.Table) -> Result:
        keys = id_keys(table["id"])
        draws = [
            uniform(keys, self.seed or 0, f"fim {it}").tolist() for it in ("rate", "spm", "a", "b")
        ]
        fims: list[Middle | None] = []
        for doc, chance, order, a, b in zip(table.to_pylist(), *draws, strict=True):
            if chance >= self.rate or doc["prompt"] is not None or doc.get("conversation"):
                fims.append(None)
                continue
            node = _node(doc["text"], doc["language"], a, b) if self.middle == "syntax" else None
            start, end = node or _characters(doc["text"], a, b)
            fims.append(Middle(start, end, spm=order < self.spm_rate))
        chosen = len(fims) - fims.count(None)
        return Result({"fim": pa.array(fims, MIDDLES)}, counts={"documents": chosen})


def _characters(text: str, a: float, b: float) -> tuple[int, int]:
    start, end = sorted(len(text[: int(place * (len(text) + 1))].encode()) for place in (a, b))
    return start, end


def _node(text: str, language: str | None, place: float, height: float) -> tuple[int, int] | None:
    """One of the named nodes around a random byte, from a single token up to a whole definition."""
    source = text.encode()
    with suppress(UnparsableError):
        if (syntax := parsed_language(language)) and source.strip():
            at = int(place * len(source.rstrip()))
            at += len(source[at:]) - len(source[at:].lstrip())
            node = parse(source, syntax)
            leaf, around = node.named_descendant_for_byte_range(at, at + 1), []
            while leaf and node != leaf and (node := node.child_with_descendant(leaf) or leaf):
                if node.is_named:
                    start = node.start_byte
                    around.append((start, start + len(source[start : node.end_byte].rstrip())))
            return around[int(height * len(around))] if around else None
    return None

"""The `tag` stage: byte spans for files, definitions, tests and doc comments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import pyarrow as pa
from pydantic import Field, PrivateAttr

from codemill import Result, Stage
from codemill.documents import KIND, utf8
from codemill.options import Seed, Several, Share
from codemill.syntax import (
    KINDS,
    SPANS,
    Kind,
    UnparsableError,
    ordered_kinds,
    parser_libraries,
    tag_files,
)
from codemill.toolkit import id_keys, uniform
from codemill_stages._shared.plan import AnnotatingStage, TokenizerPlan, tokenizer_plan
from codemill_stages._shared.samples import are_of


class Tag(AnnotatingStage):
    """Mark structure with tags such as `<go_func>`, found by tree-sitter."""

    reads: ClassVar = ("id", "language", "text")
    writes: ClassVar = {"spans": SPANS}
    libraries: ClassVar = parser_libraries()

    kinds: Several[Kind] = Field(KINDS, min_length=1, description="What gets tags.")
    share: Share = Field(1.0, description="Of the documents. The rest teach untagged prompts.")
    seed: Seed = None

    #: The kinds of made sample, whose text is no whole file.
    _untagged: list[str] = PrivateAttr([])

    def bind(self, earlier: Sequence[Stage]) -> Self:
        bound = self.model_copy()
        bound._untagged = [*tokenizer_plan(earlier).budgets]
        return bound

    def also_reads(self) -> Sequence[str]:
        return [KIND] if self._untagged else []

    def depends_on(self) -> Any:
        return [super().depends_on(), self._untagged]

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, tags=ordered_kinds(self.kinds))

    def apply(self, table: pa.Table) -> Result:
        languages = map(cache(self.rules.language), table["language"].to_pylist())
        drawn = uniform(id_keys(table["id"]), self.seed or 0, "tag") < self.share
        chosen = (drawn & ~are_of(table, self._untagged)).tolist()
        docs = enumerate(zip(utf8(table["text"]), languages, strict=True))
        files = {
            row: (text, language) for row, (text, language) in docs if language and chosen[row]
        }
        spans: list[Any] = [None] * len(table)
        notes = {}
        for row, outcome in zip(files, tag_files([*files.values()], self.kinds), strict=True):
            if isinstance(outcome, UnparsableError):
                notes[row] = f"untagged, {outcome}"
            else:
                spans[row], has_error = outcome
                if has_error:
                    notes[row] = "syntax errors, so tags may be missing"
        untagged = sum(note.startswith("untagged") for note in notes.values())
        counts = {"untagged": untagged, "with_syntax_errors": len(notes) - untagged}
        return Result({"spans": spans}, notes=notes, counts=counts)

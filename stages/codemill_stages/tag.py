"""The `tag` stage: byte spans for files, definitions, tests and doc comments."""

from dataclasses import replace
from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from codemill import Result
from codemill.documents import utf8
from codemill.options import Seed, Several, Share
from codemill.syntax import (
    KINDS,
    SPANS,
    Kind,
    Span,
    UnparsableError,
    parse,
    parser_libraries,
    spans_in,
)
from codemill.toolkit import id_keys, uniform
from codemill_stages._shared.plan import AnnotatingStage, TokenizerPlan


class Tag(AnnotatingStage):
    """Mark structure with tags such as `<go_func>`, found by tree-sitter."""

    reads: ClassVar = ("id", "language", "text")
    writes: ClassVar = {"spans": SPANS}
    libraries: ClassVar = parser_libraries()

    kinds: Several[Kind] = Field(KINDS, min_length=1, description="What gets tags.")
    share: Share = Field(1.0, description="Of the documents. The rest teach untagged prompts.")
    seed: Seed = None

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, tags=tuple(kind for kind in KINDS if kind in self.kinds))

    def apply(self, table: pa.Table) -> Result:
        chosen = uniform(id_keys(table["id"]), self.seed or 0, "tag") < self.share
        spans: list[list[Span] | None] = [None] * len(table)
        rules, notes = self.rules, {}
        languages = table["language"].to_pylist()
        for row, source in enumerate(utf8(table["text"])):
            if chosen[row] and (language := rules.language(languages[row])):
                try:
                    root = parse(source, language)
                    spans[row] = spans_in(root, source, language, self.kinds)
                    if root.has_error:
                        notes[row] = "syntax errors, so tags may be missing"
                except UnparsableError as error:
                    notes[row] = f"untagged, {error}"
        untagged = sum(note.startswith("untagged") for note in notes.values())
        counts = {"untagged": untagged, "with_syntax_errors": len(notes) - untagged}
        return Result({"spans": spans}, notes=notes, counts=counts)

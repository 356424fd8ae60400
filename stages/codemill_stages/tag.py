"""The `tag` stage: byte spans for files, definitions, tests and doc comments."""

from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from codemill.documents import Result, utf8
from codemill.hashing import id_keys, uniform
from codemill.options import Seed, Several, Share
from codemill.stage import MapStage
from codemill.syntax.languages import KINDS, LANGUAGES, PARSERS, Kind
from codemill.syntax.parsing import UnparsableError
from codemill.syntax.spans import SPANS, Span, find_spans


class Tag(MapStage):
    """Mark structure with tags such as `<go_func>`, found by tree-sitter."""

    reads: ClassVar = ("id", "language", "text")
    writes: ClassVar = ("spans",)
    libraries: ClassVar = PARSERS

    kinds: Several[Kind] = Field(KINDS, min_length=1, description="What gets tags.")
    share: Share = Field(1.0, description="Of the documents. The rest teach untagged prompts.")
    seed: Seed = None

    def apply(self, table: pa.Table) -> Result:
        chosen = uniform(id_keys(table["id"]), self.seed or 0, "tag") < self.share
        spans: list[list[Span] | None] = [None] * len(table)
        notes = {}
        for row, (source, language) in enumerate(
            zip(utf8(table["text"]), table["language"].to_pylist(), strict=True)
        ):
            if language and chosen[row]:
                try:
                    spans[row] = find_spans(source, LANGUAGES[language], self.kinds)
                except UnparsableError as error:
                    notes[row] = f"untagged, {error}"
        return Result(
            {"spans": pa.array(spans, SPANS)}, notes=notes, counts={"unparsable": len(notes)}
        )

"""What a corpus needs of a vocabulary, beyond what every trained one has."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from codemill.syntax.languages import LANGUAGES
from codemill.syntax.rules import Rules
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.grammar import AnnotatedText

#: The columns that `uses_in` looks at, if a table has them.
USE_READS = ("language", "task", "prompt", "spans", "conversation")


class Use(NamedTuple):
    """All about a document that may call for a control token or a stored description."""

    language: str | None
    task: str | None
    sample: bool
    tagged: bool
    conversation: bool = False

    @classmethod
    def of(cls, doc: AnnotatedText) -> Self:
        sample, tagged = doc.prompt is not None, doc.spans is not None
        return cls(doc.language, doc.task, sample, tagged)


def uses_in(table: pa.Table) -> Counter[Use]:
    def column(name: str) -> pa.Array | pa.ChunkedArray:
        return table[name] if name in table.column_names else pa.nulls(len(table), pa.bool_())

    flags = (
        *map(pc.is_valid, map(column, ("prompt", "spans"))),
        pc.is_valid(column("conversation")),
    )
    columns = (it.to_pylist() for it in (column("language"), column("task"), *flags))
    return Counter(map(Use, *columns))


class Needs(NamedTuple):
    controls: frozenset[str]
    #: The descriptions to store.
    rules: Rules

    @classmethod
    def of(
        cls, uses: Iterable[Use], rules: Rules, tags: Collection[str], *, detects_units: bool
    ) -> Self:
        """For documents that were annotated by `rules`."""
        controls: set[str] = set()
        languages: set[str] = set()
        for use in uses:
            if use.sample:
                controls |= {*c.sample_controls(use.language, use.task), c.CODE}
            if name := use.language:
                shares = name not in LANGUAGES
                if shares and use.tagged:
                    controls |= {c.LANGUAGE, *c.shared_tags(tags)}
                if name in rules and (use.tagged or detects_units):
                    languages.add(name)
        if tags and languages - LANGUAGES.keys():
            controls |= {c.LANGUAGE, *c.shared_tags(tags)}
        return cls(frozenset(controls), rules.for_languages(languages))

    @property
    def shared(self) -> list[str]:
        """All of the shared control tokens, or none."""
        return [] if self.controls.isdisjoint(c.SHARED) else list(c.SHARED)

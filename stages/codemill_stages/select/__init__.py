"""The `select` stage: keeps documents by the values in their columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import pyarrow as pa
from pydantic import Field, PrivateAttr, field_validator, model_validator

from codemill import Context, GlobalStage, Partition, Stage
from codemill.documents import CHANGES, DOCUMENT, REVISION
from codemill.options import Seed, Several
from codemill.source import LanguageName
from codemill.toolkit import writes_of
from codemill_stages._shared.commits import apart, has_commits
from codemill_stages._shared.judging import Judge
from codemill_stages.select.expression import parse
from codemill_stages.select.top import Top
from codemill_stages.select.where import Where, verdicts


class Select(GlobalStage):
    """Keep the documents that meet a condition, or the top share by a column."""

    may_read: ClassVar = (CHANGES, REVISION)
    libraries: ClassVar = ("sqlglot",)

    where: Several[str] = Field(
        (), description="A condition in SQL, or a list that must all hold. A null fails it."
    )
    top: float | None = Field(
        None, gt=0, le=1, description="The share of the documents to keep, rounded up."
    )
    by: str | None = Field(
        None, description="The column or expression that `top` ranks by. `-loss` keeps the lowest."
    )
    per: str | None = Field(
        None, description="A column, such as `language`, for each value of which `top` is taken."
    )
    languages: Several[LanguageName] = Field((), description="Judge only these. All others stay.")
    seed: Seed = None

    #: The columns of its rule that only files are given, such as a score.
    _of_files: frozenset[str] = PrivateAttr(frozenset())

    @field_validator("where", "by")
    @classmethod
    def _readable(cls, given: Any) -> Any:
        for text in [given] if isinstance(given, str) else given or ():
            for clause in parse(text).clauses:
                if not clause.columns:
                    raise ValueError(
                        f"`{clause.text}` names no column. Write a name without quotes"
                    )
        return given

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.where and (self.top or self.by or self.per):
            raise ValueError("`where` and `top` each need a select stage of their own")
        if not (self.where or (self.top and self.by)):
            raise ValueError("give `where: stars >= 5`, or `top: 0.3` with `by: score`")
        return self

    def also_reads(self) -> Sequence[str]:
        return self._rule().also_reads()

    def bind(self, earlier: Sequence[Stage]) -> Self:
        """Tries the rule on a row of nulls, to find wrong types where they are declared."""
        types = dict(zip(DOCUMENT.names, DOCUMENT.types, strict=True))
        for stage in earlier:
            types |= dict.fromkeys({*writes_of(stage)} - {*DOCUMENT.names})
            types |= stage.column_types
        table = pa.table({name: pa.nulls(1, types.get(name)) for name in self.also_reads()})
        if isinstance(rule := self._rule(), Top):
            rule.values(table)
        else:
            for clause in rule.clauses:
                verdicts(clause, table)
        judges = (stage for stage in earlier if isinstance(stage, Judge))
        judged = {name for own in judges for name in own.also_writes() if name not in own.may_read}
        bound = self.model_copy()
        bound._of_files = frozenset(judged.intersection(self.also_reads()))
        return bound

    def depends_on(self) -> Any:
        return sorted(self._of_files)

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        if not (self._of_files or (self.top and any(map(has_commits, partitions)))):
            return self._select(partitions, context)
        on_files = partial(self._select, context=context)
        return apart(partitions, on_files, partial(self._select_commits, context=context))

    def _select_commits(
        self, partitions: Sequence[Partition], context: Context
    ) -> Sequence[Partition]:
        """By the clauses that can say something of them."""
        context.record(**{"commits are not judged by": ", ".join(sorted(self._of_files)) or "top"})
        clauses = rule.clauses if isinstance(rule := self._rule(), Where) else ()
        clauses = tuple(own for own in clauses if self._of_files.isdisjoint(own.columns))
        return context.map(Where(clauses=clauses, languages=self.languages), partitions)

    def _select(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        if isinstance(rule := self._rule(), Top):
            selected, cuts = rule.select(partitions, context)
        else:
            selected, cuts = context.map(rule, partitions), rule.cuts(partitions, context)
        context.record(cuts=cuts, **({"languages": self.languages} if self.languages else {}))
        notes = [
            f"a null made {cut['nulls']:,} of the documents fail `{cut['rule']}`"
            for cut in cuts
            if cut["nulls"]
        ]
        if notes:
            context.record(notes=notes)
        return selected

    def _rule(self) -> Top | Where:
        if self.top and self.by:
            by, seed = parse(self.by), self.seed or 0
            return Top(share=self.top, by=by, per=self.per, languages=self.languages, seed=seed)
        clauses = (clause for text in self.where for clause in parse(text).clauses)
        return Where(clauses=tuple(clauses), languages=self.languages)

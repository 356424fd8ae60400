"""Selection of a top share, which holds a few numbers for every document."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill import Context, Drop, Partition, Result, UsageError
from codemill.dataset import Extent
from codemill.toolkit import draw, id_keys
from codemill_stages._shared.sampling import running_sums
from codemill_stages.select.cuts import Cut, Trial
from codemill_stages.select.expression import Expression
from codemill_stages.select.values import described, is_number, numbers, spelled
from codemill_stages.select.where import columns_for, in_scope


@dataclass(frozen=True)
class Top:
    share: float
    by: Expression
    per: str | None
    languages: Sequence[str]
    seed: int

    @property
    def rule(self) -> str:
        each = f" for each {self.per}" if self.per else ""
        return f"top {100 * self.share:g}% by {self.by.text}{each}"

    @property
    def columns(self) -> list[str]:
        return columns_for([self.by], *filter(None, [self.per]))

    def values(self, table: pa.Table) -> NDArray[np.float64]:
        found = self.by.evaluate(table)
        if not is_number(found) and found.type != pa.null():
            raise UsageError(f"select ranks by a number, and `{self.by.text}` is {found.type}.")
        return numbers(found)

    def run(
        self, partitions: Sequence[Partition], context: Context
    ) -> tuple[list[Partition], dict[str, Any]]:
        values, passed, lowest = self._ranked(partitions)
        extent, cut, amended, start = Extent.of(values), Cut(), [], 0
        for partition, (rows, table) in zip(partitions, self._tables(partitions), strict=True):
            own = slice(start, start := start + len(rows))
            with np.errstate(invalid="ignore"):
                margins = np.abs(values[own] - lowest[own])
            describe = partial(described, self.by, table)
            trial = Trial(table, passed[own], np.isnan(values[own]), values[own], margins, describe)
            cut += Cut.of(trial, extent)
            drops = {
                int(rows[it]): self._drop(values[own][it], lowest[own][it])
                for it in np.flatnonzero(~trial.passed)
            }
            amended.append(context.amend(partition, Result(drops=drops)))
        return amended, cut.recorded(self.rule, extent)

    def _tables(self, partitions: Sequence[Partition]) -> Iterator[tuple[np.ndarray, pa.Table]]:
        return (in_scope(it.read(self.columns), self.columns, self.languages) for it in partitions)

    def _ranked(self, partitions: Sequence[Partition]) -> tuple[np.ndarray, ...]:
        """Each document's value, whether it stays, and the lowest that stays in its group."""
        places: dict[Any, int] = {}
        parts = []
        for _, table in self._tables(partitions):
            labels = self._labels(table)
            own = np.array([places.setdefault(it, len(places)) for it in labels], np.int64)
            parts.append((self.values(table), own, draw(id_keys(table["id"]), self.seed, "select")))
        values, groups, ties = map(np.concatenate, zip(*parts, strict=True))
        ranked = ~np.isnan(values)
        share = Fraction(str(self.share))  # as floats, 0.1 of 30 is more than 3
        sizes = np.bincount(groups[ranked], minlength=len(places)).tolist()
        quotas = np.array([math.ceil(share * it) for it in sizes], np.int64)
        ranks = running_sums(ranked.astype(np.int64), groups, -values, ties)
        passed = ranked & (ranks < quotas[groups])
        lowest = np.full(len(places), np.inf)
        np.minimum.at(lowest, groups[passed], values[passed])
        return values, passed, lowest[groups]

    def _labels(self, table: pa.Table) -> list[Any]:
        if not self.per:
            return [None] * len(table)
        if pa.types.is_nested(kind := table[self.per].type):
            raise UsageError(f"select groups by one value, and {self.per} is {kind}.")
        return [it if it == it else None for it in table[self.per].to_pylist()]

    def _drop(self, value: float, lowest: float) -> Drop:
        reason, name = f"not in the {self.rule}", self.by.text
        if np.isnan(value):
            return Drop(reason, f"{name} is null")
        if value == lowest:
            return Drop(reason, f"{name} = {spelled(value)}, and it lost the tie")
        limit = spelled(lowest, [value])
        return Drop(
            reason, f"{name} = {spelled(value, [float(limit)])}; the lowest kept is {limit}"
        )

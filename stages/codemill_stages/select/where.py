"""Selection by conditions, which needs nothing beyond a partition."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import Context, Drop, MapStage, Partition, Result, UsageError
from codemill.dataset import as_numbers
from codemill.documents import DATE, REVISION, column_or_nulls
from codemill_stages.select.cuts import NAMES, Trial, recorded_cuts
from codemill_stages.select.expression import Expression
from codemill_stages.select.values import described


def columns_for(expressions: Sequence[Expression], *more: str) -> list[str]:
    named = (name for expression in expressions for name in expression.columns)
    return list(dict.fromkeys([*NAMES, "language", *named, *more]))


def in_scope(
    table: pa.Table, columns: Sequence[str], languages: Sequence[str]
) -> tuple[NDArray[np.intp], pa.Table]:
    """The rows in those languages, or all. A column that the table lacks is null."""
    table = pa.table({name: column_or_nulls(table, name) for name in columns})
    if not languages:
        return np.arange(len(table)), table
    rows = np.flatnonzero(pc.is_in(table["language"], pa.array(languages)))
    return rows, table.take(rows)


def verdicts(clause: Expression, table: pa.Table) -> pa.Array:
    found = clause.evaluate(table)
    if found.type not in (pa.bool_(), pa.null()):
        raise UsageError(f"`{clause.text}` is no condition, but {found.type}. Compare it.")
    return found.cast(pa.bool_())


def _trial(clause: Expression, table: pa.Table) -> Trial:
    found = verdicts(clause, table)
    # Chosen by the clause alone, since a column's type may differ between partitions.
    subject = max(clause.subjects, key=lambda candidate: bool(clause.limits(candidate)))
    values, limits = (
        as_numbers(subject.evaluate(table)),
        np.array(clause.limits(subject) or [np.nan]),
    )
    above = limits.searchsorted(values)
    margins = np.abs(values - limits.take([above - 1, above], mode="clip")).min(axis=0)
    passed, undecided = np.asarray(found.fill_null(False)), np.asarray(found.is_null())
    return Trial(table, passed, undecided, values, margins, partial(described, clause, table))


class Where(MapStage):
    """The reason is the first clause that a document fails, and the detail has them all."""

    may_read: ClassVar = (REVISION,)

    clauses: tuple[Expression, ...]
    languages: tuple[str, ...]

    def also_reads(self) -> Sequence[str]:
        return columns_for(self.clauses)

    def apply(self, table: pa.Table) -> Result:
        rows, table = in_scope(table, [*self.also_reads(), REVISION], self.languages)
        failures = defaultdict(list)
        for clause in self.clauses:
            passed = np.asarray(verdicts(clause, table).fill_null(False))
            failed = np.flatnonzero(~passed & _is_judged(clause, table[REVISION]))
            for row, values in zip(rows[failed], described(clause, table, failed), strict=True):
                failures[int(row)].append((f"failing {clause.text}", values))
        return Result(drops={row: _drop(*failed) for row, failed in failures.items()})

    def cuts(self, partitions: Sequence[Partition], context: Context) -> list[dict[str, Any]]:
        """Each clause is tried on every document, whatever the others say of it."""
        return recorded_cuts([own.text for own in self.clauses], self._trials, partitions, context)

    def _trials(self, partition: Partition) -> Iterator[Trial]:
        columns = [*self.also_reads(), REVISION]
        _, table = in_scope(partition.read(columns), columns, self.languages)
        for clause in self.clauses:
            is_judged = _is_judged(clause, table[REVISION])
            yield _trial(clause, table if is_judged is True else table.filter(is_judged))


def _is_judged(clause: Expression, revisions: pa.ChunkedArray) -> NDArray[np.bool_] | bool:
    """A commit is judged by its own id and date, and in all else by the revisions of its files."""
    if revisions.null_count == len(revisions):
        return True
    is_commit = np.asarray(revisions.is_null())
    return is_commit if {DATE, "commit"}.intersection(clause.columns) else ~is_commit


def _drop(first: tuple[str, str], *others: tuple[str, str]) -> Drop:
    return Drop(first[0], "; also ".join([first[1], *(f"{a}: {b}" for a, b in others)]))

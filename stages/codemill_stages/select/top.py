"""Selection of a top share. Workers rank the documents, and each is then judged on its own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import Batch, Context, Drop, MapStage, Partition, Result, UsageError
from codemill.dataset import as_numbers, is_number
from codemill.reasons import NOT_IN, TOP
from codemill.toolkit import chances, label_keys
from codemill_stages._shared.running_sums import Rows, running_sums
from codemill_stages._shared.sampling import labels_of
from codemill_stages.select.cuts import Trial, recorded_cuts
from codemill_stages.select.expression import Expression
from codemill_stages.select.values import described, spelled
from codemill_stages.select.where import columns_for, in_scope

#: Whether a document stays, and the lowest value that stays in its group.
_PASSED, _LOWEST = "_is_top", "_lowest_top"


class Top(MapStage):
    """Drop the documents that `select` has marked as outside the top share."""

    reads: ClassVar = (_PASSED, _LOWEST)

    share: float
    by: Expression
    per: str | None
    languages: tuple[str, ...]
    seed: int

    @property
    def rule(self) -> str:
        each = f" for each {self.per}" if self.per else ""
        return f"{TOP} {100 * self.share:g}% by {self.by.text}{each}"

    def also_reads(self) -> Sequence[str]:
        return columns_for([self.by], *filter(None, [self.per]))

    def values(self, table: pa.Table) -> NDArray[np.float64]:
        found = self.by.evaluate(table)
        if not is_number(found.type) and found.type != pa.null():
            raise UsageError(f"select ranks by a number, and `{self.by.text}` is {found.type}.")
        return as_numbers(found)

    def select(
        self, partitions: Sequence[Partition], context: Context
    ) -> tuple[list[Partition], list[dict[str, Any]]]:
        """Return the partitions without what it drops, and the cut for the report."""
        senders = [partial(self._rows, batch) for batch in context.batches(partitions)]
        documents = sum(map(len, partitions))
        with running_sums(senders, ["place", "chance"], documents, context) as ranked:
            several = ranked if len(ranked) > 1 else []
            found = context.call(partial(self._shared_lowest, rows) for rows in several)
            shared = {group: lowest for some in found for group, lowest in some.items()}
            verdicts = (partial(self._verdicts, rows, shared) for rows in ranked)
            marked = context.join(partitions, verdicts, _marks)
        return context.map(self, marked), recorded_cuts([self.rule], self._trials, marked, context)

    def apply(self, table: pa.Table) -> Result:
        rows, trial = self._trial(table)
        failed, lowest = ~trial.passed, trial.table[_LOWEST].to_numpy()
        drops = map(self._drop, trial.values[failed].tolist(), lowest[failed].tolist())
        return Result(drops=dict(zip(rows[failed].tolist(), drops, strict=True)))

    def _rows(self, batch: Batch) -> Iterator[pa.Table]:
        """Give every document a row, of size 1 if it is ranked. High values are placed first."""
        for table in batch.tables(columns := self.also_reads()):
            rows, judged = in_scope(table, columns, self.languages)
            values, groups = np.full(len(table), np.nan), np.zeros(len(table), np.uint64)
            values[rows] = self.values(judged)
            groups[rows] = label_keys(labels_of(judged, self.per)) if self.per else 0
            bits = (values + 0.0).view(np.uint64)  # so that -0.0 ties with 0.0
            ranked = {
                "group": groups,
                "place": np.where(values < 0, bits, bits ^ np.uint64(2**63 - 1)),
                "chance": chances(table, self.seed, "select"),
                "size": (~np.isnan(values)).astype(np.uint8),
            }
            yield pa.table({"number": table["number"], "value": values, **ranked})

    def _judged(self, table: pa.Table) -> tuple[NDArray[np.bool_], dict[int, float]]:
        """Find the rows that stay, and the lowest value of each group whose last one is here."""
        share = Fraction(str(self.share))  # as floats, 0.1 of 30 is more than 3
        totals, owners = np.unique(table["total"].to_numpy(), return_inverse=True)
        quotas = np.array([math.ceil(share * total) for total in totals.tolist()])[owners]
        left = (quotas - table["before"].to_numpy()) * table["size"].to_numpy()
        last = table.select(["group", "value"]).filter(left == 1)
        return left > 0, dict(zip(*last.to_pydict().values(), strict=True))

    def _shared_lowest(self, rows: Rows) -> dict[int, float]:
        """For those of a bucket's groups that may go on in another."""
        (table,) = rows()
        lowest, ends = self._judged(table)[1], {table["group"][end].as_py() for end in (0, -1)}
        return {group: lowest[group] for group in lowest.keys() & ends}

    def _verdicts(self, rows: Rows, shared: Mapping[int, float]) -> pa.Table:
        (table,) = rows()
        passed, lowest = self._judged(table)
        lowest |= shared
        places = pc.index_in(table["group"], pa.array(lowest.keys(), pa.uint64()))
        limits = pa.array(lowest.values(), pa.float64()).take(places).fill_null(math.inf)
        return pa.table({"number": table["number"], _PASSED: passed, _LOWEST: limits})

    def _trial(self, table: pa.Table) -> tuple[NDArray[np.intp], Trial]:
        rows, table = in_scope(table, [*self.reads, *self.also_reads()], self.languages)
        values, passed = self.values(table), table[_PASSED].to_numpy()
        with np.errstate(invalid="ignore"):
            margins = np.abs(values - table[_LOWEST].to_numpy())
        describe = partial(described, self.by, table)
        return rows, Trial(table, passed, np.isnan(values), values, margins, describe)

    def _trials(self, partition: Partition) -> list[Trial]:
        return [self._trial(partition.read([*self.reads, *self.also_reads()]))[1]]

    def _drop(self, value: float, lowest: float) -> Drop:
        reason, name = NOT_IN + self.rule, self.by.text
        if math.isnan(value):
            return Drop(reason, f"{name} is null")
        if value == lowest:
            return Drop(reason, f"{name} = {spelled(value)}, and it lost the tie")
        shown = spelled(value, [float(limit := spelled(lowest, [value]))])
        return Drop(reason, f"{name} = {shown}; the lowest kept is {limit}")


def _marks(partition: Partition, verdicts: pa.Table) -> Result:
    return Result({name: verdicts[name] for name in Top.reads})

"""Holds out what came after a date. `ingest` has read each repository as it was then."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Result, UsageError
from codemill.documents import DATE, LATER, REVISION, SPLITS, column_or_nulls
from codemill.options import as_moment
from codemill.toolkit import for_each_distinct
from codemill_stages.split.shares import Assign, as_result


class AssignByDate(Assign):
    """Write each document's split. The share of `test` is one of what came later."""

    may_read: ClassVar = (LATER, DATE, REVISION)

    cutoff: str
    undated: Literal["train", "validation"] | None

    def also_reads(self) -> Sequence[str]:
        return ("source",)

    def apply(self, table: pa.Table) -> Result:
        is_test = self.takes(self.places(table, "file"), "test")
        by_date = self._are_later(table) * np.where(is_test, SPLITS.index("test"), 1)
        return as_result(table, np.maximum(self.named(table), by_date))

    def _are_later(self, table: pa.Table) -> np.ndarray:
        known = [column_or_nulls(table, LATER, pa.bool_())]
        if REVISION in table.column_names:  # a sample has the split of its commit
            known.append(table[REVISION].is_null())
        if DATE in table.column_names and known[0].null_count:
            known.append(pa.array(for_each_distinct(table[DATE], self._is_later), "bool"))
        if (later := pc.coalesce(*known)).null_count and not self.undated:
            source = table["source"].filter(later.is_null())[0]
            raise UsageError(
                f"split is by date, and some of {source} has none. Read it from git as committed, "
                f"keep its dates with `ingest.keep: [{{{DATE}: COLUMN}}]`, or say where it goes: "
                "`split.undated: train`."
            )
        return np.asarray(later.fill_null(self.undated == "validation"))

    def _is_later(self, value: object) -> bool | None:
        try:
            return None if value in (None, "") else as_moment(value) >= self.cutoff
        except ValueError as error:
            raise UsageError(f"in the column {DATE}, {error}.") from None

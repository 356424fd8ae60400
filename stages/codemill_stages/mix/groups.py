"""The rounds of `mix` that workers do: counting the groups, and choosing among their documents."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Batch, Context, Drop, Partition, Result
from codemill.dataset import amounts, by_name, ranking
from codemill.reasons import NOT_SAMPLED, REPOSITORY_CAP
from codemill.toolkit import Ints, chances, label_keys
from codemill_stages._shared.running_sums import Rows, running_sums
from codemill_stages._shared.sampling import are_of_source, copies_of, labels_of, splits_of

#: Any column but `language` may have a million values. Those that are not named are one group,
#: since documents are taken whole and a small group that is thinned alone may lose all of them.
_UNNAMED = "the unnamed values"
_MOST_VALUES = 20  # of such a column, for the manifest or an error
#: A document that is longer than what is left to take comes last, where it blocks no other.
_ORDER = ("too_long", "chance")


@dataclass(frozen=True)
class Groups:
    #: The columns that give a document's value and its size.
    by: str
    size: str
    #: The values that the recipe names.
    named: Sequence[str]
    seed: int

    def sizes(
        self, of: Literal["group", "value"], partitions: Sequence[Partition], context: Context
    ) -> tuple[int, dict[str, int]]:
        """The size of the training split, and by name that of each group or of the largest values.

        A value counts with its `copies`.
        """
        limit = _MOST_VALUES if of == "value" and self.by != "language" else None
        batches = context.batches(partitions)
        senders = (partial(by_name, partial(self._sizes, of, batch)) for batch in batches)
        found = ranking(context.shuffle(senders, len(batches)), context.call, limit)
        return found.total, dict(sorted(found.top))

    def capped(
        self, partitions: Sequence[Partition], cap: int, context: Context
    ) -> list[Partition]:
        """Drop the training documents that take a repository over the cap."""
        senders = [partial(self._by_repo, batch, cap) for batch in context.batches(partitions)]
        with running_sums(senders, _ORDER, sum(map(len, partitions)), context) as sums:
            return context.join(partitions, (partial(_over, rows, cap) for rows in sums), _drop)

    def repeated(
        self, partitions: Sequence[Partition], plan: pa.Table, context: Context
    ) -> list[Partition]:
        """Write each `name` in the plan `passes` times, and what fits in its `rest` once more."""
        batches = context.batches(partitions)
        senders: list[Rows] = [partial(self._by_group, batch, plan) for batch in batches]
        summing = running_sums(senders, _ORDER, sum(map(len, partitions)), context)
        with summing if pc.sum(plan["rest"]).as_py() else nullcontext(senders) as sums:
            return context.join(partitions, (partial(_copies, rows) for rows in sums), self._decide)

    def _documents(self, batch: Batch, *more: str) -> Iterator[pa.Table]:
        """Give each document's `value`, its `group`, its `size` and whether it `trains`."""
        for table in filter(len, batch.tables([self.by, self.size, "split", *more])):
            values = labels_of(table, self.by).fill_null("other")
            if self.by == "source":
                values = self._globs(values)
            is_own = self.by == "language" or pc.is_in(values, pa.array(self.named, pa.string()))
            found = {
                "value": values,
                "group": pc.if_else(is_own, values, _UNNAMED),
                "size": np.maximum(table[self.size].to_numpy(), 1),  # an empty text has a share too
                "trains": splits_of(table) == 0,
            }
            kept = {name: table[name] for name in table.column_names if name in ("number", *more)}
            yield pa.table(kept | found)

    def _globs(self, sources: pa.ChunkedArray) -> pa.ChunkedArray:
        """For each source, the longest name that stands for it."""
        names = distinct = pc.unique(sources)
        for name in sorted(self.named, key=len):
            names = pc.if_else(are_of_source(distinct, name), name, names)
        return names.take(pc.index_in(sources, distinct))

    def _sizes(self, of: str, batch: Batch) -> Iterator[pa.Table]:
        for table in self._documents(batch, *["copies"] * (of == "value")):
            sizes = table["size"].to_numpy() * table["trains"].to_numpy() * copies_of(table)
            yield amounts(table[of], sizes)

    def _by_repo(self, batch: Batch, cap: int) -> Iterator[pa.Table]:
        for table in self._documents(batch, "id", "repo"):
            yield self._queued(table, label_keys(table["repo"]), cap).filter(table["trains"])

    def _by_group(self, batch: Batch, plan: pa.Table) -> Iterator[pa.Table]:
        for table in self._documents(batch, "id"):
            groups = pc.index_in(table["group"], plan["name"]).to_numpy()
            trains = table["trains"].to_numpy()
            passes = np.where(trains, plan["passes"].to_numpy()[groups], 1)
            rest = trains * plan["rest"].to_numpy()[groups]
            rows = self._queued(table, np.where(trains, groups, len(plan)), rest)
            yield rows.append_column("passes", [passes]).append_column("rest", [rest])

    def _queued(self, table: pa.Table, groups: np.ndarray, room: int | Ints) -> pa.Table:
        """Make rows for `running_sums`."""
        too_long = table["size"].to_numpy() > room
        chance = chances(table, self.seed, "mix")
        queued = {"group": groups, "too_long": too_long, "chance": chance}
        return pa.table({"number": table["number"], "size": table["size"], **queued})

    def _decide(self, partition: Partition, found: pa.Table) -> Result:
        reason = Drop(NOT_SAMPLED, f"beyond what the mix takes of its {self.by}")
        left_out = np.flatnonzero(found["copies"].to_numpy() == 0).tolist()
        return Result({"copies": found["copies"]}, dict.fromkeys(left_out, reason))


def _over(rows: Rows, cap: int) -> Iterator[pa.Table]:
    for table in rows():
        is_over = pc.greater(pc.add(table["before"], table["size"]), cap)
        yield table.select(["number"]).filter(is_over)


def _drop(partition: Partition, over: pa.Table) -> Result:
    reason = Drop(REPOSITORY_CAP, "max_repo_tokens")
    return Result(drops=dict.fromkeys(over["row"].to_pylist(), reason))


def _copies(rows: Rows) -> Iterator[pa.Table]:
    """The rows have no running sums if every group is taken a whole number of times."""
    for table in rows():
        size, passes, rest = (table[name].to_numpy() for name in ("size", "passes", "rest"))
        before = table["before"].to_numpy() if "before" in table.column_names else 0
        yield pa.table({"number": table["number"], "copies": passes + (before + size <= rest)})

"""The rounds of `mix` that workers do: counting the groups, and choosing among their documents."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Batch, Bucket, Context, Drop, Partition, Result, UsageError
from codemill.toolkit import Ints, draw, id_keys, label_keys
from codemill_stages._shared.running_sums import Rows, running_sums
from codemill_stages._shared.sampling import splits_of

#: Any other column may have a million values. Those that are not named are sampled as one group,
#: since documents are taken whole and a small group that is thinned alone may lose all of them.
FEW_VALUES = ("language", "source")
_UNNAMED = "the unnamed values"
_RECORDED, _SUGGESTED = 20, 50
#: A document that is longer than what is left to take comes last, where it blocks no other.
_ORDER = ("too_long", "chance")


class Census(NamedTuple):
    #: The size of each group in the training split.
    available: Counter[str]
    #: The first values by name, for an error.
    values: list[str]

    @classmethod
    def joined(cls, parts: Sequence["Census"]) -> "Census":
        available = Counter[str]()
        for part in parts:
            available.update(part.available)
        values = sorted({value for part in parts for value in part.values})
        return cls(available, values[:_SUGGESTED])


@dataclass(frozen=True)
class Groups:
    #: The columns that give a document's group and its size.
    by: str
    size: str
    #: The values that the recipe names, and those of them that stand for a glob of sources.
    named: Sequence[str]
    globs: Sequence[str]
    seed: int

    def census(self, partitions: Sequence[Partition], context: Context) -> Census:
        batches = context.batches(partitions)
        return Census.joined(context.call(partial(self._count, batch) for batch in batches))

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

    def written(self, mixed: Sequence[Partition], context: Context) -> tuple[int, dict[str, int]]:
        """The size of the training split, and that of each value, or of the largest among many."""
        limit, batches = None if self.by in FEW_VALUES else _RECORDED, context.batches(mixed)
        buckets = context.shuffle((partial(self._sizes, batch) for batch in batches), len(batches))
        parts = context.call(partial(_largest, bucket, limit) for bucket in buckets if len(bucket))
        sizes = sorted((row["name"], row["size"]) for _, rows in parts for row in rows)
        if limit:
            sizes = sorted(sizes, key=lambda pair: -pair[1])[:limit]
        return sum(total for total, _ in parts), dict(sizes)

    def _documents(self, batch: Batch, *more: str) -> Iterator[pa.Table]:
        """Give each document's `value`, its `group`, its `size` and whether it `trains`."""
        named = pa.array(self.named, pa.string())
        for table in filter(len, batch.tables([self.by, self.size, "split", *more])):
            column = table[self.by] if self.by in table.column_names else pa.nulls(len(table))
            try:
                values = own = column.cast(pa.string()).fill_null("other")
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
                raise UsageError(
                    f"mix cannot group by {self.by}. Choose a column of names, numbers or truth "
                    "values."
                ) from None
            is_named = pc.is_in(own, named)
            for glob in sorted(self.globs, key=len):  # the sources of `web` are `web/a` and so on
                is_inside = pc.and_not(pc.starts_with(own, f"{glob}/"), is_named)
                values = pc.if_else(is_inside, glob, values)
            found = {
                "value": values,
                "group": values if self.by in FEW_VALUES else pc.if_else(is_named, own, _UNNAMED),
                "size": np.maximum(table[self.size].to_numpy(), 1),  # an empty text has a share too
                "trains": splits_of(table) == 0,
            }
            yield pa.table({name: table[name] for name in ("number", *more)} | found)

    def _count(self, batch: Batch) -> Census:
        parts = []
        for table in self._documents(batch):
            sizes = table["size"].to_numpy() * table["trains"].to_numpy()
            sums = zip(*_sums(table["group"], sizes).to_pydict().values(), strict=True)
            values = pc.unique(table["value"].filter(table["trains"])).sort()[:_SUGGESTED]
            parts.append(Census(Counter(dict(sums)), values.to_pylist()))
        return Census.joined(parts)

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
        chance = draw(id_keys(table["id"]), self.seed, "mix")
        queued = {"group": groups, "too_long": too_long, "chance": chance}
        return pa.table({"number": table["number"], "size": table["size"], **queued})

    def _decide(self, partition: Partition, found: pa.Table) -> Result:
        reason = Drop("not sampled", f"beyond what the mix takes of its {self.by}")
        left_out = np.flatnonzero(found["copies"].to_numpy() == 0).tolist()
        return Result({"copies": found["copies"]}, dict.fromkeys(left_out, reason))

    def _sizes(self, batch: Batch) -> Iterator[pa.Table]:
        for table in self._documents(batch, "copies"):
            table = table.filter(table["trains"])
            sums = _sums(table["value"], pc.multiply(table["size"], table["copies"]))
            yield sums.append_column("key", [label_keys(sums["name"])])


def _over(rows: Rows, cap: int) -> Iterator[pa.Table]:
    for table in rows():
        yield table.select(["number"]).filter(
            pc.add(table["before"], table["size"]).to_numpy() > cap
        )


def _drop(partition: Partition, over: pa.Table) -> Result:
    reason = Drop("repository cap", "max_repo_tokens")
    return Result(drops=dict.fromkeys(over["row"].to_pylist(), reason))


def _copies(rows: Rows) -> Iterator[pa.Table]:
    """The rows have no running sums if every group is taken a whole number of times."""
    for table in rows():
        size, passes, rest = (table[name].to_numpy() for name in ("size", "passes", "rest"))
        before = table["before"].to_numpy() if "before" in table.column_names else 0
        yield pa.table({"number": table["number"], "copies": passes + (before + size <= rest)})


def _sums(names: pa.ChunkedArray, sizes: Any) -> pa.Table:
    """Give each distinct `name` with its `size` in all."""
    groups = pa.table({"name": names, "size": sizes}).group_by("name", use_threads=False)
    return groups.aggregate([("size", "sum")]).rename_columns({"size_sum": "size"})


def _largest(bucket: Bucket, limit: int | None) -> tuple[int, list[dict[str, Any]]]:
    """Add up a bucket's sizes: all of them, and by name for the largest names."""
    sums = _sums(*bucket.read().select(["name", "size"]).columns)
    largest = sums.sort_by([("size", "descending"), ("name", "ascending")])[:limit]
    return pc.sum(sums["size"]).as_py(), largest.to_pylist()

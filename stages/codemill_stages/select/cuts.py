"""What a threshold cuts, for the report: a histogram, and the nearest documents on both sides.

Dropped documents reach no index, so this goes into the manifest. Parts add up to the same whole
however the documents are divided.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill import Context, Partition
from codemill.dataset import Extent, histogram
from codemill.toolkit import id_keys

#: What names an example.
NAMES = ("id", "repo", "path")
_EXAMPLES = 3


class Trial(NamedTuple):
    """How some documents fared with one rule."""

    #: With the columns in `NAMES`.
    table: pa.Table
    passed: NDArray[np.bool_]
    #: Those that failed because of a null.
    undecided: NDArray[np.bool_]
    #: The number that the rule looks at, and how far that is from its limit. NaN if there is none.
    values: NDArray[np.float64]
    margins: NDArray[np.float64]
    describe: Callable[[NDArray[np.intp]], Sequence[str]]


@dataclass
class Side:
    count: int = 0
    bins: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))
    #: The margin, id, name and values of each.
    nearest: list[tuple[float, str, str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, trial: Trial, chosen: NDArray[np.bool_], edges: Sequence[float]) -> Self:
        rows = np.flatnonzero(chosen)
        margins = np.where(np.isnan(trial.margins), np.inf, trial.margins)
        near = rows[np.lexsort((id_keys(trial.table["id"])[rows], margins[rows]))[:_EXAMPLES]]
        names = trial.table.select(NAMES).take(near).to_pylist()
        nearest = [
            (float(margins[row]), doc["id"], f"{doc['repo']}/{doc['path']}", values)
            for row, doc, values in zip(near, names, trial.describe(near), strict=True)
        ]
        return cls(len(rows), histogram(trial.values[rows], edges), nearest)

    def __add__(self, other: "Side") -> "Side":
        nearest = sorted(self.nearest + other.nearest)[:_EXAMPLES]
        return Side(self.count + other.count, self.bins + other.bins, nearest)

    def recorded(self) -> dict[str, Any]:
        examples = {name: values for _, _, name, values in self.nearest}
        return {"count": self.count, "bins": self.bins, "examples": list(examples.items())}


@dataclass
class Cut:
    passed: Side = field(default_factory=Side)
    failed: Side = field(default_factory=Side)
    undecided: int = 0

    @classmethod
    def of(cls, trial: Trial, extent: Extent) -> Self:
        sides = (Side.of(trial, chosen, extent.edges()) for chosen in (trial.passed, ~trial.passed))
        return cls(next(sides), next(sides), int(trial.undecided.sum()))

    def __add__(self, other: "Cut") -> "Cut":
        undecided = self.undecided + other.undecided
        return Cut(self.passed + other.passed, self.failed + other.failed, undecided)

    def recorded(self, rule: str, extent: Extent) -> dict[str, Any]:
        sides = {"passed": self.passed.recorded(), "failed": self.failed.recorded()}
        return {"rule": rule, "nulls": self.undecided, "edges": extent.edges(), **sides}


#: Tries each rule on a partition.
Trials = Callable[[Partition], Iterable[Trial]]


def recorded_cuts(
    rules: Sequence[str], trials: Trials, partitions: Sequence[Partition], context: Context
) -> list[dict[str, Any]]:
    """One round of tasks finds the extent of each rule's values, and a second counts them."""
    tasks = min(context.workers, len(partitions))
    shares = [partitions[first::tasks] for first in range(tasks)]
    found = context.call(partial(_extents, trials, share, len(rules)) for share in shares)
    extents = [sum(parts, Extent()) for parts in zip(*found, strict=True)]
    cuts = context.call(partial(_cuts, trials, share, extents) for share in shares)
    return [
        sum(parts, Cut()).recorded(rule, extent)
        for rule, extent, *parts in zip(rules, extents, *cuts, strict=True)
    ]


def _extents(trials: Trials, partitions: Sequence[Partition], count: int) -> list[Extent]:
    extents = [Extent()] * count
    for partition in partitions:
        for place, trial in enumerate(trials(partition)):
            extents[place] += Extent.of(trial.values)
    return extents


def _cuts(trials: Trials, partitions: Sequence[Partition], extents: Sequence[Extent]) -> list[Cut]:
    cuts = [Cut() for _ in extents]
    for partition in partitions:
        for place, trial in enumerate(trials(partition)):
            cuts[place] += Cut.of(trial, extents[place])
    return cuts

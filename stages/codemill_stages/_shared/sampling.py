"""For the stages that choose among documents: their sizes, splits, copies and labels."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import iadd
from typing import ClassVar, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import CodemillError, Context, MapStage, Partition, Result, UsageError
from codemill.documents import SPLITS, column_or_nulls
from codemill.toolkit import Ints

T = TypeVar("T")

TEXT_BYTES = "_text_bytes"


class MeasureText(MapStage):
    """Write the size of each text, so that the rounds of a stage need not read it again."""

    reads: ClassVar = ("text",)
    writes: ClassVar = {TEXT_BYTES: pa.int64()}

    def apply(self, table: pa.Table) -> Result:
        return Result({TEXT_BYTES: pc.binary_length(table["text"])})


def summed(count: Callable[[Partition], T], partitions: Sequence[Partition], context: Context) -> T:
    """The sum of what `count` gives for each partition, which workers add up."""
    tasks = min(context.workers, len(partitions))
    return reduce(
        iadd, context.call(partial(_sum, count, partitions[n::tasks]) for n in range(tasks))
    )


def _sum(count: Callable[[Partition], T], partitions: Sequence[Partition]) -> T:
    return reduce(iadd, map(count, partitions))


def labels_of(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A column as text to group by. Its type may differ between partitions, so 5.0 is `5`."""
    column = column_or_nulls(table, name)
    try:
        labels = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise UsageError(
            f"cannot group by {name}. Choose a column of names, numbers or truth values."
        ) from None
    if not pa.types.is_floating(column.type):
        return labels
    whole = (column := column.cast(pa.float64())).cast(pa.int64(), safe=False)
    is_whole = pc.equal(whole.cast(pa.float64(), safe=False), column)
    return pc.if_else(
        is_whole, whole.cast(pa.string()), pc.if_else(pc.is_nan(column), None, labels)
    )


def are_of_source(sources: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Whether the name stands for each. Those of a glob called `web` are `web/a` and so on."""
    return pc.or_kleene(pc.equal(sources, name), pc.starts_with(sources, f"{name}/"))


def splits_of(table: pa.Table) -> NDArray[np.int32]:
    """Each document's index in `SPLITS`. Without a `split` stage, all are for training."""
    if "split" not in table.column_names:
        return np.zeros(len(table), np.int32)
    names = table["split"].cast(pa.string()).fill_null(SPLITS[0])
    if (places := pc.index_in(names, pa.array(SPLITS))).null_count:
        unknown = names.filter(places.is_null())[0].as_py()
        raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {unknown!r}.")
    return np.asarray(places)


def copies_of(table: pa.Table) -> Ints:
    """How many times each document is written. Without a `mix` stage, that is once."""
    if "copies" not in table.column_names:
        return np.ones(len(table), np.int64)
    copies = np.asarray(table["copies"].fill_null(1), np.int64)
    if (copies < 1).any():
        raise CodemillError("a document needs 1 or more `copies`. To leave it out, drop it.")
    return copies

"""For the stages that choose among all documents: a few numbers for each, and running sums."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import CodemillError, MapStage, Partition, Result
from codemill.documents import SPLITS
from codemill.toolkit import Ints, Keys, id_keys

TEXT_BYTES = "_text_bytes"


class MeasureText(MapStage):
    """Write the size of each text, so that the rounds of a stage need not read it again."""

    reads: ClassVar = ("text",)
    writes: ClassVar = {TEXT_BYTES: pa.int64()}

    def apply(self, table: pa.Table) -> Result:
        return Result({TEXT_BYTES: pc.binary_length(table["text"])})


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


def keys(partitions: Sequence[Partition]) -> Keys:
    return np.concatenate([id_keys(partition.read(["id"])["id"]) for partition in partitions])


def numbers(partitions: Sequence[Partition], column: str, default: int = 0) -> Ints:
    def of(partition: Partition) -> Ints:
        if column not in partition.columns:
            return np.full(len(partition), default)
        return np.asarray(partition.read([column])[column], np.int64)

    return np.concatenate(list(map(of, partitions)))


def labels(
    partitions: Sequence[Partition], column: str, default: str = ""
) -> tuple[list[str], Ints]:
    """The sorted values of a column as strings, and each document's place among them."""
    places: dict[str, int] = {}
    codes = []
    for partition in partitions:
        if column in partition.columns:
            filled = pc.fill_null(partition.read([column])[column].cast("string"), default)
            encoded = filled.combine_chunks().dictionary_encode()
            values, indices = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
        else:
            values, indices = [default], np.zeros(len(partition), np.intp)
        codes.append(np.array([places.setdefault(value, len(places)) for value in values])[indices])
    names = sorted(places)
    return names, np.argsort([places[name] for name in names])[np.concatenate(codes)]


def in_training(partitions: Sequence[Partition]) -> np.ndarray:
    """Without a `split` stage, everything is."""
    names, splits = labels(partitions, "split", "train")
    return np.array([name == "train" for name in names])[splits]


def running_sums(sizes: Ints, groups: Ints, *order: np.ndarray) -> Ints:
    """For each item, the sizes of those before it in its group, sorted by the keys in `order`."""
    ranked = np.lexsort((*reversed(order), groups))
    before = np.cumsum(sizes[ranked]) - sizes[ranked]
    first = np.diff(groups[ranked], prepend=-1) != 0
    sums = np.empty(len(sizes), np.int64)
    sums[ranked] = before - np.maximum.accumulate(np.where(first, before, 0))
    return sums

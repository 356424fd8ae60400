"""For the stages that choose among all documents: a few numbers for each, and running sums."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from codemill import Partition
from codemill.toolkit import Ints, Keys, id_keys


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

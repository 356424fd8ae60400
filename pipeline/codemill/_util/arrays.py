"""Small idioms of ragged arrays that several parts share."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, DTypeLike, NDArray

Ints = NDArray[np.int64]


def edges(lengths: Sequence[int] | Ints) -> Ints:
    """Where each run starts, and last their total: `[2, 3]` gives `[0, 2, 5]`."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def counting_up(lengths: Ints) -> Ints:
    """Each item's place in its run: `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    return np.arange(lengths.sum()) - np.repeat(edges(lengths)[:-1], lengths)


def merged(*ascending: Ints) -> Ints:
    """The distinct values of sorted arrays, in order. `np.union1d` takes ten times as long."""
    values = np.sort(np.concatenate(ascending), kind="stable")
    return np.asarray(values[np.append(True, values[1:] != values[:-1])])


def alternating(lengths: ArrayLike) -> NDArray[np.bool_]:
    """Runs of true and of false in turn: `[2, 1, 1]` gives `[True, True, False, True]`."""
    counts = np.asarray(lengths, np.int64)
    return np.repeat(np.arange(len(counts)) % 2 == 0, counts)


def cut_at(items: NDArray[Any], bounds: Ints) -> pa.Array:
    """The bytes of the items between each two bounds, as a binary column that copies none."""
    buffers = [None, pa.py_buffer(bounds * items[:1].nbytes), pa.py_buffer(items)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def uncut(column: pa.Array) -> tuple[NDArray[np.uint8], Ints]:
    """The bytes of a binary or string column, not copied, and the bounds of its values in them."""
    _, offsets, data = column.buffers()
    width = np.int64 if column.type in (pa.large_binary(), pa.large_string()) else np.int32
    bounds = np.frombuffer(offsets, width)[column.offset :][: len(column) + 1]
    items = np.frombuffer(data or bytearray(), np.uint8)[bounds[0] : bounds[-1]]
    return items, np.subtract(bounds, bounds[0], dtype=np.int64)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """A dictionary would hold whatever values happened to share a partition."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def unchunked(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Like `combine_chunks`, which copies even a single chunk."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def for_each_distinct(
    column: pa.Array | pa.ChunkedArray, function: Callable[[Any], Any], dtype: DTypeLike = object
) -> NDArray[Any]:
    """What `function` gives for each row's value. It is called once for equal values."""
    encoded = unchunked(column).dictionary_encode(null_encoding="encode")
    results = np.fromiter(map(function, encoded.dictionary.to_pylist()), dtype)
    return results.take(np.asarray(encoded.indices, np.intp))


def is_in(wanted: NDArray[Any], known: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each of `wanted` is in `known`, which is sorted."""
    if not len(known):
        return np.zeros(len(wanted), bool)
    return np.asarray(known.take(known.searchsorted(wanted), mode="clip") == wanted)


def inserted(items: NDArray[Any], places: Ints, values: NDArray[Any]) -> NDArray[Any]:
    """`np.insert` for ascending places, which copies whole runs and so is quicker for few."""
    runs = cut_at(items, np.concatenate([[0], places, [len(items)]]))
    after = cut_at(values.astype(items.dtype), np.arange(len(places) + 2).clip(max=len(places)))
    joined = pc.binary_join_element_wise(runs, after, pa.scalar(b"", pa.large_binary()))
    return uncut(joined)[0].view(items.dtype).reshape(-1, *items.shape[1:])


def agreeing(most: int, agree: Callable[[slice], bool]) -> int:
    """How far two sequences agree, up to `most`, from whether they do in a slice.

    It gallops and then bisects, so that it compares about as much as they have in common.
    """
    start, end = 0, min(1024, most)
    while start < most and agree(slice(start, end)):
        start, end = end, min(2 * end, most)
    ends = range(start + 1, end + 1)
    return start + bisect_left(ends, True, key=lambda stop: not agree(slice(start, stop)))


def runs_of(values: NDArray[Any]) -> list[slice]:
    """Each run of equal values: `[7, 7, 3]` gives the slices `0:2` and `2:3`."""
    cuts = (np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()
    return [slice(*run) for run in pairwise([0, *cuts, len(values)]) if len(values)]


def replaced(column: pa.Array, rows: Sequence[int] | NDArray[Any], values: pa.Array) -> pa.Array:
    """The column with other values in some of its rows."""
    if not len(rows):
        return column
    picks = np.arange(len(column))
    picks[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, values]).take(picks)


def groups_of(weights: ArrayLike, limit: float, workers: int) -> list[slice]:
    """Runs of about equal weight, near `limit` at most, and enough to keep the workers busy."""
    ends = np.cumsum(weights, dtype=np.float64)
    rounds = max(-(-ends[-1] // (limit * workers)), 1) if len(ends) else 0
    goals = np.linspace(0, ends[-1] if len(ends) else 0, int(rounds * workers) + 1)[1:-1]
    cuts = sorted({0, *(np.searchsorted(ends, goals, side="right")).tolist(), len(ends)})
    return [slice(start, end) for start, end in pairwise(cuts)]

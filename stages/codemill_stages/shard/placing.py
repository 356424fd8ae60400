"""Puts order and layout together: for every segment, where its tokens come from and go to."""

from collections.abc import Callable, Sequence

import numpy as np

from codemill import CodemillError, Partition
from codemill.dataset import SPLITS
from codemill.toolkit import Ints, edges, starts
from codemill_stages._shared import sampling
from codemill_stages.shard import layout
from codemill_stages.shard.ordering import Items, Order

#: A segment, with the place of its tokens in the spill files.
PLACED = np.dtype(
    [
        ("document", "u4"),
        ("copy", "u4"),
        ("document_offset", "u4"),
        ("loss_start", "u4"),
        ("split", "u1"),
        ("shard", "u4"),
        ("offset", "u4"),
        ("length", "u4"),
        ("opens", "?"),
        ("spill", "u4"),
        ("spill_offset", "u4"),
    ]
)


def place(
    partitions: Sequence[Partition], order: Order, arrange: Callable[[Ints], layout.Layout]
) -> tuple[np.ndarray, dict[str, list[int]]]:
    """Every segment in the order of the documents, and the sizes of each split's shards."""
    names, splits = sampling.labels(partitions, "split", "train")
    if unknown := set(names) - set(SPLITS):
        raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {unknown.pop()!r}.")
    parts, sizes = [], {}
    for name in filter(names.__contains__, SPLITS):
        items = order.items(np.flatnonzero(splits == names.index(name)))
        arrangement = arrange(items.sequence_lengths)
        sizes[name] = np.diff(arrangement.shards).tolist()
        parts.append(_placed(partitions, name, items, layout.segments(items.length, arrangement)))
    placed = np.concatenate(parts)
    in_order = np.lexsort((placed["document_offset"], placed["copy"], placed["document"]))
    return placed[in_order], sizes


def _placed(
    partitions: Sequence[Partition], split: str, items: Items, segments: layout.Segments
) -> np.ndarray:
    placed = np.empty(len(segments.item), PLACED)
    document, skipped = items.document[segments.item], items.start[segments.item]
    placed["document"], placed["copy"] = document, items.copy[segments.item]
    placed["document_offset"], placed["length"] = segments.start, segments.length
    placed["split"], placed["opens"] = SPLITS.index(split), segments.opens
    placed["shard"], placed["offset"] = segments.shard, segments.offset
    loss_starts = sampling.numbers(partitions, "loss_start")
    placed["loss_start"] = np.maximum(loss_starts[document] - skipped, 0)

    # Each partition has a spill file, in which its documents lie end to end.
    firsts, before = starts(partitions), edges(sampling.numbers(partitions, "tokens"))
    placed["spill"] = spill = np.searchsorted(firsts, document, side="right") - 1
    placed["spill_offset"] = before[document] - before[firsts[spill]] + skipped + segments.start
    return placed

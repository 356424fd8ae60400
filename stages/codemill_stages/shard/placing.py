"""Puts order and layout together: for every segment, where its tokens come from and go to."""

from collections.abc import Callable

import numpy as np

from codemill.dataset import SPLITS, Layout, Segments, segments
from codemill.toolkit import Ints
from codemill_stages.shard.ordering import Items

#: A segment: its row in the index, and where it starts in the document's ids as they are cached.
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
        ("fim", "?"),
        ("start", "u4"),
    ]
)


def place(
    measures: np.ndarray, order: Callable[[Ints], Items], arrange: Callable[[Ints], Layout]
) -> tuple[np.ndarray, dict[str, list[int]]]:
    """Every segment in the order of the documents, and the sizes of each split's shards."""
    parts, sizes = [], {}
    for split in np.flatnonzero(np.bincount(measures["split"])):
        items = order(np.flatnonzero(measures["split"] == split))
        arrangement = arrange(items.sequences)
        sizes[SPLITS[split]] = np.diff(arrangement.shards).tolist()
        parts.append(_placed(measures, items, segments(items.length, arrangement)))
    placed = np.concatenate(parts)
    in_order = np.lexsort((placed["document_offset"], placed["copy"], placed["document"]))
    return placed[in_order], sizes


def _placed(measures: np.ndarray, items: Items, runs: Segments) -> np.ndarray:
    placed = np.empty(len(runs.item), PLACED)
    document, skipped = items.document[runs.item], items.start[runs.item]
    placed["document"], placed["copy"] = document, items.copy[runs.item]
    placed["document_offset"], placed["length"] = runs.start, runs.length
    placed["split"], placed["fim"] = measures["split"][document], measures["fim"][document]
    placed["shard"], placed["offset"], placed["opens"] = runs.shard, runs.offset, runs.opens
    placed["loss_start"] = np.maximum(measures["loss_start"][document] - skipped, 0)
    placed["start"] = skipped + runs.start
    return placed

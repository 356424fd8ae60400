"""Puts order and layout together: for every segment, where its tokens come from and go to."""

from collections.abc import Callable

import numpy as np

from codemill.dataset import SPLITS
from codemill.toolkit import Ints
from codemill_stages.shard import layout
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
        ("start", "u4"),
    ]
)


def place(
    measures: np.ndarray, order: Callable[[Ints], Items], arrange: Callable[[Ints], layout.Layout]
) -> tuple[np.ndarray, dict[str, list[int]]]:
    """Every segment in the order of the documents, and the sizes of each split's shards."""
    parts, sizes = [], {}
    for split in np.flatnonzero(np.bincount(measures["split"])):
        items = order(np.flatnonzero(measures["split"] == split))
        arrangement = arrange(items.sequence_lengths)
        sizes[SPLITS[split]] = np.diff(arrangement.shards).tolist()
        parts.append(_placed(measures, items, layout.segments(items.length, arrangement)))
    placed = np.concatenate(parts)
    in_order = np.lexsort((placed["document_offset"], placed["copy"], placed["document"]))
    return placed[in_order], sizes


def _placed(measures: np.ndarray, items: Items, segments: layout.Segments) -> np.ndarray:
    placed = np.empty(len(segments.item), PLACED)
    document, skipped = items.document[segments.item], items.start[segments.item]
    placed["document"], placed["copy"] = document, items.copy[segments.item]
    placed["document_offset"], placed["length"] = segments.start, segments.length
    placed["split"], placed["opens"] = measures["split"][document], segments.opens
    placed["shard"], placed["offset"] = segments.shard, segments.offset
    placed["loss_start"] = np.maximum(measures["loss_start"][document] - skipped, 0)
    placed["start"] = skipped + segments.start
    return placed

"""Where a partition ends. Its rows or files decide, so a new one moves only the cuts near it.

Each is *marked* by its hash, with a chance that grows with its size. A partition ends after a
marked one if the mark before it lies far enough back, or else once it has twice its target size.
Marks come e times in a target size, and "far enough" is their mean distance. Partitions then have
the target size on average.
"""

from math import e
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from codemill.toolkit import Ints, scramble

SAMPLE_BYTES = 64  # of a row that are hashed, evenly spread
_LINE_SAMPLE = 8


class Cutter:
    def __init__(self, target: int) -> None:
        self._target, self._size, self._since_mark = target, 0, 0

    def ends(self, size: int, marked: bool) -> bool:
        """Add rows of so many bytes, and say whether the partition ends after them."""
        self._size += size
        self._since_mark += size
        is_alone = marked and self._since_mark * e >= self._target
        self._since_mark *= not marked
        if ended := is_alone or self._size >= 2 * self._target:
            self._size = 0
        return ended

    def ends_with(self, size: int, content: bytes) -> bool:
        sample = content[:: len(content) // SAMPLE_BYTES + 1]
        return self.ends(size, is_marked(size, crc32(sample), self._target))


def is_marked(size: Any, crc: Any, target: int) -> Any:
    """Of one row, or of arrays. A row of half the target size always is."""
    draw = (crc * 0x9E3779B1 & 0xFFFFFFFF) / 2**32  # a CRC alone keeps patterns of its input
    return (draw > e ** (-e * size / target)) | (2 * size >= target)


def line_stops(
    data: bytes | memoryview, start: int, target: int
) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Of the lines from `start` on, those after which a block may end.

    For each it gives where it ends, how many lines have ended by then, and whether it is marked.
    They are the marked ones, the last, and one in every quarter of `target` bytes.
    """
    content = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(content[start:] == ord("\n")) + start + 1
    sizes = np.diff(ends, prepend=start)
    steps = np.arange(1, 2 * _LINE_SAMPLE, 2)
    sample = content[(ends - sizes)[:, None] + sizes[:, None] * steps // (2 * _LINE_SAMPLE)]
    hashes = scramble(sample.view("<u8")[:, 0] + sizes.astype(np.uint64)) >> np.uint64(32)
    marked = is_marked(sizes, hashes, target)
    is_stop = marked | (np.diff(ends // max(target // 4, 1), append=-1) != 0)
    return ends[is_stop], np.flatnonzero(is_stop) + 1, marked[is_stop]

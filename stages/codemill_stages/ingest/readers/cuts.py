"""Where a run of rows ends. The rows themselves decide, so a new one moves only the cuts near it.

A row is *marked* by its hash, with a chance in proportion to its size. A block ends after a marked
row once it has half of its target size, and after any row once it has twice that size.
"""

from zlib import crc32

_SAMPLE = 64  # bytes of a row that are hashed, evenly spread


class Cutter:
    def __init__(self, target: int) -> None:
        self._target, self._size = target, 0

    def ends(self, size: int, marked: bool) -> bool:
        """Add rows of so many bytes, and say whether the block ends after them."""
        self._size += size
        if ended := self._size >= (self._target // 2 if marked else 2 * self._target):
            self._size = 0
        return ended

    def ends_with(self, size: int, sample: bytes) -> bool:
        return self.ends(size, is_marked(size, sample, self._target))


def is_marked(size: int, sample: bytes, target: int) -> bool:
    """For about one row in every half of `target` bytes, and for any row of that size."""
    draw = crc32(sample) * 0x9E3779B1 & 0xFFFFFFFF  # a CRC alone keeps patterns of its input
    return draw * target < size << 33


def sample_of(data: bytes, start: int, end: int) -> bytes:
    return data[start : end : (end - start) // _SAMPLE + 1]

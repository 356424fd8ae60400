"""A stream that can seek, over a file that is read by costly requests for ranges."""

import io
import os
from collections import deque
from collections.abc import Callable
from typing import Any

_LEAST_AHEAD, _MOST_AHEAD = 2**16, 2**23
_WINDOWS = 4  # Parquet's columns are read side by side


class ReadAhead(io.RawIOBase):
    """Asks for little after a jump, and for twice as much each time that reading goes on."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0
        self._windows: deque[tuple[int, bytes]] = deque(maxlen=_WINDOWS)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := (0, self._position, self._size)[whence] + offset) < 0:
            raise OSError(f"there is no position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        start, data = self._window(len(buffer))
        piece = memoryview(data)[self._position - start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _window(self, wanted: int) -> tuple[int, bytes]:
        ahead = _LEAST_AHEAD
        for start, data in self._windows:
            if 0 <= self._position - start < len(data):
                return start, data
            if 0 <= self._position - start < 2 * len(data):
                ahead = max(ahead, min(2 * len(data), _MOST_AHEAD))
        self._windows.append((self._position, self._read(self._position, max(wanted, ahead))))
        return self._windows[-1]

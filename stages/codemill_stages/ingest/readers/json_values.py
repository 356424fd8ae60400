"""A JSON array, or objects that span lines, as JSONL. Only about one value is held at a time."""

import json
import re
from collections.abc import Iterator

from codemill import BrokenSourceError

_SPACE = re.compile(r"[ \t\n\x1a]*")
_DECODER = json.JSONDecoder(parse_int=len)  # only a value's end is needed, and `int` has a limit


def as_lines(pieces: Iterator[bytes], limit: int) -> Iterator[bytes]:
    window, number = _Window(pieces, limit), 1
    try:
        in_array = window.take("[")
        while not window.take("]" if in_array else ""):
            yield window.value().replace(b"\n", b" ") + b"\n"
            number += 1
            if in_array and not window.take(",") and window.peek() != "]":
                raise ValueError("a comma or the closing ] is missing")
        if window.peek():
            raise ValueError("something follows the closing ]")
    except UnicodeError:
        raise
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
        raise BrokenSourceError(
            f"it is not valid JSON in row {number}, from line {window.line}: {problem}"
        ) from None


class _Window:
    """A part of the file as Latin-1, in which each byte is one character and stays as it is."""

    def __init__(self, pieces: Iterator[bytes], limit: int) -> None:
        self._pieces, self._limit = pieces, limit
        self._text, self._at, self._lines_before = "", 0, 0

    @property
    def line(self) -> int:
        return self._lines_before + self._text.count("\n", 0, self._at) + 1

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += len(mark) if found else 0
        return found

    def value(self) -> bytes:
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > self._limit:
                    raise ValueError(
                        f"{error.msg.partition(' starting')[0]}, or the row is longer than "
                        f"max_row_size, {self._limit:,} bytes"
                    ) from None
                if not self._grow():
                    raise
            else:
                start, self._at = self._at, end
                return self._text[start:end].encode("latin-1")

    def _grow(self) -> bool:
        """To twice what is left, so that a long value is parsed only a few times."""
        rest, more = self._text[self._at :], bytearray()
        for piece in self._pieces:
            more += piece
            if len(more) > len(rest):
                break
        self._lines_before = self.line - 1
        self._text, self._at = rest + more.decode("latin-1"), 0
        return bool(more)

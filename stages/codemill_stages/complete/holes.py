"""Chooses the part of a file that a sample asks for, as a range of its characters."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, compress, count, takewhile
from random import Random
from typing import Literal, NamedTuple

from codemill.edits.hunks import hunks_between
from codemill_stages._shared.nodes import node_at, tree_of

HoleKind = Literal["rest_of_line", "line", "lines", "node", "random", "empty"]

_MOST_LINES = 8  # nine in ten of the blocks that commits add are shorter
_MOST_RANDOM = 120  # characters
_LEXEME = re.compile(r"\w+|\s+|.")


class Hole(NamedTuple):
    kind: str
    start: int
    end: int


class Holes:
    """The holes of one text. None starts in a line's indentation, or ends with a newline."""

    def __init__(self, text: str, language: str | None) -> None:
        self._text, self._language, self._lines = text, language, text.split("\n")
        #: The numbers of the lines that are not blank.
        self.filled = [*compress(count(), map(str.lstrip, self._lines))]

    @cached_property
    def _lengths(self) -> list[int]:
        """Of all the lines before each one, without their newlines."""
        return [0, *accumulate(map(len, self._lines))]

    def draw(self, kind: HoleKind, chance: Random) -> Hole | None:
        """At a random line. None if that line has no such hole."""
        number = self.filled[int(chance.random() * len(self.filled))]
        choose: Callable[[int, Random], tuple[int, int] | None] = getattr(self, f"_{kind}_at")
        found = choose(number, chance)
        return found and Hole(kind, *found)

    def added_to(self, old: str) -> Iterator[Hole]:
        """Each run of lines that an older text lacks, unless only its whitespace is new."""
        old_lines = old.split("\n")
        for start, end, first, stop in hunks_between(old_lines, self._lines):
            low, high = (bisect_right(self.filled, number - 1) for number in (first, stop))
            sides = old_lines[start:end], self._lines[first:stop]
            if low < high and len({"".join("".join(side).split()) for side in sides}) > 1:
                yield Hole("commit", *self._range(self.filled[low], self.filled[high - 1]))

    def _range(self, first: int, last: int) -> tuple[int, int]:
        return self._lengths[first] + first + self._indentation(first), self._lengths[
            last + 1
        ] + last

    def _indentation(self, number: int) -> int:
        return len(self._lines[number]) - len(self._lines[number].lstrip())

    def _block(self, first: int, most: int) -> list[int]:
        """The filled ones of `most` lines, until one is indented less than the first."""
        low, high = (bisect_right(self.filled, number - 1) for number in (first, first + most))
        level = self._indentation(first)
        return list(takewhile(lambda line: self._indentation(line) >= level, self.filled[low:high]))

    def _line_at(self, number: int, chance: Random) -> tuple[int, int]:
        return self._range(number, number)

    def _empty_at(self, number: int, chance: Random) -> tuple[int, int]:
        _, end = self._range(number, number)
        return end, end

    def _rest_of_line_at(self, number: int, chance: Random) -> tuple[int, int] | None:
        start, end = self._range(number, number)
        typed = [found.end() for found in _LEXEME.finditer(self._text[start:end].rstrip())][:-1]
        return (start + typed[int(chance.random() * len(typed))], end) if typed else None

    def _lines_at(self, number: int, chance: Random) -> tuple[int, int] | None:
        last = self._block(number, 2 + int(chance.random() * (_MOST_LINES - 1)))[-1]
        return self._range(number, last) if last > number else None

    def _random_at(self, number: int, chance: Random) -> tuple[int, int]:
        start, end = self._range(number, number)
        start += int(chance.random() * (end - start))
        middle = self._text[start : start + 1 + int(chance.random() * _MOST_RANDOM)]
        return start, start + max(len(middle.rstrip()), 1)

    def _node_at(self, number: int, chance: Random) -> tuple[int, int] | None:
        """Only the statement at this line is parsed, which is far cheaper than the file."""
        last, level = number, self._indentation(number)
        for line in self._block(number, _MOST_LINES)[1:]:
            is_inner = self._indentation(line) > level
            if not (is_inner or self._lines[line][level] in ")]}"):
                break
            last = line
        start, end = self._range(number, last)
        source = self._text[start:end].encode()
        if not (root := tree_of(source, self._language)) or root.has_error:
            return None
        if not (node := node_at(root, source, (0, len(source)), chance.random(), chance.random())):
            return None
        first, stop = (start + len(source[:edge].decode(errors="ignore")) for edge in node)
        return (first, stop) if self._text[first:stop].strip() else None

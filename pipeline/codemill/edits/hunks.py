"""Which lines of a file have changed."""

import io
from collections.abc import Iterable, Mapping, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from codemill._util.arrays import agreeing

#: Texts by their paths.
Files = Mapping[str, str]

#: Follows a file's last line if that has no line feed, as in git's diffs.
NO_NEWLINE = "\n\\ No newline at end of file\n"

_MOST_STEPS = 5_000_000  # in one diff, which is about a second


class Hunk(NamedTuple):
    """A range of the old lines, and the range of the new lines that takes its place."""

    start: int
    end: int
    new_start: int
    new_end: int

    def widened(self, above: int, below: int) -> "Hunk":
        start, end, new_start, new_end = self
        return Hunk(start - above, end + below, new_start - above, new_end + below)


def lines_of(text: str) -> list[str]:
    """With their ends. As for git, only a line feed ends one."""
    return io.StringIO(text, newline="\n").readlines()


def ended(line: str) -> str:
    return line if line.endswith("\n") else line + NO_NEWLINE


def changed_range(old: Sequence[object], new: Sequence[object]) -> Hunk:
    """All but what both start with, and what both end with. It takes lines, text or bytes."""
    most = min(len(old), len(new))
    start = agreeing(most, lambda part: old[part] == new[part])

    def end_alike(part: slice) -> bool:
        far, near = -part.stop, -part.start or None
        return old[far:near] == new[far:near]

    tail = agreeing(most - start, end_alike)
    return Hunk(start, len(old) - tail, start, len(new) - tail)


class _BoundedMatcher(SequenceMatcher[str]):
    """Gives up where difflib would take hours: on a long file that was sorted or is repetitive."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        steps = (1 + len(self.b2j.get(line, ())) for line in old)  # type: ignore[attr-defined]
        self._steps_before, self._steps_left = [0, *accumulate(steps)], _MOST_STEPS

    def find_longest_match(self, start: int, end: int, *new_range: int) -> Match:  # type: ignore[override]
        if (steps := self._steps_before[end] - self._steps_before[start]) > self._steps_left:
            return Match(start, new_range[0], 0)
        self._steps_left -= steps
        return super().find_longest_match(start, end, *new_range)


def hunks_between(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Lines that would take too long to compare become one hunk."""
    start, end, _, new_end = changed_range(old, new)
    steps = _BoundedMatcher(old[start:end], new[start:new_end]).get_opcodes()
    return [Hunk(*(start + at for at in ends)) for kind, *ends in steps if kind != "equal"]


def merged(hunks: Iterable[Hunk], margins: Iterable[tuple[int, int]], lines: int) -> list[Hunk]:
    """Widen each by its lines above and below, within so many `lines`, and join those that meet."""
    groups: list[tuple[Hunk, int, int]] = []
    for hunk, (above, below) in zip(hunks, margins, strict=False):
        low, high = max(hunk.start - above, 0), min(hunk.end + below, lines)
        while groups and low <= groups[-1][2]:
            first, first_low, first_high = groups.pop()
            hunk = Hunk(first.start, hunk.end, first.new_start, hunk.new_end)
            low, high = min(low, first_low), max(high, first_high)
        groups.append((hunk, low, high))
    return [hunk.widened(hunk.start - low, high - hunk.end) for hunk, low, high in groups]

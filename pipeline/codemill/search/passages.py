"""The passages that two texts share, found by comparing the hashes of their windows."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from codemill._util.arrays import Ints, agreeing, is_in
from codemill._util.draws import Keys
from codemill._util.shingles import token_offsets
from codemill.search.winnowing import RUN, normalised, windows_of

#: Of a window's places in a document, so many are tried. A table of zeros may have millions.
_MOST_PLACES = 8


class Lexed:
    """A text with its windows."""

    def __init__(self, data: bytes) -> None:
        self.data, self.windows = data, windows_of(data)
        self.hashes = self.windows.hashes()

    def __len__(self) -> int:
        return len(self.hashes) + RUN - 1 if len(self.hashes) else len(self._offsets) - 1

    @cached_property
    def _offsets(self) -> Ints:
        return np.append(token_offsets(normalised(self.data)), len(self.data))

    @cached_property
    def _line_starts(self) -> Ints:
        return np.append(0, np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1)

    def first_tokens(self) -> Ints:
        """The number of each line's first token, and last the number of tokens."""
        return np.append(self._offsets.searchsorted(self._line_starts), len(self))

    def excerpt(self, start: int, tokens: int) -> tuple[tuple[int, int], str]:
        """The first and the last line of a run of tokens, and its text with its indent."""
        begin, last, end = self._offsets[[start, start + tokens - 1, start + tokens]]
        top, bottom = self._line_starts.searchsorted([begin, last], "right").tolist()
        if not start or self._offsets[start - 1] < self._line_starts[top - 1]:
            begin = self._line_starts[top - 1]
        return (top, bottom), self.data[begin:end].decode().rstrip()


class Run(NamedTuple):
    """A run of tokens in a text, and the same in a document."""

    start: int
    document_start: int
    tokens: int


def shared_runs(text: Keys, document: Keys, sought: Keys) -> Iterator[Run]:
    """Cover each of a text's `sought` windows that a document has, with runs that cannot grow.

    All three are hashes of windows, and `sought` is sorted.
    """
    places = np.flatnonzero(is_in(document, sought))
    places = places[np.argsort(document[places], kind="stable")]
    shared, at = np.flatnonzero(is_in(text, known := document[places])), 0
    while at < len(shared):
        start = int(shared[at])
        own = places[known.searchsorted(text[start]) : known.searchsorted(text[start], "right")]
        runs = (_grown(text, document, start, place) for place in own[:_MOST_PLACES].tolist())
        yield (run := max(runs, key=lambda run: run.tokens))
        # The next is the last window that leaves no gap, or else the first that is not covered.
        end = run.start + run.tokens
        at = int(max(shared.searchsorted([end - RUN, end], "right") - [0, 1]))


def _grown(text: Keys, document: Keys, start: int, place: int) -> Run:
    before = _common_start(text[:start][::-1], document[:place][::-1])
    after = _common_start(text[start:], document[place:])
    return Run(start - before, place - before, before + after + RUN - 1)


def _common_start(first: Keys, second: Keys) -> int:
    return agreeing(min(len(first), len(second)), lambda at: (first[at] == second[at]).all())


def covered(spans: Iterable[tuple[int, int]]) -> int:
    """Count the tokens that lie between any of these starts and ends."""
    total = reached = 0
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total

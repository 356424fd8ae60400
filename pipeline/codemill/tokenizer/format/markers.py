"""The indent codec on a whole batch: the whitespace that goes out, and the markers that come in."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from codemill._util.arrays import Ints, alternating, edges, pairs
from codemill.syntax.indent import Lines, measure_lines
from codemill.tokenizer.format.grammar import Part


class Batch(NamedTuple):
    """Parts laid end to end in one buffer, each followed by its joint or by a spare newline."""

    parts: Sequence[Part]
    data: NDArray[np.uint8]
    #: Where each part starts, and last the buffer's length.
    bounds: Ints

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Self:
        chunks = [chunk for part in parts for chunk in (part.data, part.joint or b"\n")]
        data = np.frombuffer(b"".join(chunks), np.uint8)
        return cls(parts, data, edges([len(part.data) + 1 for part in parts]))

    def source_ranges(self) -> Ints:
        """A (start, end) in the source for each byte. What is not source has an empty one."""
        ranges, reached = [], 0
        for part in self.parts:
            size = len(part.data)
            if part.offset is None:
                ranges.append(np.full((size + 1, 2), reached))
            else:
                starts, reached = part.offset + np.arange(size + 1), part.offset + size
                ranges.append(np.stack([starts, np.minimum(starts + 1, reached)], axis=1))
        return np.concatenate(ranges)


class Markers(NamedTuple):
    #: Of each marker in the batch, ascending, and whether it is an indent.
    position: Ints
    gained: NDArray[np.bool_]
    #: The runs of whitespace that the markers stand for.
    start: Ints
    end: Ints

    @classmethod
    def none(cls) -> Self:
        nothing = np.empty(0, np.int64)
        return cls(nothing, np.empty(0, bool), nothing, nothing)

    def removal_only(self) -> Self:
        return self._replace(position=self.position[:0], gained=self.gained[:0])

    def edit(self, items: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        """Take the runs out of an array with an item for each byte, and put in one per marker."""
        if len(self.start):
            runs = np.concatenate([[0], np.stack([self.start, self.end], 1).ravel(), [len(items)]])
            items = items[alternating(np.diff(runs))]
        if len(self.position):
            items = np.insert(items, self._without_runs(self.position), values, axis=0)
        return items

    def after_edit(self, positions: Ints, leads: NDArray[np.bool_]) -> Ints:
        """Where `edit` moves positions. One that leads stays before the markers that it is at."""
        before = self.position.searchsorted(positions, "left")
        up_to = self.position.searchsorted(positions, "right")
        return self._without_runs(positions) + np.where(leads, before, up_to)

    def _without_runs(self, positions: Ints) -> Ints:
        """None of the positions lies inside a run."""
        return positions - edges(self.end - self.start)[self.end.searchsorted(positions, "right")]


def find_markers(batch: Batch) -> Markers:
    parts, bounds = batch.parts, batch.bounds
    lines = measure_lines(batch.data, bounds, [it.unit for it in parts])
    if (in_line := np.array([it.in_line for it in parts], bool)).any():
        continues = in_line[lines.text] & (lines.start == bounds[lines.text])
        lines = Lines(*(column[~continues] for column in lines))
    start, body, level, part = lines

    opens_part = np.diff(part, prepend=-1) != 0
    initial = np.array([it.level for it in parts], np.int64)
    change = level - np.where(opens_part, initial[part], np.roll(level, 1))
    changed = np.flatnonzero(change)
    changes = np.stack([body[changed], change[changed]], axis=1)
    unwinds = pairs(
        (bounds[n] + it.unwind[0], -it.unwind[1]) for n, it in enumerate(parts) if it.unwind
    )
    places, change = np.insert(changes, changes[:, 0].searchsorted(unwinds[:, 0]), unwinds, 0).T

    counts, indented = np.abs(change), np.flatnonzero(level)
    return Markers(
        np.repeat(places, counts), np.repeat(change > 0, counts), start[indented], body[indented]
    )

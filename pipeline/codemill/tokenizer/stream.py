"""Turns annotated documents into text pieces and the control ids between them.

Training, the `encode` stage and `CodeTokenizer` all come through `render`. It lays a whole batch
end to end and edits that one buffer: indentation goes out, markers go in, and it is cut wherever
a control token belongs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codemill.arrays import Ints, alternating, edges
from codemill.syntax.indent import Mode, measure_lines
from codemill.tokenizer import controls as c
from codemill.tokenizer.grammar import Annotated, Part, parts

Ids = NDArray[np.uint32]

#: After a piece that no control token follows.
NOTHING = -1


@dataclass(frozen=True)
class Stream:
    pieces: list[str]
    #: The control id after each piece, or `NOTHING`.
    controls: Ints
    #: The first piece of each document, and last the number of pieces.
    documents: Ints
    #: If asked for, the source's byte range behind each byte of each piece, and behind its control.
    origins: list[tuple[Ints, Ints]]

    def splice(self, ids: Ids, offsets: Ints) -> tuple[Ids, Ints]:
        """From the ids of the pieces and their offsets, those of the documents."""
        real = self.controls != NOTHING
        added = edges(real.astype(np.int64))
        spliced = np.insert(ids, offsets[1:][real], self.controls[real])
        return spliced, (offsets + added)[self.documents]


def render(
    docs: Sequence[Annotated], ids: Mapping[str, int], mode: Mode | None, *, origins: bool = False
) -> Stream:
    by_document = [parts(doc) for doc in docs]
    texts = list(chain.from_iterable(by_document))
    data = np.frombuffer(b"\n".join([*(part.data for part in texts), b""]), np.uint8)
    bounds = edges([len(part.data) + 1 for part in texts])
    indents = _indentation(data, bounds, texts) if mode else _Indentation.none()

    # Each cut is (position, control id). Those at one position keep the order that they have here.
    placed = list(zip(bounds.tolist(), texts, strict=False))
    before = _pairs(
        [
            (start, ids[name])
            for start, part in placed
            for name in part.before
            if name != c.BOS or name in ids  # not every tokenizer has a BOS
        ]
    )
    tags = _pairs([(start + at, ids[name]) for start, part in placed for at, name in part.tags])
    marker_cuts, markers = _pairs([]), indents.markers
    if mode == "atomic":
        marker_cuts = np.stack([markers, np.where(indents.gained, ids[c.INDENT], ids[c.DEDENT])], 1)
        markers = markers[:0]
    # These take the place of a byte, as does the end of a part that of its separator.
    replacing = [_replaced(data, bounds, texts, ids, mode), _pairs_at(bounds[1:] - 1, NOTHING)]
    cuts = np.concatenate([before, marker_cuts, tags, *replacing])
    order = np.argsort(cuts[:, 0], kind="stable")
    positions, controls = cuts[order].T

    # Where each cut is once the indentation is out and the markers are in.
    leads, replaces = order < len(before), order >= len(cuts) - sum(map(len, replacing))
    passed = np.where(
        leads, markers.searchsorted(positions), markers.searchsorted(positions, "right")
    )
    ends = indents.shifted(positions) + passed
    starts = np.append(0, ends + replaces)[:-1]
    marker_bytes = np.where(indents.gained, c.INDENT_BYTE, c.DEDENT_BYTE)[: len(markers)]
    text = indents.edit(data, markers, marker_bytes).data

    ranges = list(zip(starts.tolist(), ends.tolist(), strict=True))
    sources = []
    if origins:
        table = _origins(texts)
        edited = indents.edit(table, markers, table[markers][:, [0, 0]])
        behind = np.where(replaces[:, None], table[positions], table[positions][:, [0, 0]])
        sources = [(edited[a:b], control) for (a, b), control in zip(ranges, behind, strict=True)]
    return Stream(
        pieces=[str(text[a:b], "utf-8") for a, b in ranges],
        controls=controls,
        documents=np.searchsorted(positions, bounds[edges(list(map(len, by_document)))]),
        origins=sources,
    )


def _pairs(pairs: list[tuple[int, int]]) -> Ints:
    return np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(pairs)).reshape(-1, 2)


def _pairs_at(positions: Ints, control: int) -> Ints:
    return np.stack([positions, np.full(len(positions), control)], axis=1)


class _Indentation(NamedTuple):
    #: The position of each marker, ascending, and whether it is an indent.
    markers: Ints
    gained: NDArray[np.bool_]
    #: The runs of whitespace that the markers stand for.
    start: Ints
    end: Ints

    @classmethod
    def none(cls) -> "_Indentation":
        nothing = np.empty(0, np.int64)
        return cls(nothing, np.empty(0, bool), nothing, nothing)

    def shifted(self, positions: Ints) -> Ints:
        """Positions once those runs are gone. None lies inside a run."""
        return positions - edges(self.end - self.start)[self.end.searchsorted(positions, "right")]

    def edit(self, items: NDArray[Any], positions: Ints, values: NDArray[Any]) -> NDArray[Any]:
        """Take the runs out of an array with an item for each byte, and put `values` in."""
        if len(self.start):
            runs = np.concatenate([[0], np.stack([self.start, self.end], 1).ravel(), [len(items)]])
            items = items[alternating(np.diff(runs))]
        return (
            np.insert(items, self.shifted(positions), values, axis=0) if len(positions) else items
        )


def _indentation(data: NDArray[np.uint8], bounds: Ints, texts: Sequence[Part]) -> _Indentation:
    lines = measure_lines(data, bounds, [part.unit for part in texts])
    continued = np.array([part.in_line for part in texts], bool)
    own = ~(continued[lines.text] & (lines.start == bounds[lines.text]))
    start, body, level, text = (column[own] for column in lines)

    first = np.diff(text, prepend=-1) != 0
    initial = np.array([part.level for part in texts], np.int64)
    change = level - np.where(first, initial[text], np.roll(level, 1))
    unwinds = _pairs(
        [(bounds[i] + it.unwind[0], -it.unwind[1]) for i, it in enumerate(texts) if it.unwind]
    )
    changes = np.stack([body, change], 1)[change != 0]
    places, change = np.insert(changes, changes[:, 0].searchsorted(unwinds[:, 0]), unwinds, 0).T
    counts, indented = np.abs(change), level > 0
    markers, gained = np.repeat(places, counts), np.repeat(change > 0, counts)
    return _Indentation(markers, gained, start[indented], body[indented])


def _replaced(
    data: NDArray[np.uint8],
    bounds: Ints,
    texts: Sequence[Part],
    ids: Mapping[str, int],
    mode: Mode | None,
) -> Ints:
    """The bytes that become control tokens: newlines if `atomic`, marker bytes if `merged`."""
    if mode == "atomic":
        newlines = np.flatnonzero(data == ord("\n"))
        text = np.searchsorted(bounds, newlines, side="right") - 1
        indented = np.array([part.unit is not None for part in texts], bool)
        inside = indented[text] & (newlines != bounds[text + 1] - 1)
        return _pairs_at(newlines[inside], ids[c.NEWLINE])
    found = [
        _pairs_at(np.flatnonzero(data == byte), ids[name])
        for byte, name in c.ESCAPES.items()
        if mode == "merged" and any(byte in part.data for part in texts)
    ]
    return np.concatenate([_pairs([]), *found])


def _origins(texts: Sequence[Part]) -> Ints:
    """A (start, end) in the source for each byte. What is not source has an empty one."""
    ranges, reached = [], 0
    for part in texts:
        size = len(part.data)
        if part.offset is None:
            ranges.append(np.full((size + 1, 2), reached))
        else:
            starts, reached = part.offset + np.arange(size + 1), part.offset + size
            ranges.append(np.stack([starts, np.minimum(starts + 1, reached)], axis=1))
    return np.concatenate(ranges)

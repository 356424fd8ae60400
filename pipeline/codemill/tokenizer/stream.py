"""Turns annotated documents into text pieces and the control ids between them.

Training, the `encode` stage and `CodeTokenizer` all come through `render`. It lays a whole batch
end to end and edits that one buffer: indentation goes out, markers go in, and a byte that UTF-8
never uses marks each place where a control token belongs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from codemill.arrays import Ints, alternating
from codemill.syntax.indent import Mode, measure_lines
from codemill.tokenizer import controls as c
from codemill.tokenizer.grammar import Annotated, Part, parts

Ids = NDArray[np.uint32]

CUT = 0xFF
#: After a piece that no control token follows.
NOTHING = -1


@dataclass(frozen=True)
class Stream:
    pieces: list[str]
    #: The control id after each piece, or `NOTHING`.
    controls: Ints
    #: The first piece of each document, and last the number of pieces.
    documents: Ints
    #: If asked for: the source byte range behind each byte of the pieces and each cut.
    origins: Ints | None = None

    def splice(self, ids: Ids, offsets: Ints) -> tuple[Ids, Ints]:
        """From the ids of the pieces and their offsets, those of the documents."""
        real = self.controls != NOTHING
        added = np.concatenate([[0], np.cumsum(real)])
        spliced = np.insert(ids, offsets[1:][real], self.controls[real])
        return spliced, (offsets + added)[self.documents]


def render(
    docs: Sequence[Annotated], ids: Mapping[str, int], mode: Mode | None, *, origins: bool = False
) -> Stream:
    by_document = [parts(doc) for doc in docs]
    texts = list(chain.from_iterable(by_document))
    data = np.frombuffer(bytearray(b"\n").join([*(part.data for part in texts), b""]), np.uint8)
    bounds = np.cumsum([0, *(len(part.data) + 1 for part in texts)], dtype=np.int64)
    ends, starts = bounds[1:] - 1, bounds.tolist()

    # What goes in, as (position, control id). At one position they go in the order given here.
    before = _pairs(
        [
            (start, ids[name])
            for start, part in zip(starts, texts, strict=False)
            for name in part.before
            if name != c.BOS or name in ids  # not every tokenizer has a BOS
        ]
    )
    tags = _pairs(
        [
            (start + offset, ids[name])
            for start, part in zip(starts, texts, strict=False)
            for offset, name in part.tags
        ]
    )
    markers, gained, keep = _indentation(data, bounds, texts) if mode else _no_indentation()
    marker_bytes = np.where(gained, c.INDENT_BYTE, c.DEDENT_BYTE)
    marker_ids = np.empty((0, 2), np.int64)
    if mode == "atomic":
        marker_bytes[:] = CUT
        marker_ids = np.stack([markers, np.where(gained, ids[c.INDENT], ids[c.DEDENT])], axis=1)

    replaced = np.concatenate([_replaced(data, bounds, texts, ids, mode), _pairs_at(ends, NOTHING)])
    data[replaced[:, 0]] = CUT
    cuts = np.concatenate([before, marker_ids, tags, replaced])
    order = np.argsort(cuts[:, 0], kind="stable")

    positions = np.concatenate([before[:, 0], markers, tags[:, 0]])
    values = np.concatenate([np.full(len(before), CUT), marker_bytes, np.full(len(tags), CUT)])
    kept = slice(None) if keep is None else np.insert(keep, positions, True)
    edited = np.insert(data, positions, values)[kept]

    first_parts = np.cumsum([0, *map(len, by_document)])
    return Stream(
        pieces=list(map(bytes.decode, edited.tobytes().split(bytes([CUT]))[:-1])),
        controls=cuts[order, 1],
        documents=np.searchsorted(cuts[order, 0], bounds[first_parts]),
        origins=_origins(texts, positions)[kept] if origins else None,
    )


def _pairs(pairs: list[tuple[int, int]]) -> Ints:
    return np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(pairs)).reshape(-1, 2)


def _pairs_at(positions: Ints, control: int) -> Ints:
    return np.stack([positions, np.full(len(positions), control)], axis=1)


def _no_indentation() -> tuple[Ints, NDArray[np.bool_], None]:
    return np.empty(0, np.int64), np.empty(0, bool), None


def _indentation(
    data: NDArray[np.uint8], bounds: Ints, texts: Sequence[Part]
) -> tuple[Ints, NDArray[np.bool_], NDArray[np.bool_]]:
    """Where each marker goes, whether it is an indent, and which bytes of `data` stay."""
    lines = measure_lines(data, bounds, [part.unit for part in texts])
    continued = np.array([part.in_line for part in texts], bool)
    own = ~(continued[lines.text] & (lines.start == bounds[lines.text]))
    start, body, level, text = (column[own] for column in lines)

    first = np.diff(text, prepend=-1) != 0
    initial = np.array([part.level for part in texts], np.int64)
    change = level - np.where(first, initial[text], np.roll(level, 1))
    unwinds = _pairs(
        [
            (bounds[i] + part.unwind[0], -part.unwind[1])
            for i, part in enumerate(texts)
            if part.unwind
        ]
    )
    places, change = np.concatenate([body, unwinds[:, 0]]), np.concatenate([change, unwinds[:, 1]])

    edges = np.concatenate([[0], np.stack([start, body], axis=1).ravel(), [len(data)]])
    keep = alternating(np.diff(edges))
    return np.repeat(places, np.abs(change)), np.repeat(change > 0, np.abs(change)), keep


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


def _origins(texts: Sequence[Part], inserted: Ints) -> Ints:
    """A (start, end) in the source for each byte. What is not source has an empty one."""
    ranges, reached = [], 0
    for part in texts:
        size = len(part.data)
        if part.offset is None:
            ranges.append(np.full((size + 1, 2), reached))
        else:
            starts, reached = part.offset + np.arange(size + 1), part.offset + size
            ranges.append(np.stack([starts, np.minimum(starts + 1, reached)], axis=1))
    table = np.concatenate(ranges)
    return np.insert(table, inserted, table[inserted][:, [0, 0]], axis=0)

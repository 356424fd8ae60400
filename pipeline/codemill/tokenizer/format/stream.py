"""Turns annotated documents into text pieces and the control ids between them.

Training, the `encode` stage and `CodeTokenizer` all come through `render`. It lays a whole batch
end to end and edits that one buffer: indentation goes out, markers go in, and it is cut wherever
a control token belongs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codemill._util.arrays import Ints, edges, pairs
from codemill.syntax.indent import Mode
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.grammar import AnnotatedText, parts
from codemill.tokenizer.format.layout import OWN_LAYOUT, Layout
from codemill.tokenizer.format.markers import Batch, Markers, find_markers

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
    docs: Sequence[AnnotatedText],
    ids: Mapping[str, int],
    mode: Mode | None,
    layout: Layout = OWN_LAYOUT,
    *,
    origins: bool = False,
) -> Stream:
    by_document = [parts(doc, layout, ids) for doc in docs]
    batch = Batch.of(list(chain.from_iterable(by_document)))
    markers = find_markers(batch) if mode else Markers.none()
    cuts = _cuts(batch, markers, ids, mode)
    if mode == "atomic":
        markers = markers.removal_only()  # they have become cuts

    text = markers.edit(batch.data, np.where(markers.gained, c.INDENT_BYTE, c.DEDENT_BYTE)).data
    ends = markers.after_edit(cuts.position, cuts.leads)
    starts = np.append(0, ends + cuts.replaces)[:-1]
    ranges = list(zip(starts.tolist(), ends.tolist(), strict=True))
    document_starts = batch.bounds[edges(list(map(len, by_document)))]
    return Stream(
        pieces=[str(text[a:b], "utf-8") for a, b in ranges],
        controls=cuts.control,
        documents=np.searchsorted(cuts.position, document_starts),
        origins=_origins(batch, markers, cuts, ranges) if origins else [],
    )


class _Cuts(NamedTuple):
    """Where the batch is cut, ascending, and the control id that goes there."""

    position: Ints
    control: Ints
    #: Whether it comes before the markers at its position, as what precedes a part does.
    leads: NDArray[np.bool_]
    #: Whether it takes the place of a byte.
    replaces: NDArray[np.bool_]


def _cuts(batch: Batch, markers: Markers, ids: Mapping[str, int], mode: Mode | None) -> _Cuts:
    placed = list(zip(batch.bounds.tolist(), batch.parts, strict=False))
    leading = pairs(
        (start, ids[name])
        for start, part in placed
        for name in part.before
        if name in ids or name not in c.OPTIONAL
    )
    inside = [_tags(batch, ids)]
    if mode == "atomic":
        marker_ids = np.where(markers.gained, ids[c.INDENT], ids[c.DEDENT])
        inside.insert(0, np.stack([markers.position, marker_ids], axis=1))
    spare = batch.bounds[1:][np.array([not part.joint for part in batch.parts], bool)] - 1
    replacing = [*_replaced_bytes(batch, ids, mode), _each(spare, NOTHING)]

    cuts = np.concatenate([leading, *inside, *replacing])
    order = np.argsort(cuts[:, 0], kind="stable")  # those at one position keep this order
    position, control = cuts[order].T
    first_replacing = len(cuts) - sum(map(len, replacing))
    return _Cuts(position, control, order < len(leading), order >= first_replacing)


def _tags(batch: Batch, ids: Mapping[str, int]) -> Ints:
    tags = [part.tags for part in batch.parts]
    places = np.fromiter(map(itemgetter(0), chain.from_iterable(tags)), np.int64)
    names = map(itemgetter(1), chain.from_iterable(tags))
    starts = np.repeat(batch.bounds[:-1], list(map(len, tags)))
    return np.stack([starts + places, np.fromiter(map(ids.__getitem__, names), np.int64)], axis=1)


def _each(positions: Ints, control: int) -> Ints:
    return np.stack([positions, np.full(len(positions), control)], axis=1)


def _replaced_bytes(batch: Batch, ids: Mapping[str, int], mode: Mode | None) -> list[Ints]:
    """The bytes that become control tokens: newlines if `atomic`, marker bytes if `merged`."""
    if mode == "atomic":
        newlines = np.flatnonzero(batch.data == ord("\n"))
        part = np.searchsorted(batch.bounds, newlines, side="right") - 1
        indented = np.array([it.unit is not None for it in batch.parts], bool)
        inside = indented[part] & (newlines != batch.bounds[part + 1] - 1)
        return [_each(newlines[inside], ids[c.NEWLINE])]
    return [
        _each(np.flatnonzero(batch.data == byte), ids[name])
        for byte, name in c.ESCAPES.items()
        if mode == "merged" and any(byte in part.data for part in batch.parts)
    ]


def _origins(
    batch: Batch, markers: Markers, cuts: _Cuts, ranges: Sequence[tuple[int, int]]
) -> list[tuple[Ints, Ints]]:
    """The same edit and the same cuts, made to a table of where each byte comes from."""
    table = batch.source_ranges()
    empty = table[:, [0, 0]]
    edited = markers.edit(table, empty[markers.position])
    behind = np.where(cuts.replaces[:, None], table[cuts.position], empty[cuts.position])
    return [(edited[a:b], control) for (a, b), control in zip(ranges, behind, strict=True)]

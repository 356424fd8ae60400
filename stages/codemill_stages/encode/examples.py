"""Cuts a FIM document that is longer than a row into several examples, each with its own middle.

Every example is a whole document in the token stream, so their texts decode one after the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from codemill.documents import utf8
from codemill.tokenizer import MIDDLES, Codec, Middle, character_starts, fims_from_table
from codemill.toolkit import Ints, edges, id_keys
from codemill_stages.fim import Fim

_FILL = 0.96  # of a row; lengths are estimated, and an example that overshoots is cut again


class Example(NamedTuple):
    """A range of the bytes of the document in `row`. With no middle it is plain text."""

    row: int
    start: int
    end: int
    middle: Middle | None


@dataclass
class ExampleCutter:
    """Cuts the documents of one table."""

    docs: pa.Table
    codec: Codec
    fim: Fim
    row_length: int

    def __post_init__(self) -> None:
        self._sources, self._keys = utf8(self.docs["text"]), id_keys(self.docs["id"])

    def run(self) -> tuple[pa.Table, Ints]:
        """A table with a row for each example or plain document, and where each document starts."""
        whole = [
            Example(row, 0, len(self._sources[row]), middle)
            for row, middle in enumerate(fims_from_table(self.docs))
        ]
        done = [example for example in whole if not example.middle]
        pending = [example for example in whole if example.middle]
        empty = [
            Example(row, 0, 0, fim._replace(start=0, end=0)) for row, _, _, fim in whole if fim
        ]
        headers = dict(zip((example.row for example in empty), self._lengths(empty), strict=True))
        while pending:
            measured, pending = zip(pending, self._lengths(pending), strict=True), []
            for example, length in measured:
                header = headers[example.row]
                if length <= self.row_length:
                    done.append(example)
                elif header > self.row_length / 2:  # its examples would be little but headers
                    done.append(example._replace(middle=None))
                else:
                    parts = self._cut(example, length - header, self.row_length - header)
                    (pending if len(parts) > 1 else done).extend(parts)
        done.sort(key=lambda example: example[:2])
        return self._table(done), edges(np.bincount([example.row for example in done]))

    def _lengths(self, examples: Sequence[Example]) -> list[int]:
        return np.diff(self.codec.encode(self._table(examples))[1]).tolist()  # type: ignore[no-any-return]

    def _table(self, examples: Sequence[Example]) -> pa.Table:
        rows = np.array([example.row for example in examples], np.int64)
        middles = pa.array([example.middle for example in examples], MIDDLES)
        texts = [self._sources[row][start:end] for row, start, end, _ in examples]
        columns = {"text": pa.array(texts, pa.string()), "fim": middles}
        if "spans" in self.docs.column_names:  # an example has no tags
            columns["spans"] = self.docs["spans"].take(
                pa.array(rows, mask=np.asarray(middles.is_valid()))
            )
        others = (name for name in self.docs.column_names if name not in columns)
        return pa.table(columns | {name: self.docs[name].take(rows) for name in others})

    def _cut(self, example: Example, length: int, room: int) -> list[Example]:
        """Into parts of about `room` tokens, from a text that has `length`."""
        row, start, end, middle = example
        assert middle
        source, language = self._sources[row], self.docs["language"][row].as_py()
        cuts = [start + cut for cut in self._cuts(source[start:end], length, _FILL * room - 2)]
        ranges = list(pairwise([start, *cuts, end]))
        keys = self._keys[row] + np.array([start, *cuts], np.uint64)
        return [
            Example(row, *part, Middle(*self.fim.choose(source, language, part, draws), middle.spm))
            for part, draws in zip(ranges, self.fim.draws(keys), strict=True)
        ]

    def _cuts(self, text: bytes, length: int, budget: float) -> Iterator[int]:
        """At the starts of lines, or inside one where that would waste half of the budget."""
        lines = text.splitlines(keepends=True)
        indentation = b" \t" if "indent_unit" in self.docs.column_names else b""
        _, counts = self.codec.engine.encode([line.lstrip(indentation).decode() for line in lines])
        places, tokens = edges([*map(len, lines)]) * 1.0, counts * length / max(counts[-1], 1)
        characters = character_starts(text)[:-1]
        cut = 0
        while cut < characters[-1] and (wanted := np.interp(cut, places, tokens) + budget) < length:
            goal = int(np.interp(wanted, tokens, places))
            line = int(places[places.searchsorted(float(goal), "right") - 1])
            below, following = characters.searchsorted([goal, cut], "right")
            cut = line if 2 * line > cut + goal else int(characters[max(below - 1, following)])
            if cut < len(text):
                yield cut

"""Hashes of runs of code tokens, for finding overlap.

A token is a run of letters, digits, underscores and non-ASCII bytes, or any other single
character that is not whitespace. So operators count, and layout does not.
"""

import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill.documents import conversations
from codemill.syntax import license_header
from codemill.tokenizer import Conversation
from codemill.toolkit import Ints, Keys, alternating, edges

#: What `comparable_rows` reads.
COLUMNS = ("text", "prompt", "language", "conversation")

_SPACE, _WORD, _SIGN = 0, 1, 2
_WORD_BYTES = {*(string.ascii_letters + string.digits + "_").encode(), *range(0x80, 0x100)}
_CLASSES = bytes(_WORD if b in _WORD_BYTES else _SIGN if b > 0x20 else _SPACE for b in range(256))
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HASHED_BYTES = 128  # of a longer token, with its length
_GROUP_BYTES = 400_000  # at a time, so that the arrays stay in the processor's cache


class Shingles(NamedTuple):
    hashes: Keys
    #: Where each text's hashes start, and last their number.
    bounds: Ints

    def of(self, text: int) -> Keys:
        return self.hashes[self.bounds[text] : self.bounds[text + 1]]


def comparable(text: str, prompt: str | None = None, language: str | None = None) -> bytes:
    """What is compared of a document: its prompt, and its text less any licence header."""
    return ((prompt or "") + "\n" + text[len(license_header(text, language)) :]).encode()


def comparable_rows(table: pa.Table, *, whole: bool = False) -> list[bytes]:
    """A system prompt would make all that share it alike, so it counts only if `whole` is set."""
    columns = (table["text"], table["prompt"], table["language"], conversations(table))
    return [
        comparable(text, prompt, language)
        if whole or stored is None
        else Conversation.from_stored(stored).dialogue().transcript().encode()
        for text, prompt, language, stored in zip(*(it.to_pylist() for it in columns), strict=True)
    ]


def shingle_groups(texts: Sequence[bytes], width: int) -> Iterator[Shingles]:
    """The shingles of the texts in order, a few texts at a time."""
    start, size = 0, 0
    for end, text in enumerate(texts, start=1):
        if (size := size + len(text)) >= _GROUP_BYTES or end == len(texts):
            yield _shingles(texts[start:end], width)
            start, size = end, 0


def each(texts: Sequence[bytes], width: int) -> Iterator[Keys]:
    for group in shingle_groups(texts, width):
        yield from map(group.of, range(len(group.bounds) - 1))


def _shingles(texts: Sequence[bytes], width: int) -> Shingles:
    """A text with fewer than `width` tokens is one shingle; one with no token has none."""
    data = b" ".join([b"", *texts, b" " * 8])
    starts, lengths = _tokens(np.frombuffer(data.translate(_CLASSES), np.uint8))
    firsts = np.searchsorted(starts, np.cumsum([1, *(len(text) + 1 for text in texts)]))
    counts = np.diff(firsts)

    # Zeros after each text keep its shingles from reaching into the next.
    padded = np.insert(_token_hashes(data, starts, lengths), np.repeat(firsts[1:], width), 0)
    hashes = padded[: len(padded) - width + 1].copy()
    for step in range(1, width):
        hashes *= _ODD
        hashes += padded[step : step + len(hashes)]

    wanted = np.maximum(counts - width + 1, np.minimum(counts, 1))
    runs = np.stack([wanted, counts + width - wanted], axis=1).ravel()
    keep = alternating(runs)[: len(hashes)]
    return Shingles(_mix(hashes[keep]), edges(wanted))


def _tokens(classes: NDArray[np.uint8]) -> tuple[Ints, Ints]:
    """The start and length of each. The first and the last byte are spaces."""
    solid, word = classes != _SPACE, classes == _WORD
    apart = ~(word[1:] & word[:-1])
    starts = np.flatnonzero(solid[1:] & apart) + 1
    return starts, np.flatnonzero(solid[:-1] & apart) + 1 - starts


def _token_hashes(data: bytes, starts: Ints, lengths: Ints) -> Keys:
    """Reads eight bytes of every token at once, then eight more of those that are longer."""
    eights = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    hashes = _mix(eights[starts] & _MASKS.take(lengths, mode="clip"))
    longer = np.flatnonzero(lengths > 8)
    for offset in range(8, _HASHED_BYTES, 8):
        rest = lengths[longer] - offset
        more = eights[starts[longer] + offset] & _MASKS.take(rest, mode="clip")
        hashes[longer] = _mix(hashes[longer] + more + rest.view(np.uint64))
        if not len(longer := longer[rest > 8]):
            break
    return hashes


def _mix(values: Keys) -> Keys:
    values *= _ODD
    values ^= values >> np.uint64(32)
    return values

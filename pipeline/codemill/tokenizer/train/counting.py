"""Pieces of text to their distinct words and counts, which is all that a model is learned from.

A regex takes microseconds for each word. So the text is first cut, with NumPy, at places where the
pattern is sure to cut it, and the regex sees each distinct chunk once.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.merges import BYTES
from codemill.tokenizer.train.options import TrainOptions

_COUNTS = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_APART = b"\xff"  # between pieces; it is not in UTF-8


def count_chunks(pieces: list[str], options: TrainOptions) -> pa.Table:
    """Chunks are whole words, or several. Only the built-in patterns have the second kind."""
    if options.model == "word":
        return table_of(_matches(patterns.WORDS, Counter(pieces).items()))
    if options.pattern in patterns.PATTERNS:
        pieces = cut_long_words(pieces, options.max_word_length)
        return _count(pieces, patterns.SHORTCUTS[options.pattern].cuts)
    split = patterns.splitter(options.pattern)
    stretch = re.compile(rf"(?s).{{1,{options.max_word_length}}}")
    words = (word for piece in pieces for word in patterns.words(split, piece))
    return table_of(Counter(part for word in words for part in stretch.findall(word)))


def words_in(chunks: pa.Table, options: TrainOptions) -> pa.Table:
    """A word may have several rows."""
    if options.model == "word" or options.pattern not in patterns.PATTERNS:
        return chunks
    word, pattern = patterns.SHORTCUTS[options.pattern].word, patterns.PATTERNS[options.pattern]
    is_word = pc.match_substring_regex(chunks["word"], f"^(?:{word})$")
    texts, counts = chunks.filter(pc.invert(is_word)).columns
    if options.pattern == "default":
        texts, pattern = patterns.with_gaps(texts), patterns.GAPPED
    rest = zip(texts.to_pylist(), counts.to_pylist(), strict=True)
    return pa.concat_tables([chunks.filter(is_word), table_of(_matches(pattern, rest))])


def table_of(counts: Mapping[str, int]) -> pa.Table:
    return pa.table([list(counts), list(counts.values())], schema=_COUNTS)


def summed(tables: Iterable[pa.Table]) -> pa.Table:
    rows = pa.concat_tables([_COUNTS.empty_table(), *tables])
    words = rows["word"].combine_chunks().dictionary_encode()  # much faster than `group_by`
    counts = np.bincount(words.indices, np.asarray(rows["count"])).astype(np.int64)
    return pa.table([words.dictionary, counts], schema=_COUNTS)


def cut_long_words(pieces: list[str], limit: int) -> list[str]:
    """No built-in pattern makes a word much longer than a run of spaces, or of anything else."""
    runs = rf"\S{{{limit}}}|\s{{{limit}}}"
    long = pc.match_substring_regex(pa.array(pieces, pa.large_binary()), runs).to_pylist()
    cutter = re.compile(f"({runs})", re.ASCII)
    return [
        fragment
        for piece, is_long in zip(pieces, long, strict=True)
        for fragment in (cutter.split(piece) if is_long else (piece,))
    ]


def _count(pieces: list[str], cuts: Sequence[patterns.Cut]) -> pa.Table:
    text = _APART * 3 + _APART.join(map(str.encode, pieces)) + _APART * 2
    size = len(text) - 4
    # Bit `n` of a place stays set if the bytes around it are those of cut `n`.
    fits = np.full(size, 0xFF, np.uint8)
    for place, classes in enumerate(zip(*cuts, strict=True)):
        fits &= np.frombuffer(text.translate(_bits(classes)), np.uint8, size, place)
    apart = np.frombuffer(text, np.uint8) == ord(_APART)
    offsets = np.flatnonzero((fits != 0) | apart[2:-2] | apart[3:-1]) + 3
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    chunks = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    counted = chunks.value_counts()
    counted = counted.filter(pc.not_equal(counted.field("values"), _APART))
    return pa.table(counted.flatten(), names=_COUNTS.names).cast(_COUNTS)


@cache
def _bits(classes: tuple[bytes, ...]) -> bytes:
    """For each byte, the classes that it is in."""
    return bytes(
        sum(bool(re.match(it, byte, re.DOTALL)) << n for n, it in enumerate(classes))
        for byte in BYTES
    )


def _matches(pattern: str, texts: Iterable[tuple[str, int]]) -> Counter[str]:
    split, words = patterns.splitter(pattern, drop_rest=True), Counter[str]()
    for text, count in texts:
        for word in patterns.words(split, text):
            words[word] += count
    return words

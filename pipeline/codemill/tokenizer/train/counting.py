"""Pieces of text to their distinct words and counts, which is all that a model is learned from.

A regex takes microseconds for each word. So the text is first cut, with NumPy, at places where the
pattern is sure to cut it, and the regex sees each distinct chunk once.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import edges
from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.options import TrainOptions

_COUNTS = pa.schema({"word": pa.large_string(), "count": pa.int64()})


def count_words(pieces: list[str], options: TrainOptions) -> pa.Table:
    if options.model == "word":
        return table_of(_matches(patterns.WORDS, Counter(pieces).items()))
    if options.pattern in patterns.PATTERNS:
        return _by_chunks(cut_long_words(pieces, options.max_word_length), options.pattern)
    split = patterns.splitter(options.pattern)
    stretch = re.compile(rf"(?s).{{1,{options.max_word_length}}}")
    words = (word for piece in pieces for word in patterns.words(split, piece))
    return table_of(Counter(part for word in words for part in stretch.findall(word)))


def table_of(counts: Mapping[str, int]) -> pa.Table:
    return pa.table([list(counts), list(counts.values())], schema=_COUNTS)


def summed(tables: Iterable[pa.Table]) -> pa.Table:
    rows = pa.concat_tables([_COUNTS.empty_table(), *tables])
    sums = rows.group_by("word", use_threads=False).aggregate([("count", "sum")])
    return pa.table([sums["word"], sums["count_sum"]], schema=_COUNTS)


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


def _by_chunks(pieces: list[str], name: str) -> pa.Table:
    shortcut = patterns.SHORTCUTS[name]
    counted = _chunks(pieces, shortcut).value_counts()
    chunks = pa.table(counted.flatten(), schema=_COUNTS)
    is_word = pc.match_substring_regex(chunks["word"], f"^(?:{shortcut.word})$")
    texts, counts = chunks.filter(pc.invert(is_word)).columns
    pattern = patterns.PATTERNS[name]
    if name == "default":
        texts, pattern = patterns.with_gaps(texts), patterns.GAPPED
    rest = zip(texts.to_pylist(), counts.to_pylist(), strict=True)
    return pa.concat_tables([chunks.filter(is_word), table_of(_matches(pattern, rest))])


def _chunks(pieces: list[str], shortcut: patterns.Shortcut) -> pa.Array:
    encoded = [piece.encode() for piece in pieces]
    text, bounds = b"".join(encoded), edges(list(map(len, encoded)))
    data, starts = np.frombuffer(text, np.uint8), np.zeros(len(text) + 1, bool)
    # A space goes with what follows it, unless that is in the next piece.
    starts[:-2] = (data[:-1] == ord(" ")) & _among(text, rb"[!-~]")[1:]
    starts[bounds - 1] = False
    for before, after in shortcut.cuts:
        starts[1:-1] |= _among(text, before)[:-1] & _among(text, after)[1:]
    starts[bounds] = True
    offsets = np.flatnonzero(starts)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _among(text: bytes, characters: bytes) -> np.ndarray:
    members = re.findall(characters, bytes(range(128)))
    table = bytes(bytes([byte]) in members for byte in range(256))
    return np.frombuffer(text.translate(table), bool)


def _matches(pattern: str, texts: Iterable[tuple[str, int]]) -> Counter[str]:
    split, words = patterns.splitter(pattern, drop_rest=True), Counter[str]()
    for text, count in texts:
        for word in patterns.words(split, text):
            words[word] += count
    return words

"""Finds the chunks of other files that bear on the lines before a cursor."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, zip_longest
from math import log
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.documents import SPLITS, utf8
from codemill_stages._shared.imports.repository import imports_of, link
from codemill_stages.complete.prompts import last_lines

_QUERY_LINES = 10  # as in CrossCodeEval
_HEAD = 10_000  # characters of a file in which imports are looked for
_COMMON = 100  # chunks; a word that is in more says little, and would make a search slow
#: Turns all but ASCII's letters, digits and `_` into spaces.
_ONLY_WORDS = bytes(
    byte if bytes([byte]).isalnum() or byte == ord("_") else ord(" ") for byte in range(256)
)


class File(NamedTuple):
    #: Of its document, in the stage's table.
    row: int
    path: str
    language: str | None
    text: str
    split: str


class Chunk(NamedTuple):
    file: File
    #: Whole lines, with the last one's newline.
    text: str


class Retriever:
    """An inverted index of some files of a repository, whose paths are sorted.

    A chunk scores the inverse document frequencies of the words that it shares with the query. A
    search sees neither its own file nor one that is more held out, not even in those frequencies.
    """

    def __init__(self, repo: str, files: Sequence[File], chunk_lines: int) -> None:
        self._files = files
        self._imports = [imports_of(file.text[:_HEAD], file.language) for file in files]
        paths, languages = [file.path for file in files], [file.language for file in files]
        self._graph = link(repo, paths, languages, self._imports)
        #: Each chunk, and the number of its file.
        self._chunks, self._owners = list[Chunk](), list[int]()
        #: Where each file's chunks lie, and where those of each split end.
        self._spans, self._ends = [range(0)] * len(files), {}
        for split in SPLITS:
            for number, file in enumerate(files):
                if file.split == split:
                    first = len(self._chunks)
                    self._chunks += _chunks(file, chunk_lines)
                    self._spans[number] = range(first, len(self._chunks))
                    self._owners += [number] * len(self._spans[number])
            self._ends[split] = len(self._chunks)
        spaced = pa.array((_spaced(chunk.text) for chunk in self._chunks), pa.binary())
        split = pc.ascii_split_whitespace(spaced.view(pa.string()))
        words = split.values.dictionary_encode()
        #: The number of each word, in the upper half of an integer.
        self._words = dict(zip(utf8(words.dictionary), count(0, 1 << 32)))
        pairs = np.asarray(words.indices, np.int64) << 32 | np.asarray(split.value_parent_indices())
        pairs.sort()
        #: In each item, a word's number and then that of a chunk that has it. They are sorted.
        self._postings = pairs[np.diff(pairs, prepend=-1) > 0]

    def search(self, number: int, before: str, after: str, most: int) -> list[Chunk]:
        """For a hole in that file: in turn the best chunks of imported files and of the others."""
        ranked = self._ranked(number, last_lines(before, _QUERY_LINES))
        files = self._imported(number, before, after)
        imported = [*islice((chunk for chunk in ranked if self._owners[chunk] in files), most)]
        imported += (self._spans[other].start for other in islice(files, most))
        turns = (chunk for pair in zip_longest(imported[:most], ranked[:most]) for chunk in pair)
        return [self._chunks[chunk] for chunk in dict.fromkeys(turns) if chunk is not None][:most]

    def _ranked(self, number: int, query: str) -> list[int]:
        own, end = self._spans[number], self._ends[self._files[number].split]
        words = sorted(map(self._words.__getitem__, self._words.keys() & _spaced(query).split()))
        # A word's postings that may be seen are two runs, on either side of the file's own.
        edges = np.add.outer(np.array(words, np.int64), [0, own.start, own.stop, end])
        runs, weights = [self._postings[:0]], [0]
        for start, own_start, own_stop, stop in self._postings.searchsorted(edges).tolist():
            if 0 < (found := own_start - start + stop - own_stop) <= _COMMON:
                runs += self._postings[start:own_start], self._postings[own_stop:stop]
                weights += [round(100 * log((end - len(own) + 1) / found))] * 2  # sums are exact
        hits = np.concatenate(runs).astype(np.uint32)
        scores = np.bincount(hits, np.repeat(weights, [*map(len, runs)]))
        chunks = scores.nonzero()[0]
        return list(chunks[(-scores[chunks]).argsort(kind="stable")].tolist())

    def _imported(self, number: int, before: str, after: str) -> dict[int, None]:
        """The files that it imports and may see, or none if the hole has a part in its imports."""
        file, graph, end = self._files[number], self._graph, self._ends[self._files[number].split]
        if graph[number] and len(before) < _HEAD:
            around = before + file.text[len(file.text) - len(after) : _HEAD]
            if imports_of(around, file.language) != self._imports[number]:
                return {}
        packages = (graph[node] if node >= len(self._files) else [node] for node in graph[number])
        others = (other for other in chain.from_iterable(packages) if other != number)
        return {
            other: None for other in others if (span := self._spans[other]) and span.start < end
        }


def _spaced(text: str) -> bytes:
    return text.encode().translate(_ONLY_WORDS)


def _chunks(file: File, length: int) -> Iterator[Chunk]:
    lines = file.text.split("\n")
    for start in range(0, len(lines), length):
        if text := "\n".join(lines[start : start + length]).strip("\n").rstrip():
            yield Chunk(file, text + "\n")

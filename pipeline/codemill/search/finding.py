"""`find`: from a text to the documents that share a passage with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codemill._util.arrays import Ints, runs_of
from codemill._util.text import with_lf
from codemill.dataset.manifest import options_of
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.documents import bare_texts, utf8
from codemill.placeholders import ADDRESS_HASH
from codemill.recipe import registry
from codemill.search.index import Index, bodies
from codemill.search.indexing import index_for
from codemill.search.passages import Lexed, Run, covered, shared_runs
from codemill.search.winnowing import RUN

_FACTS = "id", "repo", "path", "commit", "license", "split"


@dataclass(frozen=True)
class Passage:
    """A run of tokens that the text and a document both have."""

    #: Its first token in the text, and the one after its last.
    span: tuple[int, int]
    #: The first and the last, counted from 1. A sample's lines start with those of its prompt.
    lines: tuple[int, int]
    document_lines: tuple[int, int]
    text: str
    document_text: str

    @property
    def tokens(self) -> int:
        return self.span[1] - self.span[0]


@dataclass(frozen=True)
class Match:
    """A document that shares passages with the text."""

    id: str
    repo: str
    path: str
    commit: str | None
    license: str | None
    split: str
    #: How many of the text's tokens it has, and their share of all.
    tokens: int
    share: float
    #: The longest first.
    passages: list[Passage]


@dataclass(frozen=True)
class Boilerplate:
    """A part of the text that is in too many documents to list."""

    span: tuple[int, int]
    lines: tuple[int, int]
    #: Each 50 tokens of it are in at least so many.
    documents: int


class Matches(list[Match]):
    """A list of the matches, the longest first."""

    #: The lexical tokens in the text.
    tokens: int
    boilerplate: list[Boilerplate]

    @property
    def copied(self) -> int:
        """How many of the text's tokens are in any of the matches."""
        return covered(spans_of(self))


def spans_of(matches: Iterable[Match]) -> list[tuple[int, int]]:
    return [passage.span for match in matches for passage in match.passages]


def find(dataset: DatasetLike, text: str, *, workers: int | None = None) -> Matches:
    """The documents that share 50 tokens or more with a text. The first call makes an index."""
    if not isinstance(text, str):
        raise TypeError("find() takes the text itself, as a str. overlap() takes a path.")
    index = index_for(dataset := opened(dataset), workers)
    return search(dataset, index, [text], [None])[0]


def search(
    dataset: Dataset, index: Index, texts: Sequence[str], languages: Sequence[str | None]
) -> list[Matches]:
    """Search for several texts, reading each block of the index and each document once.

    A text with a secret is also sought as `redact` would have left it.
    """
    plain = [with_lf(text).encode(errors="replace") for text in texts]
    given = [_Query(data) for data in plain]
    queries = given.copy()
    for data, own in zip(_redacted(dataset, plain, languages), given, strict=True):
        forms = {data, ADDRESS_HASH.sub(b"", data)} - {own.data}
        queries += [_Query(form, own) for form in sorted(forms)]
    for document, facts, askers in _read(index, _candidates(index, queries)):
        for query in askers:
            query.compare(document, facts)
    return [query.result() for query in given]


class _Query(Lexed):
    """A text that is being sought. If it is redacted, its matches go to its `original`."""

    def __init__(self, data: bytes, original: "_Query | None" = None) -> None:
        super().__init__(data)
        self._original = self if original is None else original
        self._matches: dict[str, Match] = {}
        self.set_boilerplate(np.zeros(len(self.hashes), np.int64))

    def set_boilerplate(self, counts: Ints) -> None:
        """Take the number of documents for each window that is boilerplate, and 0 for others."""
        self._counts, self._sought = counts, np.sort(self.hashes[counts == 0])

    def compare(self, document: Lexed, facts: dict[str, Any]) -> None:
        runs = shared_runs(self.hashes, document.hashes, self._sought)
        passages = [self._passage(document, run) for run in runs]
        passages.sort(key=lambda passage: -passage.tokens)
        tokens, found = covered(passage.span for passage in passages), self._original._matches
        if tokens > (found[facts["id"]].tokens if facts["id"] in found else 0):
            share = tokens / len(self._original)
            found[facts["id"]] = Match(**facts, tokens=tokens, share=share, passages=passages)

    def _passage(self, document: Lexed, run: Run) -> Passage:
        lines, text = self.excerpt(run.start, run.tokens)
        document_lines, document_text = document.excerpt(run.document_start, run.tokens)
        start, end = run.start, run.start + run.tokens
        if self._original is not self:  # it has the same lines, and other tokens in a few
            ends = np.interp([start, end], self.first_tokens(), self._original.first_tokens())
            start, end = map(round, ends)
        return Passage((start, end), lines, document_lines, text, document_text)

    def result(self) -> Matches:
        found = Matches(self._matches.values())
        found.sort(key=lambda match: (-match.tokens, match.repo, match.path, match.id))
        found.tokens, found.boilerplate = len(self), []
        for run in runs_of(self._counts > 0):
            if documents := int(self._counts[run].min()):
                start, end = run.start, run.stop + RUN - 1
                lines = self.excerpt(start, end - start)[0]
                found.boilerplate.append(Boilerplate((start, end), lines, documents))
        return found


def _candidates(index: Index, queries: Sequence[_Query]) -> dict[int, set[_Query]]:
    """Give the queries that each document may match, and tell the queries their boilerplate."""
    fingerprints = [index.layout.keys(query.windows.fingerprints) for query in queries]
    by_fingerprint = index.look_up("shingles", np.concatenate(fingerprints))
    places, windows = [], []
    for query, keys in zip(queries, fingerprints, strict=True):
        places.append(np.flatnonzero(query.windows.spread(_counts(by_fingerprint, keys) > 0)))
        windows.append(index.layout.keys(query.hashes[places[-1]]))
    by_window = index.look_up("windows", np.concatenate(windows))

    askers = defaultdict[int, set[_Query]](set)
    for query, own, rows, keys in zip(queries, fingerprints, places, windows, strict=True):
        counts = np.zeros(len(query.hashes), np.int64)
        counts[rows] = _counts(by_window, keys)
        query.set_boilerplate(counts)
        for document in _holders(by_fingerprint, own) | _holders(by_window, keys):
            askers[document].add(query)
    return askers


def _counts(postings: dict[int, list[int]], keys: Ints) -> Ints:
    """The number of documents for each key that is boilerplate, and 0 for others."""
    return np.array([-min(postings.get(key, [0])[0], 0) for key in keys.tolist()], np.int64)


def _holders(postings: dict[int, list[int]], keys: Ints) -> set[int]:
    return {number for key in set(keys.tolist()) for number in postings.get(key, ()) if number >= 0}


def _read(
    index: Index, askers: dict[int, set[_Query]]
) -> Iterator[tuple[Lexed, dict[str, Any], set[_Query]]]:
    numbers = np.array(sorted(askers), np.int64)
    for own in (numbers[run] for run in runs_of(index.pieces_of(numbers))):
        table = index.read(own)
        facts = table.select(_FACTS).to_pylist()
        for number, body, row in zip(own.tolist(), bodies(table), facts, strict=True):
            yield Lexed(body), row, askers[number]


def _redacted(dataset: Dataset, texts: list[bytes], languages: Sequence[str | None]) -> list[bytes]:
    """Apply the version's `redact`, or else the default one, which its source may have had."""
    options = next(iter(options_of(dataset.manifest, "redact")), {})
    redact: Any = registry.find("redact").model_validate(options)
    table = bare_texts(redact.reads, text=texts, language=languages)
    return utf8(redact.apply(table).columns["text"])

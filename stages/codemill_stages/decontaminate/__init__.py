"""The `decontaminate` stage: drops files that overlap a benchmark."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr

from codemill import Drop, Location, MapStage, Result, Stage, UsageError
from codemill.options import Several, Share
from codemill.syntax import LINGUIST
from codemill.toolkit import Ints, Keys, digest, file_sha256, printable
from codemill_stages._shared import shingles
from codemill_stages.decontaminate.benchmarks import (
    FUNCTION,
    USUAL_FIELDS,
    Snippet,
    benchmark_files,
    name_in_summary,
    snippets_in,
)

log = logging.getLogger(__name__)

_WORD = re.compile(r"[^\W\d]\w*")
_MIN_WORDS = 4  # different ones; a call with a list of numbers is trivial however long it is
_LINE_MARK = re.compile(rb"\n[ \t]*+(?:\*|--)(?=\s)")  # within a block comment, or SQL's
_MARKS = bytes.maketrans(b"'#\\", b'"  ')


class Decontaminate(MapStage):
    """Drop files that hold a benchmark's prompt, solution or tests, however they are laid out."""

    reads: ClassVar = shingles.COLUMNS
    libraries: ClassVar = (LINGUIST,)

    benchmarks: Several[Location] = Field(
        min_length=1,
        description="JSONL, JSON, CSV, Parquet or Arrow files; source files; folders.",
    )
    fields: Several[str] = Field(
        (),
        description="The fields of the benchmarks' rows to look for. By default all.",
    )
    ngram: int = Field(13, ge=3, le=100, description="Tokens in an n-gram. Whitespace is ignored.")
    min_tokens: int = Field(24, gt=0, description="A shorter prompt or solution is trivial.")
    threshold: Share = Field(
        0.5, description="A file matches with this share of a snippet's n-grams."
    )
    max_shared: int = Field(64, gt=0, description="Or with more than this many of them.")

    _index: "_Index" = PrivateAttr()
    _facts: dict[str, Any] = PrivateAttr({})

    def _files(self) -> list[Path]:
        return [file for location in self.benchmarks for file in benchmark_files(location)]

    def bind(self, earlier: Sequence[Stage]) -> Self:
        index = _build_index(self)  # so that a bad file is refused before any work
        fruitful = Counter(snippet.file for snippet in index.origins)
        for location in self.benchmarks:
            if fruitful.keys().isdisjoint(benchmark_files(location)):
                raise UsageError(
                    f"the benchmark {location} gives nothing to look for: it has no text of "
                    f"{self.min_tokens} tokens or more. Check the file, `fields` and `min_tokens`."
                )
        if idle := set(self._files()) - fruitful.keys():
            log.warning(
                "decontaminate: nothing is long enough to look for in %s%s.",
                printable(str(min(idle))),
                f" and {len(idle) - 1:,} more" if len(idle) > 1 else "",
            )
        counts = Counter[str]()
        for file in dict.fromkeys(self._files()):
            counts[name_in_summary(file)] += fruitful[file]
        self._facts = {"snippets": dict(counts), "too short to look for": index.trivial}
        return self

    def facts(self) -> Mapping[str, Any]:
        return self._facts

    def input_digests(self) -> Mapping[str, str]:
        return {"benchmarks": digest([(path.name, file_sha256(path)) for path in self._files()])}

    def setup(self) -> None:
        self._index = _build_index(self)

    def apply(self, table: pa.Table) -> Result:
        index = self._index
        drops, counts = {}, Counter[str]()
        for row, hashes in enumerate(self._ngrams(shingles.comparable_rows(table, whole=True))):
            shared = index.overlap(hashes)
            if shared is None:
                continue
            share = shared / index.sizes
            matched = (share >= self.threshold) | (shared > self.max_shared)
            if matched[best := int(np.argmax(share * matched))]:
                snippet = index.origins[best]
                drops[row] = Drop("contaminated", f"{share[best]:.0%} of {snippet.name}")
                if snippet.field and snippet.field not in (*USUAL_FIELDS, FUNCTION, *self.fields):
                    counts[f"matches in the field {snippet.field}"] += 1
        return Result(drops=drops, counts=counts)

    def _ngrams(self, texts: list[bytes]) -> Iterator[Keys]:
        return shingles.each([*map(_unquoted, texts)], self.ngram)


def _unquoted(text: bytes) -> bytes:
    """Without what a copy gains in a comment or a string literal, and with one kind of quote."""
    for mark in (rb"\n", rb"\r", rb"\t", b"//"):
        text = text.replace(mark, b" ")
    return _LINE_MARK.sub(b" ", text).translate(_MARKS)


class _Index(NamedTuple):
    """Every n-gram of every snippet, sorted."""

    hashes: Keys
    snippets: Ints
    sizes: Ints
    #: The snippets, without their text.
    origins: Sequence[Snippet]
    #: By a hash's low bits: whether any n-gram has them. It spares nearly all the searching.
    sieve: np.ndarray
    #: How many prompts, solutions and tests are left out.
    trivial: int

    def overlap(self, hashes: Keys) -> Ints | None:
        """How many of each snippet's n-grams are among `hashes`, unless none is."""
        likely = np.unique(hashes[self.sieve[hashes % np.uint64(len(self.sieve))]])
        first, last = self.hashes.searchsorted(likely), self.hashes.searchsorted(likely, "right")
        found = [
            self.snippets[a:b] for a, b in zip(first[first < last], last[first < last], strict=True)
        ]
        return np.bincount(np.concatenate(found), minlength=len(self.sizes)) if found else None


def _build_index(stage: Decontaminate) -> _Index:
    files = dict.fromkeys(stage._files())
    snippets = [it for path in files for it in snippets_in(path, stage.fields)]
    usual = (None, *USUAL_FIELDS, *stage.fields)
    wanted = sum(it.field in usual for it in snippets if it.text.strip())
    if absent := {name.lower() for name in stage.fields} - {it.field for it in snippets}:
        raise UsageError(f"no benchmark has text in the field {min(absent)!r}. Check `fields`.")
    snippets = [it for it in snippets if len(set(_WORD.findall(it.text))) >= _MIN_WORDS]
    hashed = stage._ngrams([shingles.comparable(it.text) for it in snippets])
    least = max(stage.min_tokens - stage.ngram + 1, 2)
    sets = [
        (snippet._replace(text=""), np.unique(it))
        for snippet, it in zip(snippets, hashed, strict=True)
        if len(it) >= least
    ]
    if not sets:
        raise UsageError(
            f"the benchmarks hold no text of {stage.min_tokens} tokens or more. "
            "Check the files, or lower `min_tokens`."
        )
    sizes = np.array([len(it) for _, it in sets])
    hashes = np.concatenate([it for _, it in sets])
    order, sieve = np.argsort(hashes), np.zeros(1 << 24, bool)
    sieve[hashes % np.uint64(len(sieve))] = True
    owners = np.repeat(np.arange(len(sets)), sizes)
    origins = [it for it, _ in sets]
    trivial = wanted - sum(it.field in usual for it in origins)
    return _Index(hashes[order], owners[order], sizes, origins, sieve, trivial)

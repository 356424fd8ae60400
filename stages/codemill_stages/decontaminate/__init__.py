"""The `decontaminate` stage: drops files that overlap a benchmark."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr

from codemill import Drop, Location, MapStage, Result, Stage, UsageError
from codemill.options import EDITION, Edition, Several, Share
from codemill.syntax import LINGUIST
from codemill.toolkit import Ints, Keys, digest, file_sha256, printable
from codemill_stages._shared import shingles
from codemill_stages.decontaminate.benchmarks import (
    USUAL_FIELDS,
    Snippet,
    benchmark_files,
    snippets_in,
)

log = logging.getLogger(__name__)

_WORD = re.compile(r"[^\W\d]\w*")
_MIN_WORDS = 4  # different ones; a call with a list of numbers is trivial however long it is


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
        exclude_if=lambda it: not it,
        description="The fields of the benchmarks' rows to look for. By default all.",
    )
    ngram: int = Field(13, ge=3, le=100, description="Tokens in an n-gram. Whitespace is ignored.")
    min_tokens: int = Field(24, gt=0, description="A shorter prompt or solution is trivial.")
    threshold: Share = Field(
        0.5, description="A file matches with this share of a snippet's n-grams."
    )
    max_shared: int = Field(64, gt=0, description="Or with more than this many of them.")
    edition: Edition = EDITION

    _index: "_Index" = PrivateAttr()

    def _files(self) -> list[Path]:
        return [
            file for location in self.benchmarks for file in benchmark_files(location, self.edition)
        ]

    def bind(self, earlier: Sequence[Stage]) -> Self:
        index = _build_index(self)  # so that a bad file is refused before any work
        if idle := set(self._files()) - {snippet.file for snippet in index.origins}:
            log.warning(
                "decontaminate: nothing is long enough to look for in %s%s.",
                printable(str(min(idle))),
                f" and {len(idle) - 1:,} more" if len(idle) > 1 else "",
            )
        return self

    def input_digests(self) -> Mapping[str, str]:
        return {"benchmarks": digest([(path.name, file_sha256(path)) for path in self._files()])}

    def setup(self) -> None:
        self._index = _build_index(self)

    def apply(self, table: pa.Table) -> Result:
        index = self._index
        drops, counts = {}, Counter[str]()
        for row, hashes in enumerate(shingles.each(shingles.comparable_rows(table), self.ngram)):
            shared = index.overlap(hashes)
            if shared is None:
                continue
            share = shared / index.sizes
            matched = (share >= self.threshold) | (shared > self.max_shared)
            if matched[best := int(np.argmax(share * matched))]:
                snippet = index.origins[best]
                drops[row] = Drop("contaminated", f"{share[best]:.0%} of {snippet.name}")
                if snippet.field and snippet.field not in (*USUAL_FIELDS, *self.fields):
                    counts[f"matches in the field {snippet.field}"] += 1
        return Result(drops=drops, counts=counts)


class _Index(NamedTuple):
    """Every n-gram of every snippet, sorted."""

    hashes: Keys
    snippets: Ints
    sizes: Ints
    #: The snippets, without their text.
    origins: Sequence[Snippet]
    #: By a hash's low bits: whether any n-gram has them. It spares nearly all the searching.
    sieve: np.ndarray

    def overlap(self, hashes: Keys) -> Ints | None:
        """How many of each snippet's n-grams are among `hashes`, unless none is."""
        likely = np.unique(hashes[self.sieve[hashes % np.uint64(len(self.sieve))]])
        first, last = self.hashes.searchsorted(likely), self.hashes.searchsorted(likely, "right")
        found = [
            self.snippets[a:b] for a, b in zip(first[first < last], last[first < last], strict=True)
        ]
        return np.bincount(np.concatenate(found), minlength=len(self.sizes)) if found else None


def _build_index(stage: Decontaminate) -> _Index:
    snippets = [it for path in stage._files() for it in snippets_in(path, stage.fields)]
    if absent := {name.lower() for name in stage.fields} - {it.field for it in snippets}:
        raise UsageError(f"no benchmark has text in the field {min(absent)!r}. Check `fields`.")
    snippets = [it for it in snippets if len(set(_WORD.findall(it.text))) >= _MIN_WORDS]
    hashed = shingles.each([shingles.comparable(it.text) for it in snippets], stage.ngram)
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
    return _Index(hashes[order], owners[order], sizes, [it for it, _ in sets], sieve)

"""The `decontaminate` stage: drops files that overlap a benchmark."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from codemill.arrays import Ints
from codemill.documents import Drop, Result
from codemill.errors import UsageError
from codemill.hashing import Keys, digest, file_sha256
from codemill.options import Location, Several, Share
from codemill.stage import MapStage, Stage
from codemill.syntax.languages import detect_language
from codemill.text import NotTextError, decode, printable
from codemill_stages import shingles
from codemill_stages.ingest import jsonl, tables
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.sources import JSONL, TABLE, BrokenSourceError, matches

#: HumanEval's and MBPP's fields, and those of other files with code in them.
_FIELDS = (
    "prompt",
    "canonical_solution",
    "test",
    "text",
    "code",
    "test_list",
    "solution",
    "content",
)


_WORD = re.compile(r"[^\W\d]\w*")
_MIN_WORDS = 4  # different ones; a call with a list of numbers is trivial however long it is


class Decontaminate(MapStage):
    """Drop files that hold a benchmark's prompt, solution or tests, however they are laid out."""

    reads: ClassVar = ("text", "prompt")

    benchmarks: Several[Location] = Field(
        min_length=1,
        description="JSONL, JSON or Parquet as in HumanEval or MBPP; source files; folders.",
    )
    ngram: int = Field(13, ge=3, le=100, description="Tokens in an n-gram. Whitespace is ignored.")
    min_tokens: int = Field(24, gt=0, description="A shorter prompt or solution is trivial.")
    threshold: Share = Field(
        0.5, description="A file matches with this share of a snippet's n-grams."
    )
    max_shared: int = Field(64, gt=0, description="Or with more than this many of them.")

    def files(self) -> list[Path]:
        found = []
        for location in self.benchmarks:
            paths = [Path(match) for match in matches(location)]
            inside = [it for path in paths if path.is_dir() for it in sorted(path.rglob("*"))]
            paths += [
                it
                for it in inside
                if detect_language(it.name) or JSONL.search(it.name) or TABLE.search(it.name)
            ]
            if not (files := [path for path in paths if path.is_file()]):
                raise UsageError(f"there is no benchmark file at {location}.")
            found += files
        return found

    def bind(self, earlier: Sequence[Stage]) -> Self:
        self._index()  # so that a bad file is refused before any work
        return self

    def input_digests(self) -> Mapping[str, str]:
        return {"benchmarks": digest([(path.name, file_sha256(path)) for path in self.files()])}

    def _index(self) -> "_Index":
        return _build_index(self, tuple((it, it.stat().st_ctime_ns) for it in self.files()))

    def apply(self, table: pa.Table) -> Result:
        index = self._index()
        drops = {}
        for row, hashes in enumerate(shingles.each(shingles.comparable_rows(table), self.ngram)):
            shared = index.overlap(hashes)
            if shared is None:
                continue
            share = shared / index.sizes
            matched = (share >= self.threshold) | (shared > self.max_shared)
            if matched[best := int(np.argmax(share * matched))]:
                drops[row] = Drop("contaminated", f"{share[best]:.0%} of {index.names[best]}")
        return Result(drops=drops)


class _Index(NamedTuple):
    """Every n-gram of every snippet, sorted."""

    hashes: Keys
    snippets: Ints
    sizes: Ints
    names: Sequence[str]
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


@lru_cache(maxsize=2)
def _build_index(stage: Decontaminate, _state: object) -> _Index:
    snippets = [snippet for path in stage.files() for snippet in _snippets(path)]
    snippets = [it for it in snippets if len(set(_WORD.findall(it[1]))) >= _MIN_WORDS]
    hashed = shingles.each([shingles.comparable(text) for _, text in snippets], stage.ngram)
    least = max(stage.min_tokens - stage.ngram + 1, 2)
    sets = [
        (name, np.unique(it))
        for (name, _), it in zip(snippets, hashed, strict=True)
        if len(it) >= least
    ]
    if not sets:
        raise UsageError(
            f"the benchmarks hold no text of {stage.min_tokens} tokens or more. "
            f"Rows need one of the fields {', '.join(_FIELDS)}."
        )
    sizes = np.array([len(it) for _, it in sets])
    hashes = np.concatenate([it for _, it in sets])
    order, sieve = np.argsort(hashes), np.zeros(1 << 24, bool)
    sieve[hashes % np.uint64(len(sieve))] = True
    owners = np.repeat(np.arange(len(sets)), sizes)
    return _Index(hashes[order], owners[order], sizes, [name for name, _ in sets], sieve)


def _snippets(path: Path) -> Iterator[tuple[str, str]]:
    """The name and text of each."""
    try:
        if not (JSONL.search(path.name) or TABLE.search(path.name)):
            yield path.name, decode(path.read_bytes(), detect_language(path.name)).text
            return
        for number, task in _tasks(path):
            if not isinstance(task, dict):
                raise UsageError(
                    f"{path}:{number}: {task if isinstance(task, Exception) else 'not an object'}."
                )
            task = {str(key).strip().lower(): value for key, value in task.items()}
            name = printable(f"{path.name} {task.get('task_id', f'line {number}')}")
            for field in filter(task.get, _FIELDS):
                text = (
                    "\n".join(map(str, task[field]))
                    if isinstance(task[field], list)
                    else str(task[field])
                )
                yield f"{name} ({field})", text.encode(errors="replace").decode()
    except (NotTextError, BrokenSourceError, pa.ArrowException) as error:
        raise UsageError(f"cannot read the benchmark {path}: {error}.") from None


def _tasks(path: Path) -> Iterator[tuple[int, Any]]:
    if TABLE.search(path.name):
        rows = (row for batch in tables.file_batches(str(path)) for row in batch.to_pylist())
        return enumerate(rows, start=1)
    options = IngestOptions()
    data = b"".join(chunk for _, chunk in jsonl.chunks(str(path), 1 << 30, options))
    if data.lstrip().startswith(b"["):  # the sanitised MBPP is one array
        try:
            return enumerate(json.loads(data), start=1)
        except ValueError as error:
            raise UsageError(f"{path} is not valid JSON: {error}.") from None
    return jsonl.parsed(data, 1, options)

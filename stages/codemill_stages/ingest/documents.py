"""The rows of a partition, one for every file or record, kept or not.

They are columns throughout. Only a row that is unusual, such as one with CRLF or in a legacy
encoding, passes through Python on its own.
"""

import codecs
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import repeat
from operator import contains, eq, not_
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Drop, Result
from codemill.documents import DOCUMENT, as_array, hex_column, sha256_digests, utf8
from codemill.syntax import NOTEBOOK
from codemill.toolkit import (
    Decoded,
    NotTextError,
    cut_at,
    decode,
    edges,
    line_ends,
    replaced,
    with_lf,
)
from codemill_stages._shared.licenses import header_licenses
from codemill_stages.ingest.distinct import rows_where
from codemill_stages.ingest.notebooks import NotebookError, as_script
from codemill_stages.ingest.options import IngestOptions

#: What a dropped row has no value for, so that nothing of its content reaches the cache.
_CONTENT = ("text_sha256", "encoding", "newlines", "prompt", "task", "conversation")


def short_ids(*parts: pa.Array | str) -> pa.Array:
    """`short_id` of each row."""
    digests = sha256_digests(utf8(pc.binary_join_element_wise(*parts, "\0")))
    return hex_column(np.frombuffer(b"".join(digests), np.uint64)[::4].tobytes(), len(digests))


class Documents:
    def __init__(self, contents: list[bytes], options: IngestOptions) -> None:
        """`contents` has each row's bytes as they were saved, or none if they were not read."""
        self._contents, self._joined, self._options = contents, b"".join(contents), options
        self.sizes = np.fromiter(map(len, contents), np.int64, len(contents))
        self.data = cut_at(np.frombuffer(self._joined, np.uint8), edges(self.sizes)).cast("binary")
        self.hashes = hex_column(b"".join(sha256_digests(contents)), len(contents))
        self.drops: dict[int, Drop] = {}
        self.notes: dict[int, str] = {}
        self.counts = Counter[str]()

    def drop(self, verdicts: Sequence[Drop | None]) -> None:
        """A row keeps the first reason that it is given."""
        for row in rows_where(verdicts) if any(verdicts) else ():
            self.drops.setdefault(row, cast(Drop, verdicts[row]))

    def drop_large(self, languages: Sequence[str | None]) -> None:
        for row in np.flatnonzero(self.sizes > self._options.max_file_size).tolist():
            if drop := self._options.too_large(int(self.sizes[row]), languages[row]):
                self.drops.setdefault(row, drop)

    def result(
        self, facts: dict[str, Any], undecoded: Sequence[bool], verbatim: dict[int, str]
    ) -> Result:
        """Add the columns that follow from the contents to the others, which `facts` has."""
        columns = self.columns(facts, self.texts(facts["language"], undecoded, verbatim))
        stated = header_licenses(columns["text"].view(pa.binary()), columns["language"])
        stated = pc.if_else(columns["conversation"].is_null(), stated, None)
        columns["license"] = pc.coalesce(stated, columns["license"])
        is_go = pc.equal(columns["language"], "go")
        columns["go_version"] = pc.if_else(is_go, columns["go_version"], None)
        return Result(columns, self.drops, self.notes, self.counts)

    def texts(
        self, languages: Sequence[str | None], undecoded: Sequence[bool], verbatim: dict[int, str]
    ) -> dict[str, pa.Array]:
        """Decode the contents, and give the columns that describe their texts.

        `undecoded` marks the rows whose encoding is not known. `verbatim` has texts that take the
        place of their rows' contents as they are.
        """
        rows, texts = len(self._contents), {row: text.encode() for row, text in verbatim.items()}
        encodings, newlines = dict[int, str](), {row: line_ends(verbatim[row]) for row in verbatim}
        for row in sorted(self._unusual(languages, undecoded) - {*self.drops, *verbatim}):
            content = self._contents[row]
            try:
                decoded = decode(content) if undecoded[row] else Decoded(content.decode(), "utf-8")
                texts[row] = self._cleaned(decoded.text, languages[row])
            except NotTextError as error:
                self.drops[row] = Drop(error.reason, error.detail)
                continue
            encodings[row], newlines[row] = decoded.encoding, line_ends(decoded.text)
            if decoded.guessed:
                self.counts["guessed_encodings"] += 1
                self.notes[row] = "; ".join(
                    filter(None, [f"read as {decoded.encoding}", self.notes.get(row)])
                )
        edited = {row: text for row, text in texts.items() if text != self._contents[row]}
        text, others = self.data, {**edited, **dict.fromkeys(self.drops)}
        if others:
            text = pa.array([*map(others.get, range(rows), self._contents)], pa.binary())
        digests = {row: sha256(own).hexdigest() for row, own in edited.items()}
        return {
            "text": text.view(pa.string()),  # it is known to be UTF-8, which a cast would check
            "text_sha256": _replaced(self.hashes, digests),
            "encoding": _replaced(pa.repeat("utf-8", rows), encodings),
            "newlines": _replaced(pa.repeat("lf", rows), newlines),
        }

    def columns(self, facts: dict[str, Any], texts: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """All of `DOCUMENT`. Those that neither argument has are null."""
        rows = len(self._contents)
        columns = {
            field.name: as_array(field.name, facts[field.name], None)
            if field.name in facts
            else pa.nulls(rows, field.type)
            for field in DOCUMENT
        } | texts
        kept = np.ones(rows, bool)
        kept[list(self.drops)] = False
        for name in _CONTENT if self.drops else ():
            columns[name] = pc.if_else(kept, columns[name], None)
        return columns

    def prompts(self, given: pa.Array) -> pa.Array:
        """With the same line ends as the texts."""
        if self._options.newlines == "lf" and given.null_count < len(given):
            return pc.replace_substring_regex(given, "\r\n?", "\n")
        return given

    def _unusual(self, languages: Sequence[str | None], undecoded: Sequence[bool]) -> set[int]:
        """The rows whose bytes may not be their text already."""
        rows = self._rows_with(ord("\r"))
        rows.update(np.flatnonzero(pc.starts_with(self.data, codecs.BOM_UTF8)).tolist())
        if NOTEBOOK in set(languages):
            rows.update(rows_where(map(eq, languages, repeat(NOTEBOOK))))
        if any(undecoded):
            rows.update(
                filter(undecoded.__getitem__, (*self._rows_with(0), *self._maybe_not_utf8()))
            )
        return rows

    def _maybe_not_utf8(self) -> Iterable[int]:
        with suppress(pa.ArrowInvalid):
            self.data.cast(pa.string())
            return ()
        return rows_where(map(not_, map(bytes.isascii, self._contents)))

    def _rows_with(self, byte: int) -> set[int]:
        contents = self._contents if byte in self._joined else ()
        return set(rows_where(map(contains, contents, repeat(byte))))

    def _cleaned(self, text: str, language: str | None) -> bytes:
        text = text.lstrip("\ufeff")
        if language == NOTEBOOK:
            try:
                text = as_script(text)
            except NotebookError as error:
                raise NotTextError("bad notebook", str(error)) from None
            if drop := self._options.too_large(len(text.encode())):
                raise NotTextError(*drop)
        return (with_lf(text) if self._options.newlines == "lf" else text).encode()


def _replaced(column: pa.Array, values: Mapping[int, Any]) -> pa.Array:
    return replaced(column, list(values), pa.array(values.values(), column.type))

"""The rows of a partition, one for every file or record, kept or not.

They are columns throughout. Only a row that is unusual, such as one with CRLF or in a legacy
encoding, passes through Python on its own.
"""

import codecs
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from itertools import compress, repeat
from operator import contains, eq, not_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Drop, Result
from codemill.documents import DOCUMENT, hex_column, utf8
from codemill.syntax import NOTEBOOK
from codemill.toolkit import Decoded, NotTextError, decode, edges, line_ends, with_lf
from codemill_stages._shared.licenses import header_licenses
from codemill_stages.ingest.distinct import rows_where
from codemill_stages.ingest.notebooks import NotebookError, as_script
from codemill_stages.ingest.options import IngestOptions

#: What a dropped row has no value for, so that nothing of its content reaches the cache.
_CONTENT = ("text_sha256", "encoding", "newlines", "prompt", "task", "conversation")


def short_ids(*parts: pa.Array | str) -> pa.Array:
    """`short_id` of each row."""
    digests = [
        sha256(joined).digest()[:8] for joined in utf8(pc.binary_join_element_wise(*parts, "\0"))
    ]
    return hex_column(b"".join(digests), len(digests))


class Documents:
    def __init__(self, contents: list[bytes], options: IngestOptions) -> None:
        """`contents` has each row's bytes as they were saved, or none if they were not read."""
        self._contents, self._options = contents, options
        self.data = _column(contents)
        self.sizes = np.asarray(pc.binary_length(self.data))
        self.hashes = hex_column(
            b"".join([sha256(data).digest() for data in contents]), len(contents)
        )
        self.drops: dict[int, Drop] = {}
        self.notes: dict[int, str] = {}
        self.counts = Counter[str]()

    def drop(self, verdicts: Sequence[Drop | None]) -> None:
        """A row keeps the first reason that it is given."""
        for row, drop in zip(rows_where(verdicts), filter(None, verdicts), strict=True):
            self.drops.setdefault(row, drop)

    def drop_large(self, languages: Sequence[str | None]) -> None:
        for row in np.flatnonzero(self.sizes > self._options.max_file_size).tolist():
            if drop := self._options.too_large(int(self.sizes[row]), languages[row]):
                self.drops.setdefault(row, drop)

    def result(
        self, facts: dict[str, Any], undecoded: Sequence[bool], verbatim: dict[int, str]
    ) -> Result:
        """Add the columns that follow from the contents to the others, which `facts` has.

        `undecoded` marks the rows whose encoding is not known. `verbatim` has texts that take the
        place of their rows' contents as they are.
        """
        rows, texts = len(self._contents), self._contents.copy()
        encodings, newlines = ["utf-8"] * rows, ["lf"] * rows
        for row in sorted(self._unusual(facts["language"], undecoded) - {*self.drops, *verbatim}):
            try:
                decoded = (
                    decode(texts[row]) if undecoded[row] else Decoded(texts[row].decode(), "utf-8")
                )
                texts[row] = self._cleaned(decoded.text, facts["language"][row])
            except NotTextError as error:
                self.drops[row] = Drop(error.reason, error.detail)
                continue
            encodings[row], newlines[row] = decoded.encoding, line_ends(decoded.text)
            if decoded.guessed:
                self.counts["guessed_encodings"] += 1
                self.notes[row] = "; ".join(
                    filter(None, [f"read as {decoded.encoding}", self.notes.get(row)])
                )
        for row, text in verbatim.items():
            texts[row], newlines[row] = text.encode(), line_ends(text)
        for row in self.drops:
            texts[row] = b""

        given = facts | {"encoding": encodings, "newlines": newlines}
        columns = {
            field.name: pa.array(given[field.name], field.type)
            if field.name in given
            else pa.nulls(rows, field.type)
            for field in DOCUMENT
        }
        columns |= self._text_columns(texts, columns)
        return Result(columns, self.drops, self.notes, self.counts)

    def _unusual(self, languages: Sequence[str | None], undecoded: Sequence[bool]) -> set[int]:
        """The rows whose bytes may not be their text already."""
        contents = self._contents
        rows = {
            *rows_where(map(contains, contents, repeat(ord("\r")))),
            *rows_where(map(bytes.startswith, contents, repeat(codecs.BOM_UTF8))),
            *rows_where(map(eq, languages, repeat(NOTEBOOK))),
        }
        if any(undecoded):
            has_nul = rows_where(map(contains, contents, repeat(0)))
            not_ascii = rows_where(map(not_, map(bytes.isascii, contents)))
            rows.update(filter(undecoded.__getitem__, (*has_nul, *not_ascii)))
        return rows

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

    def _text_columns(
        self, texts: list[bytes], columns: dict[str, pa.Array]
    ) -> dict[str, pa.Array]:
        edited = ~np.fromiter(map(eq, texts, self._contents), bool, len(texts))
        kept = np.ones(len(texts), bool)
        kept[list(self.drops)] = False
        text = _column(texts, kept) if edited.any() or self.drops else self.data
        digests = [sha256(own).hexdigest() for own in compress(texts, edited)]
        found = {
            "text": text.view(pa.string()),  # it is known to be UTF-8, which a cast would check
            "text_sha256": pc.replace_with_mask(
                self.hashes, edited, pa.array(digests, pa.string())
            ),
        }
        stated = header_licenses(text, columns["language"])
        stated = pc.if_else(columns["conversation"].is_null(), stated, None)
        found["license"] = pc.coalesce(stated, columns["license"])
        found["go_version"] = pc.if_else(
            pc.equal(columns["language"], "go"), columns["go_version"], None
        )
        for name in _CONTENT if self.drops else ():
            found[name] = pc.if_else(kept, (columns | found)[name], None)
        return found


def _column(values: Sequence[bytes], present: np.ndarray | None = None) -> pa.Array:
    """In one copy."""
    offsets = edges(np.fromiter(map(len, values), np.int64, len(values)))
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers).cast(pa.binary())

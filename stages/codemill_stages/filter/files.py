"""A partition's documents as columns, and the verdicts on them so far.

A rule picks its suspects with column operations, and only those are looked at one by one.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import Drop
from codemill.documents import folders_of
from codemill.syntax import NOTEBOOK
from codemill.toolkit import for_each_distinct
from codemill_stages.filter import content

Mask = NDArray[np.bool_]

#: In the percent format, in which `ingest` gives a notebook.
_MARKDOWN_CELL = re.compile(r"^(\S+) %% \[\w+\].*\n(?:\1.*\n)*", re.M)


class SourceFile(NamedTuple):
    row: int
    path: str
    language: str | None
    text: str

    def line_lengths(self) -> list[int]:
        """In characters. The Markdown of a notebook counts as empty lines."""
        text = self.text.replace("\r\n", "\n")
        if self.language == NOTEBOOK:
            text = _MARKDOWN_CELL.sub(lambda cell: "\n" * cell[0].count("\n"), text)
        return list(map(len, text.removesuffix("\n").split("\n")))


class Files:
    def __init__(self, table: pa.Table) -> None:
        self.table, self.drops = table, dict[int, Drop]()
        self.paths, self.languages = table["path"].cast("string"), table["language"].cast("string")
        self.folders = folders_of(self.paths)
        self.texts = table["text"].cast(pa.large_binary()).fill_null(b"").combine_chunks()
        self.sizes, self.lines, self.widest, self.letters = content.measure(self.texts)
        #: The rows that rules still apply to.
        self.open: Mask = np.ones(len(table), bool)

    def marked(self, column: str, value: bool) -> Mask:
        return np.asarray(pc.equal(self.table[column].cast(pa.bool_()), value).fill_null(False))

    def drop(
        self, rows: Mask, reason: str, detail: str | Callable[[SourceFile], str | None]
    ) -> None:
        """Drop those of `rows` that are open. A function spares a file by giving no detail."""
        for row in np.flatnonzero(rows & self.open).tolist():
            found = detail if isinstance(detail, str) else detail(self._file(row))
            if found is not None:
                self.drops[row], self.open[row] = Drop(reason, found), False

    def _file(self, row: int) -> SourceFile:
        path, language = self.paths[row].as_py(), self.languages[row].as_py()
        return SourceFile(row, path, language, self.texts[row].as_py().decode())


def where(column: pa.ChunkedArray, holds: Callable[[Any], object]) -> Mask:
    """The rows of whose value `holds` is true. It is called once for equal values."""
    return for_each_distinct(column, holds).astype(np.bool_)


def matching(column: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False))

"""A document as the rules see it, with the measures that several of them need."""

import re

import pyarrow as pa

from codemill.syntax import NOTEBOOK, RAW_DATA, extension, language_type
from codemill_stages.filter import content

_PROSE = (".md", ".markdown", ".rst", ".txt", ".tex", ".adoc")  # a paragraph is often one line
_MARKDOWN_CELL = re.compile(r"^(\S+) %% \[\w+\].*\n(?:\1.*\n)*", re.M)


class File:
    def __init__(
        self,
        row: int,
        may_hold_blob: bool,
        widest_line: int,
        *,
        path: str,
        language: str | None,
        text: str,
        license: str | None,
        vendored: bool | None,
        generated: bool | None,
        prompt: str | None = None,
        conversation: str | None = None,
    ) -> None:
        self.row, self.may_hold_blob, self.widest_line = row, may_hold_blob, widest_line
        self.path, self.language, self.text, self.license = path, language, text, license
        #: What `.gitattributes` says, if anything.
        self.vendored, self.generated = vendored, generated
        self.extension = extension(path)
        self.kind = kind = language_type(language)
        self.is_answer = bool(conversation) or prompt is not None
        self.is_prose = kind == "prose" or (self.extension in _PROSE and kind != "programming")
        self.is_raw = language in RAW_DATA
        body = self.body()
        self.lines = body.count("\n") + 1
        self.mean_line = (len(body) + 1 - self.lines) / self.lines

    def body(self) -> str:
        """Its lines, with one character between them. A notebook's Markdown counts as empty."""
        text = self.text
        if self.language == NOTEBOOK:
            text = _MARKDOWN_CELL.sub(lambda cell: "\n" * cell[0].count("\n"), text)
        return (text.replace("\r\n", "\n") if "\r" in text else text).removesuffix("\n")


def files_in(table: pa.Table) -> list[File]:
    suspects, widest = content.may_hold_blobs(table["text"]), content.widest_lines(table["text"])
    rows = enumerate(table.to_pylist())
    return [File(row, suspects[row], widest[row], **values) for row, values in rows]

"""Builds a partition's rows, one for every file or record, kept or not."""

from typing import Any

from codemill.documents import DOCUMENT, Drop, Result
from codemill.hashing import sha256
from codemill.text import line_ends, with_lf
from codemill_stages.ingest.licenses import header_license
from codemill_stages.ingest.options import IngestOptions


class Rows:
    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self._rows: list[dict[str, Any]] = []
        self._drops: dict[int, Drop] = {}
        self._notes: dict[int, str] = {}

    def drop(self, row: dict[str, Any], drop: Drop) -> None:
        self._drops[len(self._rows)] = drop
        self._rows.append(row)

    def keep(self, row: dict[str, Any], text: str, utf8: bytes | None, note: str = "") -> None:
        """`utf8` is the text's encoding if that is what `source_sha256` was taken of."""
        row["newlines"] = line_ends(text)
        clean = text.lstrip("\ufeff")
        if self._options.newlines == "lf":
            clean = with_lf(clean)
            row["prompt"] = row.get("prompt") and with_lf(row["prompt"])
        if utf8 is not None and clean is text:
            row["text"], row["text_sha256"] = utf8, row["source_sha256"]
        else:
            row["text"] = clean.encode()
            row["text_sha256"] = sha256(row["text"])
        row["license"] = header_license(clean) or row.get("license")
        if row["language"] != "go":
            row["go_version"] = None
        if note:
            self._notes[len(self._rows)] = note
        self._rows.append(row)

    def result(self) -> Result:
        columns = {name: [row.get(name) for row in self._rows] for name in DOCUMENT.names}
        return Result(columns, self._drops, self._notes)

"""Builds a partition's rows, one for every file or record, kept or not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Drop, Result
from codemill.documents import DOCUMENT
from codemill.syntax import NOTEBOOK
from codemill.tokenizer import Conversation
from codemill.toolkit import Decoded, line_ends, sha256, with_lf
from codemill_stages._shared.licenses import header_licenses
from codemill_stages.ingest.notebooks import NotebookError, as_script
from codemill_stages.ingest.options import IngestOptions


class PartitionBuilder:
    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self._rows: list[dict[str, Any]] = []
        self._drops: dict[int, Drop] = {}
        self._notes: dict[int, str] = {}
        self._guessed = 0

    def __len__(self) -> int:
        return len(self._rows)

    def drop(self, row: dict[str, Any], drop: Drop) -> None:
        self._drops[len(self._rows)] = drop
        self._rows.append(row)

    def keep(self, row: dict[str, Any], data: bytes, decoded: Decoded, note: str = "") -> None:
        """`data` is what was decoded, and what `source_sha256` was taken of."""
        text, row["encoding"], guessed = decoded
        row["newlines"] = line_ends(text)
        clean = text.lstrip("\ufeff")
        if row["language"] == NOTEBOOK:
            try:
                clean = as_script(clean)
            except NotebookError as error:
                return self.drop(row, Drop("bad notebook", str(error)))
            if drop := self._options.too_large(len(clean.encode())):
                return self.drop(row, drop)
        if self._options.newlines == "lf":
            clean = with_lf(clean)
            row["prompt"] = row.get("prompt") and with_lf(row["prompt"])
        if decoded.encoding == "utf-8" and clean is text:
            row["text"], row["text_sha256"] = data, row["source_sha256"]
        else:
            row["text"] = clean.encode()
            row["text_sha256"] = sha256(row["text"])
        if row["language"] != "go":
            row["go_version"] = None
        guess = f"read as {decoded.encoding}" if guessed else ""
        self._guessed += guessed
        if guess or note:
            self._notes[len(self._rows)] = "; ".join(filter(None, [guess, note]))
        return self._rows.append(row)

    def keep_conversation(self, row: dict[str, Any], conversation: Conversation) -> None:
        """It has no language, and its turns stay exactly as they are."""
        drop = self._options.excludes(row["path"]) or self._options.too_large(row["size"])
        if drop or not conversation.answers:
            return self.drop(row, drop or Drop("no answer", "it has no assistant's turn to learn"))
        text = conversation.transcript()
        facts = {
            "encoding": "utf-8",
            "newlines": line_ends(text),
            "text_sha256": sha256(text.encode()),
        }
        return self._rows.append(
            row | facts | {"text": text.encode(), "conversation": conversation.stored()}
        )

    def result(self) -> Result:
        columns: dict[str, Any] = {
            name: [it.get(name) for it in self._rows] for name in DOCUMENT.names
        }
        columns["text"] = _texts(columns["text"])
        language, license, conversation = (
            pa.array(columns[name], pa.string()) for name in ("language", "license", "conversation")
        )
        stated = pc.if_else(
            conversation.is_null(), header_licenses(columns["text"], language), None
        )
        columns["license"] = pc.coalesce(stated, license)
        return Result(
            columns, self._drops, self._notes, counts={"guessed_encodings": self._guessed}
        )


def _texts(texts: Sequence[bytes | None]) -> pa.Array:
    """In one copy. They are known to be UTF-8, which Arrow would check again."""
    present = np.packbits(np.array([it is not None for it in texts], bool), bitorder="little")
    offsets = np.cumsum([0, *(len(it or b"") for it in texts)], dtype=np.int64)
    buffers = map(pa.py_buffer, (present, offsets, b"".join(filter(None, texts))))
    return pa.Array.from_buffers(pa.large_string(), len(texts), list(buffers))

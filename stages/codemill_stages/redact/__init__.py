"""The `redact` stage: secrets and e-mail addresses become placeholders."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import MapStage, Result
from codemill.documents import conversations, utf8
from codemill.options import Several
from codemill.tokenizer import Conversation
from codemill_stages.redact.rules import RULES, SecretKind, suspects
from codemill_stages.redact.turns import redacted


class Redact(MapStage):
    """Replace keys, tokens, passwords and e-mail addresses. The code keeps its lines and parses."""

    reads: ClassVar = ("text", "prompt", "language", "conversation")
    writes: ClassVar = ("text", "prompt", "conversation")
    keeps_lines: ClassVar = True
    libraries: ClassVar = ("kingfisher-secret-scanner", "google-re2")

    kinds: Several[SecretKind] = Field(tuple(RULES), description="What to look for.")

    def apply(self, table: pa.Table) -> Result:
        found: defaultdict[int, Counter[str]] = defaultdict(Counter)
        stored, texts = conversations(table), table["text"]
        if has_chats := stored.null_count < len(stored):
            texts = pc.if_else(pc.is_valid(stored), "", texts)  # theirs follows from the turns
        columns = {
            "text": self._column(texts, table["language"].to_pylist(), found),
            "prompt": self._column(table["prompt"], [None] * len(table), found),
            "conversation": stored,
        }
        if has_chats:
            columns |= self._conversations(stored, columns["text"], found)
        notes = {
            row: ", ".join(f"{n} {kind}" for kind, n in it.items()) for row, it in found.items()
        }
        return Result(columns, notes=notes, counts=sum(found.values(), Counter()))

    def _conversations(
        self, stored: pa.ChunkedArray, texts: pa.ChunkedArray, found: dict[int, Counter[str]]
    ) -> dict[str, list[Any]]:
        def scan(parts: Sequence[str], rows: Sequence[int]) -> list[str]:
            own: defaultdict[int, Counter[str]] = defaultdict(Counter)
            done = self._column(pa.chunked_array([parts], pa.string()), [None] * len(parts), own)
            for part, counts in own.items():
                found[rows[part]].update(counts)
            return done.to_pylist()  # type: ignore[no-any-return]

        given = enumerate(stored.to_pylist())
        done = redacted({row: Conversation.from_stored(it) for row, it in given if it}, scan)
        return {
            "text": [
                done[n].transcript() if n in done else it for n, it in enumerate(texts.to_pylist())
            ],
            "conversation": [done[n].stored() if n in done else None for n in range(len(stored))],
        }

    def _column(
        self, column: pa.ChunkedArray, languages: list[str | None], found: dict[int, Counter[str]]
    ) -> pa.ChunkedArray:
        texts, changed = utf8(column), False
        for kind, rows in suspects(texts).items():
            for row in rows if kind in self.kinds else ():
                source = texts[row]
                texts[row], count = RULES[kind].replace(source, languages[row])
                if count:
                    whole_keys = source.count(b"PRIVATE KEY") // 2 or 1
                    found[row][kind] += whole_keys if kind == "private_key" else count
                    changed = True
        return pa.chunked_array([texts], pa.string()) if changed else column

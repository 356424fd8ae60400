"""The `redact` stage: secrets and e-mail addresses become placeholders."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import MapStage, Result
from codemill.documents import CHANGES, CONTENT, utf8
from codemill.options import Several
from codemill.placeholders import SECRET_KINDS, SecretKind
from codemill.syntax import LINGUIST, syntax_digest
from codemill.toolkit import replaced, unchunked
from codemill_stages.redact.placeholders import redacted, replaced_in
from codemill_stages.redact.rules import Finding, findings, suspects
from codemill_stages.redact.source import SourceText
from codemill_stages.redact.tokens import scanner
from codemill_stages.redact.turns import texts_of, with_texts


class Redact(MapStage):
    """Replace keys, tokens, passwords and e-mail addresses. The code keeps its lines and parses."""

    reads: ClassVar = (*CONTENT, "language")
    writes: ClassVar = CONTENT
    may_read: ClassVar = (CHANGES,)
    keeps_lines: ClassVar = True
    libraries: ClassVar = ("kingfisher-secret-scanner", "google-re2", LINGUIST)

    kinds: Several[SecretKind] = Field(SECRET_KINDS, description="What to look for.")

    def depends_on(self) -> Any:
        return syntax_digest()

    def preload(self) -> None:
        if "token" in self.kinds:
            scanner()

    def apply(self, table: pa.Table) -> Result:
        if CHANGES in table.column_names:
            return self._of_commits(table)
        old = table.select(self.writes)
        rows = np.array(sorted({row for column in old.columns for row in suspects(column)}), int)
        suspected = old.append_column("language", table["language"]).take(rows).to_pylist()
        new, notes, counts = [], {}, Counter[str]()
        for row, document in zip(rows.tolist(), suspected, strict=True):
            if found := self._redact(document):
                new.append(document)
                notes[row] = _note(found)
                counts += found
        changed = pa.RecordBatch.from_pylist(new, old.schema)
        columns = {
            name: replaced(unchunked(old[name]), [*notes], changed[name]) for name in self.writes
        }
        return Result(columns, notes=notes, counts=counts)

    def plain_text(self, text: str) -> str:
        """Redact a text that is in no language and belongs to no document."""
        texts, found = redacted([SourceText(text.encode())] if text else [], self.kinds)
        return texts[0] if found else text

    def _of_commits(self, table: pa.Table) -> Result:
        """They count as one document, so a secret is also found in a message that quotes it."""
        parts = [*map(SourceText, utf8(table["text"]), table["language"].to_pylist())]
        found = [set[Finding]() for _ in parts]
        for row in set(suspects(table["text"])):
            found[row].update(findings(parts[row], self.kinds))
        messages = set(pc.indices_nonzero(table[CHANGES].is_valid()).to_pylist())
        texts, counts = zip(*replaced_in(parts, found, messages), strict=True)
        notes = {row: _note(own) for row, own in enumerate(counts) if own}
        columns = {name: table[name] for name in self.writes} | {"text": texts}
        return Result(columns, notes=notes, counts=sum(counts, Counter[str]()))

    def _redact(self, document: dict[str, Any]) -> Counter[str]:
        """Change a document in place, and count what was replaced."""
        if stored := document["conversation"]:
            texts, found = redacted(
                [SourceText(text.encode(errors="replace")) for text in texts_of(stored)], self.kinds
            )
            if found:
                done = with_texts(stored, iter(texts))
                document.update(conversation=done.stored(), text=done.transcript())
            return found
        languages = {"prompt": None, "text": document["language"]}
        parts = {
            name: SourceText(document[name].encode(), languages[name])
            for name in languages
            if document[name]
        }
        texts, found = redacted([*parts.values()], self.kinds)
        document.update(zip(parts, texts, strict=False))
        return found


def _note(found: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in found.items())

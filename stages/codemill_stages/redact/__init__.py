"""The `redact` stage: secrets and e-mail addresses become placeholders."""

from collections import Counter, defaultdict
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import MapStage, Result
from codemill.documents import utf8
from codemill.options import Several
from codemill_stages.redact.rules import RULES, SecretKind


class Redact(MapStage):
    """Replace keys, tokens, passwords and e-mail addresses. The code keeps its lines and parses."""

    reads: ClassVar = ("text", "prompt", "language")
    writes: ClassVar = ("text", "prompt")
    keeps_lines: ClassVar = True
    libraries: ClassVar = ("kingfisher-secret-scanner",)

    kinds: Several[SecretKind] = Field(tuple(RULES), description="What to look for.")

    def apply(self, table: pa.Table) -> Result:
        found: defaultdict[int, Counter[str]] = defaultdict(Counter)
        columns = {
            "text": self._column(table["text"], table["language"].to_pylist(), found),
            "prompt": self._column(table["prompt"], [None] * len(table), found),
        }
        notes = {
            row: ", ".join(f"{n} {kind}" for kind, n in it.items()) for row, it in found.items()
        }
        return Result(columns, notes=notes, counts=sum(found.values(), Counter()))

    def _column(
        self, column: pa.ChunkedArray, languages: list[str | None], found: dict[int, Counter[str]]
    ) -> pa.ChunkedArray | list[bytes]:
        """Only the rows that match a kind's hint meet its finder.

        One pass for all hints is slower, because RE2's states then outgrow its cache.
        """
        binary, changed = column.cast(pa.binary()), dict[int, bytes]()
        for kind, rule in RULES.items():
            for row in _matching(binary, rule.hint) if kind in self.kinds else ():
                source = changed.get(row) or binary[row].as_py()
                text, count = rule.replace(source, languages[row])
                if count:
                    changed[row] = text
                    whole_keys = source.count(b"PRIVATE KEY") // 2 or 1
                    found[row][kind] += whole_keys if kind == "private_key" else count
        if not changed:
            return column
        return [changed.get(row, text) for row, text in enumerate(utf8(column))]


def _matching(texts: pa.ChunkedArray, pattern: str) -> list[int]:
    rows: list[int] = pc.indices_nonzero(pc.match_substring_regex(texts, pattern)).to_pylist()
    return rows

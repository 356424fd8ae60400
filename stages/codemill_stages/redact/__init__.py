"""The `redact` stage: secrets and e-mail addresses become placeholders."""

from collections import Counter, defaultdict
from typing import ClassVar

import numpy as np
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
        """One pass over the column finds the suspects, and only those meet the finders."""
        rules = {kind: rule for kind, rule in RULES.items() if kind in self.kinds}
        binary = column.cast(pa.binary())
        suspects = _matching(binary, "|".join(f"(?:{rule.hint})" for rule in rules.values()))
        if not (rules and len(suspects)):
            return column
        texts, binary = utf8(column), binary.take(suspects)
        for kind, rule in rules.items():
            for row in suspects[_matching(binary, rule.hint)].tolist():
                source = texts[row]
                texts[row], count = rule.replace(source, languages[row])
                if count:
                    whole_keys = source.count(b"PRIVATE KEY") // 2 or 1
                    found[row][kind] += whole_keys if kind == "private_key" else count
        return texts


def _matching(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.indices_nonzero(pc.match_substring_regex(texts, pattern)))

"""The `signals` stage: OpenCoder's measures of a file's quality, as columns."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from codemill import MapStage, Result
from codemill.syntax import syntax_digest
from codemill.toolkit import groups_of
from codemill_stages.signals import text, words

_GROUP = 300_000  # characters at a time, so that the arrays stay in the processor's cache
_COUNTS = ("num_chars", "num_lines", "longest_line", "num_words")


class Signals(MapStage):
    """Measure each document as OpenCoder does, for `select` to choose by. It drops nothing."""

    reads: ClassVar = ("text", "language")
    writes: ClassVar = {
        name: pa.int64() if name in _COUNTS else pa.float64()
        for name in (*text.COLUMNS, *words.COLUMNS)
    }

    def depends_on(self) -> Any:
        return syntax_digest()

    def apply(self, table: pa.Table) -> Result:
        texts = table["text"].to_pylist()
        rows = list(map(text.measure, texts, table["language"].to_pylist()))
        columns: dict[str, Any] = {name: [row.get(name) for row in rows] for name in text.COLUMNS}
        groups = [words.measure(texts[run]) for run in groups_of([*map(len, texts)], _GROUP, 1)]
        columns |= {
            name: np.concatenate([group[name] for group in groups]) for name in words.COLUMNS
        }
        return Result(columns)

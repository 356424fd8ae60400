"""The `signals` stage: OpenCoder's measures of a file's quality, as columns."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from codemill import MapStage, Result
from codemill.syntax import syntax_digest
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
        groups = list(map(words.measure, _groups(texts)))
        columns |= {
            name: np.concatenate([group[name] for group in groups]) for name in words.COLUMNS
        }
        return Result(columns)


def _groups(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start, size = 0, 0
    for end, source in enumerate(texts, start=1):
        if (size := size + len(source)) >= _GROUP or end == len(texts):
            yield texts[start:end]
            start, size = end, 0

"""A document's values in words, for the ledger and the report. Both are published."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill_stages.select.expression import Expression

#: They may not have been through `redact` yet.
_CONTENT = {"text", "prompt", "conversation"}
_LONGEST = 80  # characters; what is longer is no label, and may be a copy of the text


def is_number(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))


def numbers(values: pa.Array) -> NDArray[np.float64]:
    """NaN stands for a null, and for whatever is no number."""
    if not is_number(values):
        return np.full(len(values), np.nan)
    if values.type == pa.float32():
        values = values.cast(pa.string())  # so that 0.7 does not become 0.699999988
    return np.asarray(values.cast(pa.float64(), safe=False).fill_null(np.nan))


def spelled(number: float, limits: Sequence[float] = ()) -> str:
    """Short, but never rounded onto or past one of the sorted limits. 5 and 5.0 read the same."""
    if float(number).is_integer() and abs(number) < 1e16:
        return str(int(number))
    short = float(f"{number:.4g}" if abs(number) < 1000 else f"{number:.1f}")
    low, high = sorted((short, number))
    is_fair = bisect_left(limits, low) == bisect_right(limits, high)
    return repr(short if is_fair else float(number))


def described(clause: Expression, table: pa.Table, rows: NDArray[np.intp]) -> list[str]:
    """Such as `stars = 3, score is null` for each of the rows."""
    parts = [_described(subject, clause, table, rows) for subject in clause.subjects]
    return [", ".join(phrases) for phrases in zip(*parts, strict=True)]


def _described(
    subject: Expression, clause: Expression, table: pa.Table, rows: NDArray[np.intp]
) -> list[str]:
    values, limits = subject.evaluate(table).take(rows), clause.limits(subject)
    if is_number(values):
        found = [
            None if value != value else spelled(value, limits) for value in numbers(values).tolist()
        ]
    else:
        is_content = bool(_CONTENT.intersection(subject.columns))
        found = [
            None if value is None else _label(value, is_content) for value in values.to_pylist()
        ]
    return [
        f"{subject.text} is null" if value is None else f"{subject.text} = {value}"
        for value in found
    ]


def _label(value: Any, is_content: bool) -> str:
    text = str(value)
    if is_content or len(text) > _LONGEST or "\n" in text:
        return f"({len(text):,} characters)"
    return repr(text) if isinstance(value, str) else text.lower() if type(value) is bool else text

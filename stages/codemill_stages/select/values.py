"""A document's values in words, for the ledger and the report. Both are published."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill.dataset import as_numbers, is_number
from codemill.documents import CONTENT
from codemill_stages.select.expression import Expression

_LONGEST = 80  # characters; what is longer is no label, and may be a copy of the text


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
    is_content = any(name in CONTENT for name in subject.columns)  # perhaps not redacted yet
    show = partial(_label, is_content=is_content)
    if is_number(values.type):
        values, show = (
            pa.array(as_numbers(values), from_pandas=True),
            partial(spelled, limits=limits),
        )
    return [
        f"{subject.text} is null" if value is None else f"{subject.text} = {show(value)}"
        for value in values.to_pylist()
    ]


def _label(value: Any, is_content: bool) -> str:
    text = str(value)
    if is_content or len(text) > _LONGEST or "\n" in text:
        return f"({len(text):,} characters)"
    return repr(text) if isinstance(value, str) else text.lower() if type(value) is bool else text

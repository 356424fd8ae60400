"""Asks a question once for each distinct value in a column, and not once for each row."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, count
from typing import TypeVar

T = TypeVar("T")

#: Gives the start of a row's text.
Start = Callable[[], str]


def rows_where(conditions: Iterable[object]) -> Iterator[int]:
    return compress(count(), conditions)


def once_for_each(
    keys: Sequence[Hashable],
    judge: Callable[[int, Start], T],
    start_of: Callable[[int], str] = str,
) -> list[T]:
    """`judge(row, start)` for every row, where rows with equal keys get the same answer.

    If it calls `start`, its answer depends on the text, and it is asked for each row of that key.
    """
    asked: set[Hashable] = set()

    def noting(row: int) -> str:
        asked.add(keys[row])
        return start_of(row)

    examples = dict(zip(keys, count()))
    answers = {key: judge(row, partial(noting, row)) for key, row in examples.items()}
    found = list(map(answers.__getitem__, keys))
    for row in rows_where(map(asked.__contains__, keys)) if asked else ():
        if row != examples[keys[row]]:
            found[row] = judge(row, partial(start_of, row))
    return found

"""Progress on stderr: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_LOG_INTERVAL = 10.0  # seconds between the lines of a long stage


class _Lines:
    """Takes what a bar would draw over itself, and gives each state a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr)

    def flush(self) -> None:
        pass


@contextmanager
def counting(
    label: str, total: int | None, *, in_bytes: bool, shown: bool
) -> Iterator[Callable[[int, bool], None]]:
    """Yield the function to call after each task, with its bytes and whether it was cached.

    It counts bytes or tasks. Cached work is taken off the total, lest it flatter the rate.
    """
    if not shown:
        yield lambda size, cached: None
        return
    from tqdm import tqdm

    options: dict[str, Any] = {"unit": "B", "unit_scale": True} if in_bytes else {"unit": "task"}
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        waits = dict.fromkeys(["delay", "mininterval", "maxinterval"], _LOG_INTERVAL)
        options |= {"file": _Lines(), "ncols": 0, "miniters": 1, **waits}
    with tqdm(desc=label, total=total, leave=False, **options) as bar:

        def advance(size: int, cached: bool) -> None:
            amount = size if in_bytes else 1
            if cached and bar.total:
                bar.total -= amount
            else:
                bar.update(amount)

        yield advance

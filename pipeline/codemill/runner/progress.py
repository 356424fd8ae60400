"""Progress on stderr: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL = 10.0  # seconds between the lines of a long stage


@contextmanager
def counting(label: str, total: int | None, *, shown: bool) -> Iterator[Callable[[], object]]:
    """Yield the function to call after each task."""
    if not shown:
        yield lambda: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit="task", leave=False) as bar:
            yield bar.update
    else:
        done, last = 0, time.monotonic()

        def tick() -> None:
            nonlocal done, last
            done += 1
            if time.monotonic() - last > _LOG_INTERVAL:
                last = time.monotonic()
                print(f"{label}: {done}{f' of {total}' if total else ''} tasks", file=sys.stderr)

        yield tick

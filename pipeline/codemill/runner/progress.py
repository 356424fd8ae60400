"""Progress on stderr: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
from typing import Any, Self

_LOG_INTERVAL = 10.0  # seconds between the lines of a long stage


class _Lines:
    """Takes what a bar would draw over itself, and gives each state a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr)

    def flush(self) -> None:
        pass


class Progress:
    """Counts bytes or tasks. Cached work is left out, since it would flatter the rate."""

    def __init__(self, label: str, total: int, *, in_bytes: bool, shown: bool) -> None:
        self._in_bytes, self._bar = in_bytes, _bar(label, total, in_bytes) if shown else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, total: int) -> None:
        """Change the total, for work that is found as it is done."""
        if self._bar is not None:
            self._bar.total = max(total, self._bar.n)

    def advance(self, size: int) -> None:
        """Count a finished task of so many bytes."""
        if self._bar is not None:
            self._bar.update(size if self._in_bytes else 1)


def _bar(label: str, total: int, in_bytes: bool) -> Any:
    from tqdm import tqdm

    options: dict[str, Any] = {"unit": "B", "unit_scale": True} if in_bytes else {"unit": "task"}
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        waits = dict.fromkeys(["delay", "mininterval", "maxinterval"], _LOG_INTERVAL)
        options |= {"file": _Lines(), "ncols": 0, "miniters": 1, **waits}
    return tqdm(desc=label, total=total, leave=False, **options)

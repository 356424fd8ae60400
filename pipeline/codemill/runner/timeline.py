"""Who did what, and when: `--profile`, in the trace event format that Perfetto opens."""

import json
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from codemill._util.files import replacing

T = TypeVar("T")


class Interval(NamedTuple):
    process: str
    #: By the wall clock, which the nodes of a cluster share.
    start: float
    seconds: float
    cpu_seconds: float


def _this_process() -> str:
    return f"{os.getpid()} on {socket.gethostname()}"


def timed(function: Callable[[], T]) -> tuple[T, Interval]:
    start, cpu = time.time(), time.process_time()
    value = function()
    return value, Interval(_this_process(), start, time.time() - start, time.process_time() - cpu)


class Timeline:
    """A track for the main process with the stages on it, and one for each worker."""

    def __init__(self) -> None:
        self._zero, self._tracks = time.time(), {_this_process(): 0}
        self._events: list[dict[str, Any]] = []

    def add(self, name: str, interval: Interval, **facts: Any) -> None:
        event = {
            "ph": "X",
            "name": name,
            "pid": 1,
            "tid": self._tracks.setdefault(interval.process, len(self._tracks)) + 1,
            "ts": round(1e6 * (interval.start - self._zero)),
            "dur": round(1e6 * interval.seconds),
            "args": {"cpu_seconds": round(interval.cpu_seconds, 4), **facts},
        }
        self._events.append(event)

    def save(self, path: Path) -> None:
        names = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": number + 1}
            | {"args": {"name": f"{'worker' if number else 'main'} {process}"}}
            for process, number in self._tracks.items()
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(json.dumps({"traceEvents": [*names, *self._events]}).encode())

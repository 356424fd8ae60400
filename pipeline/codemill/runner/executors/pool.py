"""Worker processes on this machine."""

import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from codemill._util.process import WORKER_ENVIRONMENT
from codemill.runner.executors.base import WorkerLostError

T = TypeVar("T")

# It waits for its input to end, as that does however this process dies. A worker could not watch
# for that itself while it is inside a call to C.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


class _Worker:
    """Tasks travel on a socket of their own, so nothing that Python or a stage prints gets in."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # stdout is for the result
                pass_fds=[theirs.fileno()],
                env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the parent, which then stops them
            )
            self._channel = ours.makefile("rwb")
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def call(self, task: bytes) -> tuple[Any, Exception | None]:
        try:
            pickle.dump((sys.path, task), self._channel)  # a recipe may have added to the path
            self._channel.flush()
            outcome: tuple[Any, Exception | None] = pickle.load(self._channel)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.kill()
            code = self._process.wait()
            raise WorkerLostError(
                signal.Signals(-code).name if code < 0 else f"exit code {code}"
            ) from None
        return outcome

    def kill(self) -> None:
        """With whatever it has started."""
        self._watchdog.kill()
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        with self._watchdog, self._process, suppress(OSError):  # which waits for both
            self._channel.close()


class ProcessPool:
    """Fresh interpreters that take pickled tasks.

    `multiprocessing` either forks, which native thread pools do not survive, or imports the
    caller's `__main__` again, which a notebook or a script without a guard does not. These
    workers do neither, and behave the same on Linux and macOS.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)  # each waits on one process
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._started: list[_Worker] = []
        self._missing, self._closed = workers, False
        self._lock = threading.Lock()

    def prepare(self, paths: Iterable[Path], libraries: Sequence[str]) -> None:
        pass

    def start(self) -> None:
        """Happens with the first task, unless it is called sooner."""
        with self._lock:
            while self._missing and not self._closed:
                self._started.append(worker := _Worker())
                self._idle.put(worker)
                self._missing -= 1

    def submit(self, function: Callable[[], T]) -> Future[T]:
        return self._threads.submit(self._call, function)

    def _call(self, function: Callable[[], Any]) -> Any:
        task = cloudpickle.dumps(function)
        self.start()
        worker = self._idle.get_nowait()  # there is one for each thread, until the pool closes
        try:
            value, error = worker.call(task)
        except BaseException:
            with self._lock:
                self._missing += 1
            raise
        self._idle.put(worker)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._started:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._started:
            worker.close()

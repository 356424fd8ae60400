"""Where tasks run: in worker processes, or in this one."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import cloudpickle

from codemill._util.process import WORKER_ENVIRONMENT
from codemill.errors import CodemillError

T = TypeVar("T")


class WorkerLostError(CodemillError):
    """A worker died in the middle of a task."""


class Executor(Protocol):
    workers: int

    def prepare(self, paths: Iterable[Path], libraries: Sequence[str]) -> None:
        """Make sure that every worker sees these paths and has the same libraries."""

    def submit(self, function: Callable[[], T]) -> Future[T]: ...

    def close(self) -> None:
        """Stop at once, and leave no process behind."""


class InProcess:
    """Runs each task as it is submitted, which is what a debugger or a profiler needs."""

    workers = 1

    def prepare(self, paths: Iterable[Path], libraries: Sequence[str]) -> None:
        pass

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


class ProcessPool:
    """Fresh interpreters that take pickled tasks on a pipe.

    `multiprocessing` either forks, which native thread pools do not survive, or imports the
    caller's `__main__` again, which a notebook or a script without a guard does not. These
    workers do neither, and behave the same on Linux and macOS.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)  # each waits on one process
        self._idle: queue.LifoQueue[subprocess.Popen[bytes]] = queue.LifoQueue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()

    def prepare(self, paths: Iterable[Path], libraries: Sequence[str]) -> None:
        pass

    def start(self) -> None:
        """Happens with the first task, unless it is called sooner."""
        environment = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with self._starting:
            while len(self._processes) < self.workers:
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-m",
                        "codemill.runner.executors.worker",
                        str(os.getpid()),
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    pipesize=1 << 20,
                    start_new_session=True,  # Ctrl-C is for the parent, which then stops them
                )
                self._processes.append(process)
                self._idle.put(process)

    def submit(self, function: Callable[[], T]) -> Future[T]:
        self.start()
        return self._threads.submit(self._call, function)

    def _call(self, function: Callable[[], Any]) -> Any:
        task = cloudpickle.dumps(function)
        process = self._idle.get()
        assert process.stdin and process.stdout
        try:
            pickle.dump((sys.path, task), process.stdin)  # a recipe may have added to the path
            process.stdin.flush()
            value, error = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            code = process.wait()
            how = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            raise WorkerLostError(
                f"a worker process died ({how}). Finished work is cached: run the same command "
                "again, with fewer --workers if memory ran out."
            ) from None
        finally:
            self._idle.put(process)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            with suppress(BrokenPipeError), process:  # closes the pipes and waits
                pass

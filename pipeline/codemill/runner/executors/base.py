"""What an executor has to provide, and the simplest one."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Protocol, TypeVar

from codemill.errors import CodemillError
from codemill.store.paths import Place

T = TypeVar("T")


class WorkerLostError(CodemillError):
    """A worker died in the middle of a task. The message says how."""


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks can run at once just now."""

    @property
    def is_started(self) -> bool:
        """Whether a task would find workers that this run has paid for already."""

    def prepare(self, paths: Iterable[Place], libraries: Sequence[str]) -> None:
        """Make sure that every worker sees these paths and has the same libraries."""

    def submit(self, function: Callable[[], T]) -> Future[T]: ...

    def close(self) -> None:
        """Stop at once, and leave no process behind."""


class InProcess:
    """Runs each task as it is submitted, which is what a debugger or a profiler needs."""

    workers, is_started = 1, True

    def prepare(self, paths: Iterable[Place], libraries: Sequence[str]) -> None:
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

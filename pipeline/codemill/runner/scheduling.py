"""Keeps the workers busy with a stream of tasks, and gathers their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, NamedTuple, TypeVar

from codemill._util.arrays import warm_up_arrow
from codemill.errors import CodemillError
from codemill.runner.executors.base import WorkerLostError
from codemill.runner.progress import counting
from codemill.runner.state import RunState
from codemill.runner.tasks import call
from codemill.runner.timeline import timed
from codemill.store.cache import Entry
from codemill.store.ledger import StageReport

T = TypeVar("T")


class NotCachedError(CodemillError):
    """A dry run has reached work that is not in the cache."""


class Task(NamedTuple):
    #: What the cache has of it, or else the function for a worker.
    work: Entry | list[Entry] | Callable[[], Any]
    #: The bytes of text that it covers, if that is known.
    size: int = 0
    #: Finds out what it was working on, after its worker has died.
    subject: Callable[[], str] | None = None


def results_of(
    tasks: Iterable[Task], state: RunState, report: StageReport, *, in_bytes: bool = False
) -> list[Any]:
    """A generator is consumed as workers come free. Of a list, progress shows the time left."""
    executor, results = state.executor, list[Any]()
    running: dict[Future[Any], tuple[int, Task]] = {}
    total = None
    if isinstance(tasks, list):
        total = sum(task.size for task in tasks) if in_bytes else len(tasks)
    with counting(report.name, total, in_bytes=in_bytes, shown=state.progress) as advance:

        def drain(limit: int) -> None:
            while len(running) > limit:
                warm_up_arrow()  # while there is nothing to do but wait
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    place, task = running.pop(future)
                    if isinstance(lost := future.exception(), WorkerLostError):
                        raise _died(report.name, task, lost)
                    results[place], span = future.result()
                    if state.timeline:
                        state.timeline.add(report.name, span, bytes=task.size)
                    advance(task.size, False)

        for task in tasks:
            if not callable(task.work):
                report.tasks_cached += 1
                results.append(task.work)
                advance(task.size, True)
                continue
            report.tasks_run += 1
            if executor:
                running[executor.submit(partial(timed, task.work))] = len(results), task
                results.append(None)
                drain(2 * executor.workers)  # enough to keep them busy, and no more in memory
        drain(0)
    if report.tasks_run and not executor:
        raise NotCachedError(f"{report.tasks_run} of {report.tasks_run + len(results)} tasks")
    return results


def call_all(state: RunState, report: StageReport, functions: Iterable[Callable[[], T]]) -> list[T]:
    """Call each function in a worker, uncached, and return the results in order."""
    return results_of([Task(partial(call, report.name, it)) for it in functions], state, report)


def streamed(functions: Iterable[Callable[[], Any]], state: RunState, stage: str) -> Iterator[Any]:
    """Their results in order. Workers run ahead of whoever takes those, but only a little."""
    executor, running = state.executor, deque[Future[Any]]()
    assert executor

    def drain(limit: int) -> Iterator[Any]:
        while len(running) > limit:
            warm_up_arrow()
            if isinstance(lost := running[0].exception(), WorkerLostError):
                raise _died(stage, Task([]), lost)
            value, span = running.popleft().result()
            if state.timeline:
                state.timeline.add(stage, span, survey=True)
            yield value

    for function in functions:
        running.append(executor.submit(partial(timed, function)))
        yield from drain(2 * executor.workers)
    yield from drain(0)


def _died(stage: str, task: Task, how: WorkerLostError) -> CodemillError:
    where = f" on {task.subject()}" if task.subject else ""
    return CodemillError(
        f"in stage {stage!r}, a worker process died ({how}){where}. Finished work is cached: run "
        "the same command again, with fewer --workers if memory ran out, or leave out what it dies "
        "on with `ingest.exclude`."
    )

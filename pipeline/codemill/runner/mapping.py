"""Applies a map stage: the cache gives the layers that it has, and workers make the rest."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from codemill._util.files import temporary_path
from codemill._util.hashing import checksum
from codemill.runner import tasks
from codemill.runner.executors.base import WorkerLostError
from codemill.runner.progress import Progress
from codemill.runner.scheduling import NotCachedError, Scheduler, Task
from codemill.runner.state import RunState
from codemill.stage import MapStage, Stage, columns_given_to
from codemill.store.cache import Entry
from codemill.store.ledger import StageReport
from codemill.store.partition import Partition, columns_digest, text_size

#: The most partitions in one task. A task costs the main process as much as several look-ups.
_PER_TASK = 8
_WORTH_PRELOADING = 1_000_000  # bytes of text


def layers_of(
    job: tasks.Job[MapStage], partitions: Sequence[Partition], state: RunState, report: StageReport
) -> list[list[Entry]]:
    """For each partition its new layer, and then the partitions of what was made from it."""
    keys = _keys(job, partitions)
    layers = [_with_made(entry, state) for entry in state.lookup_all(keys)]
    sizes = {place: text_size(partitions[place]) for place, own in enumerate(layers) if not own}
    report.tasks_run += len(sizes)
    report.tasks_cached += len(layers) - len(sizes)
    if not sizes:
        return layers
    if not state.executor:
        raise NotCachedError(f"{len(sizes)} of {len(layers)} tasks")

    preload(job, [*sizes.values()], state)

    def done(places: Sequence[int], results: Sequence[list[Entry]]) -> None:
        for place, result in zip(places, results, strict=True):
            layers[place] = result

    # The tasks get smaller, so that no worker starts a long one when the others are finishing.
    waiting = sorted(sizes, key=sizes.__getitem__)
    with Progress(
        report.name, sum(sizes.values()), in_bytes=True, shown=state.progress
    ) as progress:
        scheduler = Scheduler(state.executor, report.name, state.timeline, progress)
        while waiting:
            count = min(len(waiting) // (4 * state.executor.workers), _PER_TASK) or 1
            places = [waiting.pop() for _ in range(count)]
            own = [partitions[place] for place in places]
            work = partial(tasks.apply_all, job, [(partitions[at], keys[at]) for at in places])
            size = sum(sizes[place] for place in places)
            scheduler.submit(
                Task(work, partial(done, places), size, partial(_fatal, job, own, state), count)
            )
        scheduler.wait()
    return layers


def preload(job: tasks.Job[Any], sizes: Sequence[int], state: RunState) -> None:
    """Have the workers share what the stage loads, if it has much to do in parts of these sizes."""
    is_large = len(sizes) > 1 and sum(sizes) > _WORTH_PRELOADING
    if state.executor and is_large and type(job.stage).preload is not Stage.preload:
        state.executor.preload(partial(tasks.preload, job))


def _keys(job: tasks.Job[MapStage], partitions: Sequence[Partition]) -> list[str]:
    code, columns, maker = job.fingerprint.key, columns_given_to(job.stage), job.maker
    keys = [code + columns_digest(partition, columns) for partition in partitions]
    if maker:
        inherited = (columns_digest(Partition(own.layers), maker.inherited) for own in partitions)
        keys = [key + maker.name + more for key, more in zip(keys, inherited, strict=True)]
    return [checksum(key.encode()) for key in keys]


def _with_made(layer: Entry | None, state: RunState) -> list[Entry]:
    """Nothing, unless all of it is still in the cache."""
    made = state.lookup_whole(layer.meta.get("made", ())) if layer else None
    return [layer, *made] if layer and made is not None else []


def _fatal(job: tasks.Job[MapStage], partitions: Sequence[Partition], state: RunState) -> str:
    """A dead worker cannot say where it was, so another one goes over the partitions slowly."""
    assert state.executor
    trail = temporary_path(state.workspace.scratch)
    again = state.executor.submit(partial(tasks.one_by_one, job, partitions, trail))
    if isinstance(again.exception(), WorkerLostError) and trail.exists():
        return trail.read_text("utf-8")
    names = (tasks.names_in(partition) for partition in partitions)
    return "the documents " + ", or ".join(f"from {own[0]} to {own[-1]}" for own in names)

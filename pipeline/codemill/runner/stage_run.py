"""The run of one stage: its tasks, and taking from the cache whatever has been done before."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from codemill._util.hashing import digest, sha256
from codemill.documents import Result
from codemill.errors import CodemillError, UsageError
from codemill.runner import tasks
from codemill.runner.ends import Load
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.progress import counting
from codemill.stage import GlobalStage, MapStage, Stage
from codemill.store.cache import Artifact, Entry
from codemill.store.ledger import StageReport
from codemill.store.partition import Layer, Partition, columns_digest, pack, weight

if TYPE_CHECKING:
    from codemill.runner.runner import Runner


T = TypeVar("T")


class NotCachedError(CodemillError):
    """A dry run has reached work that is not in the cache."""


def added_layers(
    before: Sequence[Partition], after: Sequence[Partition]
) -> list[tuple[Layer, ...]]:
    pairs = [(old.layers, new.layers) for old, new in zip(before, after or (), strict=False)]
    if (
        after is None
        or len(before) != len(after)
        or any(new[: len(old)] != old for old, new in pairs)
    ):
        raise TypeError("run() must return the partitions that it was given, in the same order")
    return [new[len(old) :] for old, new in pairs]


def _python_value(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"record() takes JSON values, not {type(value).__name__}")
    return value.tolist()


@dataclass
class StageRun:
    """The `Context` of one stage, with what `ends` adds to it."""

    runner: "Runner"
    stage: Stage
    fingerprint: Fingerprint
    report: StageReport

    def run(self, partitions: Sequence[Partition]) -> Sequence[Partition]:
        stage = self.stage
        if isinstance(stage, MapStage):
            return self._map(stage, self.fingerprint, partitions)
        assert isinstance(stage, GlobalStage)
        declared = {*stage.reads, *stage.may_read}  # the cache would not see a change to any other
        partitions = [Partition(it.layers, frozenset(it.columns - declared)) for it in partitions]
        if not stage.cached:
            return stage.run(partitions, self)
        key = digest(
            self.fingerprint.key,
            [columns_digest(partition, stage.reads + stage.may_read) for partition in partitions],
            {
                name: made.digest
                for name, made in self.runner.artifacts.items()
                if name in stage.uses
            },
        )
        return self._replay(key, partitions) or self._run_and_note(key, stage, partitions)

    # The context

    @property
    def workers(self) -> int:
        return self.runner.executor.workers if self.runner.executor else 1

    @property
    def scratch(self) -> Path:
        return self.runner.workspace.scratch if self.runner.executor else Path(gettempdir())

    @property
    def downloads(self) -> Path:
        self.runner.workspace.cache.create()
        return self.runner.workspace.cache.downloads

    @property
    def staging(self) -> Path:
        return self.runner.workspace.staging

    @property
    def own_folders(self) -> Sequence[Path]:
        return self.runner.workspace.output, self.runner.workspace.cache.root

    def map(self, stage: MapStage, partitions: Sequence[Partition]) -> list[Partition]:
        return self._map(stage, Fingerprint.of(stage), partitions)

    def amend(self, partition: Partition, result: Result) -> Partition:
        return self._with(partition, self._store(*pack(result, len(partition))))

    def load(self, loads: Iterable[Load]) -> list[Partition]:
        name = self.report.name
        keyed = (
            (digest(self.fingerprint.key, key), partial(tasks.load, name, function))
            for key, function in loads
        )
        return [Partition((Layer(name, entry),)) for entry in self._cached(keyed, None)]

    def recall(self, key: str, function: Callable[[], T]) -> T:
        if entry := self.runner.lookup(key := digest(self.fingerprint.key, key)):
            return cast(T, entry.meta["value"])
        value = function()
        if self.runner.executor:
            self.runner.workspace.cache.put(key, {"value": value}, {})
        return value

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        calls = [partial(tasks.call, self.report.name, function) for function in functions]
        return self._execute(calls, len(calls))

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        self._check_declared(name, "publishes")
        self.runner.artifacts[name] = Artifact(self._store({}, files))
        return self.runner.artifacts[name]

    def artifact(self, name: str) -> Artifact:
        self._check_declared(name, "uses", "publishes")
        if name not in self.runner.artifacts:
            raise UsageError(f"{self.report.name} uses {name!r}. Add the stage that publishes it.")
        return self.runner.artifacts[name]

    def record(self, **facts: Any) -> None:
        self.report.facts |= json.loads(json.dumps(facts, default=_python_value))

    def record_provenance(self, **facts: Any) -> None:
        self.runner.provenance |= facts

    def _check_declared(self, name: str, *lists: str) -> None:
        if not any(name in getattr(self.stage, it) for it in lists):
            raise TypeError(f"it does not declare the artifact {name!r}. Add that to `{lists[0]}`")

    # Tasks

    def _with(self, partition: Partition, *entries: Entry) -> Partition:
        layers = tuple(Layer(self.report.name, entry) for entry in entries)
        hidden = partition.hidden.difference(*(entry.blobs for entry in entries))
        return Partition(partition.layers + layers, hidden)

    def _store(self, meta: Mapping[str, Any], blobs: Mapping[str, Any]) -> Entry:
        """Cache what the main process has made, under its own content."""
        key = digest(meta, {name: sha256(memoryview(blob)) for name, blob in blobs.items()})
        if entry := self.runner.lookup(key):
            return entry
        if self.runner.executor is None:
            raise NotCachedError
        return self.runner.workspace.cache.put(key, meta, blobs)

    def _map(
        self, stage: MapStage, fingerprint: Fingerprint, partitions: Sequence[Partition]
    ) -> list[Partition]:
        # Largest first, so that no worker starts a long task when the others are finishing.
        order = sorted(range(len(partitions)), key=lambda place: -weight(partitions[place]))
        keyed = (
            (
                digest(fingerprint.key, columns_digest(partition, stage.reads + stage.may_read)),
                partial(tasks.apply, self.report.name, stage, fingerprint, partition),
            )
            for partition in map(partitions.__getitem__, order)
        )
        entries = dict(zip(order, self._cached(keyed, len(order)), strict=True))
        return [self._with(partition, entries[place]) for place, partition in enumerate(partitions)]

    def _cached(
        self, keyed: Iterable[tuple[str, Callable[..., Entry]]], total: int | None
    ) -> list[Entry]:
        cache = self.runner.workspace.cache
        work = (self.runner.lookup(key) or partial(task, cache, key) for key, task in keyed)
        return self._execute(work, total)

    def _execute(self, work: Iterable[Entry | Callable[[], Any]], total: int | None) -> list[Any]:
        """The result of each item: itself if it is an entry, or what it returns in a worker."""
        executor, report = self.runner.executor, self.report
        results: list[Any] = []
        running: dict[Future[Any], int] = {}
        with counting(report.name, total, shown=self.runner.progress) as tick:

            def drain(limit: int) -> None:
                while len(running) > limit:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        results[running.pop(future)] = future.result()
                        tick()

            for item in work:
                if isinstance(item, Entry):
                    report.tasks_cached += 1
                    results.append(item)
                    tick()
                    continue
                report.tasks_run += 1
                if executor:
                    running[executor.submit(item)] = len(results)
                    results.append(None)
                    drain(2 * executor.workers)  # enough to keep them busy, and no more in memory
            drain(0)
        if report.tasks_run and not executor:
            raise NotCachedError(f"{report.tasks_run} of {report.tasks_run + len(results)} tasks")
        return results

    # A global stage as a whole

    def _run_and_note(
        self, key: str, stage: GlobalStage, before: Sequence[Partition]
    ) -> Sequence[Partition]:
        runner, report = self.runner, self.report
        if runner.executor is None:
            raise NotCachedError
        used = set(runner.used)
        after = stage.run(before, self)
        self.fingerprint.check(stage)
        report.tasks_run = max(report.tasks_run, 1)
        memo = {
            "layers": [[layer.entry.key for layer in new] for new in added_layers(before, after)],
            "artifacts": {name: self.artifact(name).entry.key for name in stage.publishes},
            "facts": report.facts,
            "tasks": report.tasks_run + report.tasks_cached,
            "used": sorted(runner.used - used),
        }
        report.facts = runner.workspace.cache.put(key, memo, {}).meta["facts"]
        return after

    def _replay(self, key: str, before: Sequence[Partition]) -> list[Partition] | None:
        """What the stage did last time, if all of that is still in the cache."""
        if not (entry := self.runner.lookup(key)):
            return None
        memo = entry.meta
        needed = [*memo["artifacts"].values(), *(key for keys in memo["layers"] for key in keys)]
        found = {key: entry for key in needed if (entry := self.runner.lookup(key))}
        if len(found) < len(set(needed)):
            return None
        self.runner.used.update(memo["used"])
        self.runner.artifacts |= {name: Artifact(found[k]) for name, k in memo["artifacts"].items()}
        self.report.facts, self.report.tasks_cached = memo["facts"], memo["tasks"]
        return [
            self._with(partition, *map(found.__getitem__, keys))
            for partition, keys in zip(before, memo["layers"], strict=True)
        ]

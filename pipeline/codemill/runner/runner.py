"""Runs one stage after another, taking from the cache whatever has been done before."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from codemill.documents import Result
from codemill.errors import CodemillError, UsageError
from codemill.hashing import digest, sha256
from codemill.runner import tasks
from codemill.runner.ends import Load
from codemill.runner.executors import Executor
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.progress import counting
from codemill.runner.workspace import Workspace
from codemill.stage import GlobalStage, MapStage, Stage
from codemill.store.cache import Artifact, Entry
from codemill.store.partition import Layer, Partition, columns_digest, pack, weight

T = TypeVar("T")


class NotCachedError(CodemillError):
    """A dry run has reached work that is not in the cache."""


@dataclass
class StageReport:
    name: str
    kept: int = 0
    dropped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    #: The sums of the stage's counts, and whatever else it recorded.
    facts: dict[str, Any] = field(default_factory=dict)
    tasks_run: int = 0
    tasks_cached: int = 0
    seconds: float = 0.0


@dataclass
class Runner:
    """The state of a run between two stages."""

    workspace: Workspace
    #: None in a dry run.
    executor: Executor | None
    progress: bool = False
    partitions: list[Partition] = field(default_factory=list)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    #: The keys of the cache entries that this run has read or written.
    used: set[str] = field(default_factory=set)

    def run(self, stage: Stage, fingerprint: Fingerprint) -> StageReport:
        """Run a stage on the partitions that still hold documents."""
        started = time.perf_counter()
        context = _StageRun(self, StageReport(stage.name), fingerprint)
        places = [place for place, partition in enumerate(self.partitions) if len(partition)]
        before = [self.partitions[place] for place in places]
        with tasks.blaming(stage.name):
            after = context.run(stage, before)
            if self.partitions:
                added = _added_layers(before, after)
                for place, partition in zip(places, after, strict=True):
                    self.partitions[place] = partition
            else:
                added = [partition.layers for partition in after]
                self.partitions = list(after)
        if self.executor:
            self.workspace.clear_scratch()
        report = context.report
        metas = [layer.entry.meta for layers in added for layer in layers]
        report.kept = sum(map(len, after))
        report.reasons = _total(meta["reasons"] for meta in metas)
        report.dropped = sum(report.reasons.values())
        report.facts = _total(meta["counts"] for meta in metas) | report.facts
        report.seconds = time.perf_counter() - started
        return report

    def lookup(self, key: str) -> Entry | None:
        self.used.add(key)
        return self.workspace.cache.get(key)


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """The sums that are not zero, largest first."""
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(sorted((+total).items(), key=lambda item: (-item[1], item[0])))


def _added_layers(
    before: Sequence[Partition], after: Sequence[Partition]
) -> list[tuple[Layer, ...]]:
    pairs = [(old.layers, new.layers) for old, new in zip(before, after, strict=False)]
    if len(before) != len(after) or any(new[: len(old)] != old for old, new in pairs):
        raise TypeError("run() must return the partitions that it was given, in the same order")
    return [new[len(old) :] for old, new in pairs]


@dataclass
class _StageRun:
    """The `Context` of one stage, with what `ends` adds to it."""

    runner: Runner
    report: StageReport
    fingerprint: Fingerprint

    def run(self, stage: Stage, partitions: Sequence[Partition]) -> Sequence[Partition]:
        if isinstance(stage, MapStage):
            return self._map(stage, self.fingerprint, partitions)
        assert isinstance(stage, GlobalStage)
        if not stage.cached:
            return stage.run(partitions, self)
        key = digest(
            self.fingerprint,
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
        return self.runner.workspace.scratch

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
            (digest(self.fingerprint, key), partial(tasks.load, name, function))
            for key, function in loads
        )
        return [Partition((Layer(name, entry),)) for entry in self._cached(keyed, None)]

    def recall(self, key: str, function: Callable[[], T]) -> T:
        if entry := self.runner.lookup(key := digest(self.fingerprint, key)):
            return cast(T, entry.meta["value"])
        value = function()
        if self.runner.executor:
            self.runner.workspace.cache.put(key, {"value": value}, {})
        return value

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        calls = [partial(tasks.call, self.report.name, function) for function in functions]
        return self._execute(calls, len(calls))

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        self.runner.artifacts[name] = Artifact(self._store({}, files))
        return self.runner.artifacts[name]

    def artifact(self, name: str) -> Artifact:
        if name not in self.runner.artifacts:
            raise UsageError(f"{self.report.name} uses {name!r}. Add the stage that publishes it.")
        return self.runner.artifacts[name]

    def record(self, **facts: Any) -> None:
        self.report.facts |= facts

    def record_provenance(self, **facts: Any) -> None:
        self.runner.provenance |= facts

    # Tasks

    def _with(self, partition: Partition, *entries: Entry) -> Partition:
        return Partition(partition.layers + tuple(Layer(self.report.name, e) for e in entries))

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
                digest(fingerprint, columns_digest(partition, stage.reads + stage.may_read)),
                partial(tasks.apply, self.report.name, stage, partition),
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
        report.tasks_run = max(report.tasks_run, 1)
        memo = {
            "layers": [[layer.entry.key for layer in new] for new in _added_layers(before, after)],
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

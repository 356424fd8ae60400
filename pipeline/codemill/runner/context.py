"""The services that a stage gets: tasks that are run in workers, unless the cache has them."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from codemill._util.files import temporary_path
from codemill._util.hashing import digest, sha256
from codemill.documents import Result
from codemill.errors import UsageError
from codemill.runner import tasks
from codemill.runner.executors.base import WorkerLostError
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.scheduling import NotCachedError, Task, call_all, results_of, streamed
from codemill.runner.state import RunState
from codemill.stage import Bundle, Component, Load, MapStage, Stage, columns_given_to
from codemill.store.bucket import Place
from codemill.store.cache import Artifact, Entry, Kept
from codemill.store.exchange import Outbox, Shelf
from codemill.store.ledger import StageReport
from codemill.store.partition import Layer, Partition, columns_digest, pack, weight

T = TypeVar("T")

#: Seconds for which this process reads sources itself while all of them are cached. It is about
#: what workers take to start, so a small rerun with nothing changed never starts any.
_READING_ALONE = 2.0
#: The same for surveys, in seconds and in bytes.
_SURVEYING_ALONE, _SURVEYED_ALONE = 1.0, 200_000_000


def _python_value(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"record() takes JSON values, not {type(value).__name__}")
    return value.tolist()


@dataclass
class StageContext:
    """The `Context` of one stage in one run, and the `InputContext` of the first."""

    state: RunState
    stage: Stage
    fingerprint: Fingerprint
    report: StageReport
    _survey_seconds: float = 0.0

    @property
    def workers(self) -> int:
        return self.state.executor.workers if self.state.executor else 1

    @property
    def scratch(self) -> Path:
        return self.state.workspace.scratch

    @property
    def shelf(self) -> Shelf:
        return self.state.workspace.shelf

    @property
    def outbox(self) -> Outbox:
        return self.state.workspace.outbox

    @property
    def downloads(self) -> Path:
        return self.state.workspace.cache.downloads

    @property
    def own_folders(self) -> Sequence[Place]:
        return self.state.workspace.own_folders

    def map(self, stage: MapStage, partitions: Sequence[Partition]) -> list[Partition]:
        fingerprint = self.fingerprint if stage is self.stage else Fingerprint.of(stage)
        cache, columns = self.state.workspace.cache, columns_given_to(stage)
        job = tasks.Job(self.report.name, stage, fingerprint, cache)

        keys = [digest(fingerprint.key, columns_digest(it, columns)) for it in partitions]
        cached = self.state.lookup_all(keys)

        def task(place: int) -> Task:
            partition = partitions[place]
            work = cached[place] or partial(tasks.apply, job, partition, keys[place])
            return Task(work, round(weight(partition)), partial(self._fatal, job, partition))

        # Largest first, so that no worker starts a long task when the others are finishing.
        order = sorted(range(len(partitions)), key=lambda place: -weight(partitions[place]))
        results = results_of([*map(task, order)], self.state, self.report, in_bytes=True)
        entries = dict(zip(order, results, strict=True))
        return [self.stacked(it, entries[place]) for place, it in enumerate(partitions)]

    def amend(self, partition: Partition, result: Result) -> Partition:
        packed = pack(result, len(partition), self.stage.column_types)
        return self.stacked(partition, self._store(*packed))

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        return call_all(self.state, self.report, functions)

    def keep(self, key: str, functions: Iterable[Callable[[], Mapping[str, Any]]]) -> list[Kept]:
        cache, lookup = self.state.workspace.cache, self.state.lookup
        key = digest(self.fingerprint.code, self.fingerprint.libraries, key)
        part = partial(digest, key)
        memo = lookup(key)
        if not (memo and all(lookup(part(n)) for n in range(memo.meta["parts"]))):
            work = partial(partial, tasks.keep, self.report.name, cache)
            calls = (Task(lookup(part(n)) or work(part(n), it)) for n, it in enumerate(functions))
            memo = cache.put(key, {"parts": len(results_of(calls, self.state, self.report))}, {})
        return [Kept(cache, part(n)) for n in range(memo.meta["parts"])]

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        self._check_declared(name, "publishes")
        self.state.artifacts[name] = Artifact(self._store({}, files))
        return self.state.artifacts[name]

    def artifact(self, name: str) -> Artifact:
        self._check_declared(name, "uses", "publishes")
        if name not in self.state.artifacts:
            raise UsageError(f"{self.report.name} uses {name!r}. Add the stage that publishes it.")
        return self.state.artifacts[name]

    def record(self, **facts: Any) -> None:
        self.report.facts |= json.loads(json.dumps(facts, default=_python_value))

    def survey(self, functions: Iterable[Callable[[], T]], size: int = 0) -> Iterator[T]:
        calls = (partial(tasks.call, self.report.name, function) for function in functions)
        for call in calls:
            is_much = size > _SURVEYED_ALONE or self._survey_seconds > _SURVEYING_ALONE
            if (executor := self.state.executor) and (is_much or executor.is_started):
                yield from streamed(chain([call], calls), self.state, self.report.name)
                return
            started, value = time.monotonic(), call()
            self._survey_seconds += time.monotonic() - started
            yield value

    def load(self, loads: Iterable[Load | Bundle]) -> list[Partition]:
        bundles: dict[str, slice] = {}
        results = results_of(self._loading(loads, bundles), self.state, self.report, in_bytes=True)
        results = [[(it, True) if isinstance(it, Entry) else it for it in own] for own in results]
        for key, own in bundles.items() if self.state.executor else ():
            keys = [entry.key for entry, _ in chain.from_iterable(results[own])]
            self.state.workspace.cache.put(key, {"entries": keys}, {})
        made = list(chain.from_iterable(results))
        self.report.tasks_cached = sum(was_there for _, was_there in made)
        self.report.tasks_run = len(made) - self.report.tasks_cached
        self.state.used.update(entry.key for entry, _ in made)
        return [Partition((Layer(self.report.name, entry),)) for entry, _ in made]

    def recall(self, key: str, function: Callable[[], T]) -> T:
        if entry := self.state.lookup(key := digest(self.fingerprint.key, key)):
            return cast(T, entry.meta["value"])
        value = function()
        if self.state.executor:
            self.state.workspace.cache.put(key, {"value": value}, {})
        return value

    def stacked(self, partition: Partition, *entries: Entry) -> Partition:
        """With a layer of this stage for each entry."""
        layers = tuple(Layer(self.report.name, entry) for entry in entries)
        hidden = partition.hidden.difference(*(entry.blobs for entry in entries))
        return Partition(partition.layers + layers, hidden)

    def _check_declared(self, name: str, *lists: str) -> None:
        if not any(name in getattr(self.stage, it) for it in lists):
            raise TypeError(f"it does not declare the artifact {name!r}. Add that to `{lists[0]}`")

    def _store(self, meta: Mapping[str, Any], blobs: Mapping[str, Any]) -> Entry:
        """Cache what the main process has made, under its own content."""
        key = digest(meta, {name: sha256(memoryview(blob)) for name, blob in blobs.items()})
        if entry := self.state.lookup(key):
            return entry
        if self.state.executor is None:
            raise NotCachedError
        return self.state.workspace.cache.put(key, meta, blobs)

    def _loading(self, loads: Iterable[Load | Bundle], bundles: dict[str, slice]) -> Iterator[Task]:
        """`bundles` gets the key of each that the cache lacks, and which of the tasks are its."""
        known: dict[int, tuple[Component, Fingerprint]] = {0: (self.stage, self.fingerprint)}
        alone_until = inf
        if executor := self.state.executor:
            alone_until = 0 if executor.is_started else time.monotonic() + _READING_ALONE

        def loading(load: Load) -> tasks.Loading:
            for reader in (it for it in load.readers if id(it) not in known):
                known[id(reader)] = reader, Fingerprint.of(reader)
            makers = [known[it] for it in (0, *map(id, load.readers))]
            return tasks.Loading(self.report.name, load, makers, self.state.workspace.cache)

        def task(load: Load) -> Task:
            nonlocal alone_until
            entries = self._cached(work := loading(load), alone_until)
            if entries is None and self.state.executor:
                alone_until = 0
            return Task(work if entries is None else entries, load.size, partial(str, load.subject))

        count = 0
        for given in loads:
            start, key = count, None
            if isinstance(given, Bundle):
                key = loading(Load(tuple, given.readers)).key(given.key)
                if (entries := self._bundled(key)) is not None:
                    yield Task(entries)
                    count += 1
                    continue
                alone_until = 0 if self.state.executor else inf
            for load in given.loads if isinstance(given, Bundle) else [given]:
                yield task(load)
                count += 1
            if key:
                bundles[key] = slice(start, count)

    def _bundled(self, key: str) -> list[Entry] | None:
        if not (memo := self.state.lookup(key)):
            return None
        entries = list(filter(None, self.state.lookup_all(memo.meta["entries"])))
        return entries if len(entries) == len(memo.meta["entries"]) else None

    def _cached(self, loading: tasks.Loading, until: float) -> list[Entry] | None:
        """Its partitions, if this process finds them all in the cache by that time."""
        if time.monotonic() > until:
            return None
        entries = []
        for draft in loading.load.read():
            found = (self.state.lookup(loading.key(it)) for it in draft.keys)
            if not (entry := next(filter(None, found), None)) or time.monotonic() > until:
                return None
            entries.append(entry)
        return entries

    def _fatal(self, job: tasks.Job, partition: Partition) -> str:
        """A dead worker cannot say where it was, so another one goes over the partition slowly."""
        assert self.state.executor
        names, trail = tasks.names_in(partition), temporary_path(self.scratch)
        again = self.state.executor.submit(partial(tasks.one_by_one, job, partition, trail))
        if isinstance(again.exception(), WorkerLostError) and trail.exists():
            return trail.read_text("utf-8")
        return f"the documents from {names[0]} to {names[-1]}"

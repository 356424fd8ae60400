"""The services that a stage gets: tasks that are run in workers, unless the cache has them."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from math import inf
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from codemill._util.hashing import digest
from codemill.documents import Result
from codemill.errors import UsageError
from codemill.runner import mapping, repositories, shuffle, tasks
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.making import NOT_INHERITED, Maker
from codemill.runner.progress import Progress
from codemill.runner.scheduling import NotCachedError, Scheduler, Task, call_all, streamed
from codemill.runner.state import RunState
from codemill.runner.tasks import Job
from codemill.stage import (
    Bundle,
    Component,
    Load,
    MapStage,
    RepositoryStage,
    Stage,
    writes_of,
)
from codemill.store.bucket import Place
from codemill.store.cache import Artifact, Cache, Entry
from codemill.store.exchange import Outbox, Shelf
from codemill.store.layer import Layer, Packed, pack
from codemill.store.ledger import StageReport
from codemill.store.partition import Batch, Partition, batches
from codemill.store.shuffle import Bucket, Sender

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
    #: The partitions of the documents that it has made.
    made: list[Partition] = field(default_factory=list)
    _names: Iterator[int] = field(default_factory=count)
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

    def map(
        self, stage: MapStage | RepositoryStage, partitions: Sequence[Partition]
    ) -> list[Partition]:
        fingerprint = self.fingerprint if stage is self.stage else Fingerprint.of(stage)
        maker = self.maker(stage, partitions) if self.stage.makes_documents else None
        job: Job[Any] = Job(self.report.name, stage, fingerprint, self._cache, maker)
        if isinstance(stage, RepositoryStage):
            senders, made = repositories.apply_to_all(job, partitions, self, self._new_name())
            self.add_made(made)
            return self._join(partitions, senders, repositories.as_result, stage.column_types)
        layers = mapping.layers_of(job, partitions, self.state, self.report)
        self.add_made(entry for _, *made in layers for entry in made)
        return [self.stacked(old, own[0]) for old, own in zip(partitions, layers, strict=True)]

    def amend(self, partition: Partition, result: Result) -> Partition:
        layer = pack(result, len(partition), self.stage.column_types)
        return self.stacked(partition, self._stored(layer.content_key, layer))

    def batches(self, partitions: Sequence[Partition]) -> list[Batch]:
        return batches(partitions, self.workers)

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        results = call_all(self.state, self.report.name, functions)
        self.report.tasks_run += len(results)
        return results

    def shuffle(self, senders: Iterable[Sender], buckets: int) -> list[Bucket]:
        return shuffle.shuffled(senders, buckets, self.shelf, self._new_name(), self.call)

    def free(self, buckets: Sequence[Bucket]) -> None:
        shuffle.free(buckets)

    def join(
        self,
        partitions: Sequence[Partition],
        senders: Iterable[Sender],
        decide: Callable[[Partition, pa.Table], Result],
    ) -> list[Partition]:
        return self._join(partitions, senders, decide, self.stage.column_types)

    def keep(
        self, key: str, functions: Iterable[Callable[[], Mapping[str, Any]]]
    ) -> list[Artifact]:
        part = partial(
            digest, key := digest(self.fingerprint.code, self.fingerprint.libraries, key)
        )
        memo = self.state.lookup(key)
        if not (memo and all(self.state.lookup_all([*map(part, range(memo.meta["parts"]))]))):
            keeping = (
                partial(tasks.keep, self._cache, part(number), function)
                for number, function in enumerate(functions)
            )
            parts = sum(1 for _ in streamed(self.state, self.report.name, keeping))
            memo = self._cache.put(key, {"parts": parts}, {})
            self.report.tasks_run += parts
        self.state.used.update(keys := [*map(part, range(memo.meta["parts"]))])
        return [Artifact(self._cache, key) for key in keys]

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        self._check_declared(name, "publishes")
        packed = Packed({}, dict(files), [])
        self.state.artifacts[name] = Artifact(
            self._cache, self._stored(packed.content_key, packed).key
        )
        return self.state.artifacts[name]

    def artifact(self, name: str) -> Artifact:
        self._check_declared(name, "uses", "publishes")
        if name not in self.state.artifacts:
            raise UsageError(f"{self.report.name} uses {name!r}. Add the stage that publishes it.")
        return self.state.artifacts[name]

    def record(self, **facts: Any) -> None:
        self.report.facts |= json.loads(json.dumps(facts, default=_python_value))

    def survey(self, functions: Iterable[Callable[[], T]], size: int = 0) -> Iterator[T]:
        functions = iter(functions)
        for function in functions:
            is_much = size > _SURVEYED_ALONE or self._survey_seconds > _SURVEYING_ALONE
            if (executor := self.state.executor) and (is_much or executor.is_started):
                yield from streamed(self.state, self.report.name, chain([function], functions))
                return
            started, value = time.monotonic(), tasks.call(self.report.name, function)
            self._survey_seconds += time.monotonic() - started
            yield value

    def load(self, loads: Iterable[Load | Bundle]) -> list[Partition]:
        bundles: dict[str, slice] = {}
        results: list[Any] = []
        with Progress(self.report.name, 0, in_bytes=True, shown=self.state.progress) as progress:
            scheduler = Scheduler(self.state, self.report.name, progress)
            for place, (work, size, subject) in enumerate(self._loading(loads, bundles)):
                results.append(work if callable(work) else [(entry, True) for entry in work])
                if callable(work):
                    progress.expect(size)
                    scheduler.submit(Task(work, partial(results.__setitem__, place), size, subject))
            scheduler.wait()
        for key, own in bundles.items() if self.state.executor else ():
            keys = [entry.key for entry, _ in chain.from_iterable(results[own])]
            self.state.workspace.cache.put(key, {"entries": keys}, {})
        made = list(chain.from_iterable(results))
        self.report.tasks_cached = sum(was_there for _, was_there in made)
        self.report.tasks_run = len(made) - self.report.tasks_cached
        self.state.used.update(entry.key for entry, _ in made)
        return [Partition((Layer.of(self.report.name, entry),)) for entry, _ in made]

    def recall(self, key: str, function: Callable[[], T]) -> T:
        if entry := self.state.lookup(key := digest(self.fingerprint.key, key)):
            return cast(T, entry.meta["value"])
        value = function()
        if self.state.executor:
            self.state.workspace.cache.put(key, {"value": value}, {})
        return value

    def stacked(self, partition: Partition, *entries: Entry) -> Partition:
        """With a layer of this stage for each entry."""
        layers = tuple(Layer.of(self.report.name, entry) for entry in entries)
        hidden = partition.hidden and partition.hidden.difference(*(new.columns for new in layers))
        return Partition(partition.layers + layers, hidden)

    def add_made(self, entries: Iterable[Entry]) -> None:
        self.made += (self.stacked(Partition(()), entry) for entry in entries)
        self.state.used.update(partition.layers[0].entry.key for partition in self.made)

    def maker(self, stage: Stage, partitions: Sequence[Partition]) -> Maker:
        """Made documents inherit all columns but those that were worked out from the text."""
        columns = set[str]().union(*(Partition(own.layers).columns for own in partitions))
        inherited = sorted(columns - NOT_INHERITED - self.state.from_text)
        name = f"{self.report.name} {self.state.makers}"
        return Maker(name, inherited, writes_of(stage), stage.column_types)

    @property
    def _cache(self) -> Cache:
        return self.state.workspace.cache

    def _new_name(self) -> str:
        return f"shuffle-{next(self._names)}"

    def _check_declared(self, name: str, *lists: str) -> None:
        if not any(name in getattr(self.stage, declared) for declared in lists):
            raise TypeError(f"it does not declare the artifact {name!r}. Add that to `{lists[0]}`")

    def _stored(self, key: str, packed: Packed) -> Entry:
        """Cache what the main process has made."""
        if entry := self.state.lookup(key):
            return entry
        if self.state.executor is None:
            raise NotCachedError
        return packed.store(self._cache, key)

    def _join(
        self,
        partitions: Sequence[Partition],
        senders: Iterable[Sender],
        decide: Callable[[Partition, pa.Table], Result],
        types: Mapping[str, pa.DataType],
    ) -> list[Partition]:
        own = self.batches(partitions)
        firsts = np.array([batch.first for batch in own])
        buckets = self.shuffle(
            (partial(tasks.addressed, sender, firsts) for sender in senders), len(own)
        )
        amend = partial(tasks.amend_batch, decide=decide, types=types, cache=self._cache)
        pairs = list(zip(own, buckets, strict=True))
        layers = iter(self.call(partial(amend, *pair) for pair in pairs if len(pair[1])))
        self.free(buckets)
        amended = []
        for batch, bucket in pairs:
            new = next(layers) if len(bucket) else {}
            self.state.used.update(entry.key for entry in new.values())
            for place, partition in enumerate(batch.partitions):
                amended.append(self.stacked(partition, new[place]) if place in new else partition)
        return amended

    def _loading(self, loads: Iterable[Load | Bundle], bundles: dict[str, slice]) -> Iterator[Any]:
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

        def task(load: Load) -> Any:
            nonlocal alone_until
            entries = self._cached(work := loading(load), alone_until)
            if entries is None and self.state.executor:
                alone_until = 0
            return work if entries is None else entries, load.size, partial(str, load.subject)

        number = 0
        for given in loads:
            start, key = number, None
            if isinstance(given, Bundle):
                key = loading(Load(tuple, given.readers)).key(given.key)
                if (entries := self._bundled(key)) is not None:
                    yield entries, 0, None
                    number += 1
                    continue
                alone_until = 0 if self.state.executor else inf
            for load in given.loads if isinstance(given, Bundle) else [given]:
                yield task(load)
                number += 1
            if key:
                bundles[key] = slice(start, number)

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

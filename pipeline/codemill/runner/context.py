"""The services that a stage gets: tasks that are run in workers, unless the cache has them."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from codemill._util.hashing import digest
from codemill.documents import Result
from codemill.errors import UsageError
from codemill.runner import mapping, repositories, tasks
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.making import NOT_INHERITED, Maker
from codemill.runner.scheduling import NotCachedError, call_all, streamed
from codemill.runner.state import RunState
from codemill.runner.tasks import Job
from codemill.stage import (
    MapStage,
    RepositoryStage,
    Stage,
    writes_of,
)
from codemill.store import routing
from codemill.store.cache import Artifact, Cache, Entry
from codemill.store.exchange import Outbox, Shelf
from codemill.store.layer import Layer, Packed, pack
from codemill.store.ledger import StageReport
from codemill.store.partition import Batch, Partition, batched, columns_of, text_size
from codemill.store.paths import Place
from codemill.store.replies import Replies
from codemill.store.shuffle import Bucket, Sender

T = TypeVar("T")


def _python_value(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"record() takes JSON values, not {type(value).__name__}")
    return value.tolist()


@dataclass
class StageContext:
    """The `Context` of one stage in one run."""

    state: RunState
    stage: Stage
    fingerprint: Fingerprint
    report: StageReport
    #: The partitions of the documents that it has made.
    made: list[Partition] = field(default_factory=list)
    _names: Iterator[int] = field(default_factory=count)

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
    def own_folders(self) -> Sequence[Place]:
        return self.state.workspace.own_folders

    @property
    def replies(self) -> Replies:
        return Replies(self.cache, self.state.workspace.destination)

    @property
    def scale(self) -> float | None:
        return self.state.scale if self.state.sample_bytes else None

    def map(
        self, stage: MapStage | RepositoryStage, partitions: Sequence[Partition]
    ) -> list[Partition]:
        fingerprint = self.fingerprint if stage is self.stage else Fingerprint.of(stage)
        maker = self.maker(stage, partitions) if self.stage.makes_documents else None
        job: Job[Any] = Job(self.report.name, stage, fingerprint, self.cache, maker)
        if isinstance(stage, RepositoryStage):
            mapping.preload(job, [*map(text_size, partitions)], self.state)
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
        return batched(partitions, self.workers)

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        results = call_all(self.state, self.report.name, functions)
        self.report.tasks_run += len(results)
        return results

    def shuffle(self, senders: Iterable[Sender], buckets: int) -> list[Bucket]:
        return routing.shuffled(senders, buckets, self.shelf, self._new_name(), self.call)

    def free(self, buckets: Sequence[Bucket]) -> None:
        routing.free(buckets)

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
        parts = self.state.recall(key)
        if parts is None or self.state.lookup_whole([*map(part, range(parts))]) is None:
            keeping = (
                partial(tasks.keep, self.cache, part(number), function)
                for number, function in enumerate(functions)
            )
            parts = sum(1 for _ in streamed(self.state, self.report.name, keeping))
            self.state.remember(key, parts)
            self.report.tasks_run += parts
        self.state.used.update(keys := [*map(part, range(parts))])
        return [Artifact(self.cache, key) for key in keys]

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        self._check_declared(name, "publishes")
        self.state.artifacts[name] = self._as_artifact(files)
        return self.state.artifacts[name]

    def artifact(self, name: str) -> Artifact:
        self._check_declared(name, "uses", "publishes")
        if name not in self.state.artifacts:
            raise UsageError(f"{self.report.name} uses {name!r}. Add the stage that publishes it.")
        return self.state.artifacts[name]

    def attach(self, files: Mapping[str, bytes]) -> None:
        self.state.attached.append(self._as_artifact(files))

    def needs(self, lists: Iterable[str]) -> None:
        self.state.used.update(lists)

    def record(self, **facts: Any) -> None:
        self.report.facts |= json.loads(json.dumps(facts, default=_python_value))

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
        columns = columns_of(Partition(own.layers) for own in partitions)
        inherited = sorted(columns - NOT_INHERITED - self.state.from_text)
        name = f"{self.report.name} {self.state.makers}"
        return Maker(name, inherited, writes_of(stage), stage.column_types)

    @property
    def cache(self) -> Cache:
        return self.state.workspace.cache

    def _new_name(self) -> str:
        return f"shuffle-{next(self._names)}"

    def _check_declared(self, name: str, *lists: str) -> None:
        if not any(name in getattr(self.stage, declared) for declared in lists):
            raise TypeError(f"it does not declare the artifact {name!r}. Add that to `{lists[0]}`")

    def _as_artifact(self, files: Mapping[str, bytes]) -> Artifact:
        packed = Packed({}, dict(files), [])
        return Artifact(self.cache, self._stored(packed.content_key, packed).key)

    def _stored(self, key: str, packed: Packed) -> Entry:
        """Cache what the main process has made."""
        if entry := self.state.lookup(key):
            return entry
        if self.state.executor is None:
            raise NotCachedError
        return packed.store(self.cache, key)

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
        amend = partial(tasks.amend_batch, decide=decide, types=types, cache=self.cache)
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

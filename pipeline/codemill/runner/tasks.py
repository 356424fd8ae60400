"""What a worker does, and how a stage's exception becomes a message that names the document."""

import os
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from codemill._util.hashing import digest
from codemill.documents import Result, text_hashes
from codemill.errors import CodemillError, is_disk_full
from codemill.runner.fingerprint import Fingerprint
from codemill.stage import Component, Draft, Load, MapStage, Stage, columns_given_to, writes_of
from codemill.store.cache import Cache, DamagedEntryError, Entry
from codemill.store.partition import Partition, pack

T = TypeVar("T")
S = TypeVar("S", bound=Stage)

_FRAMEWORK = str(Path(__file__).parents[1])


def _is_the_users(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    libraries = (
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
        _FRAMEWORK,
    )
    return path.is_absolute() and not any(map(path.is_relative_to, libraries))


@contextmanager
def blaming(stage: str, culprit: Callable[[], str] = str) -> Iterator[None]:
    """Turn whatever a stage raises into an error that pickles and says where it came from."""
    try:
        yield
    except (CodemillError, DamagedEntryError):
        raise
    except Exception as error:
        if is_disk_full(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(filter(_is_the_users, reversed(frames)), frames[-1])
        where = f" ({frame.filename}:{frame.lineno})"
        raise CodemillError(
            f"stage {stage!r} failed{culprit()}: {type(error).__name__}: {error}{where}. Finished "
            "work is cached: fix the cause and run again. For a traceback or a debugger, call "
            "codemill.run(..., workers=0)."
        ) from error


def call(stage: str, function: Callable[[], T]) -> T:
    release()
    with blaming(stage):
        return function()


def keep(stage: str, cache: Cache, key: str, function: Callable[[], Mapping[str, Any]]) -> None:
    cache.put(key, {}, call(stage, function))


@dataclass(frozen=True)
class Loading:
    """The task that reads sources, and makes of them the partitions that the cache lacks."""

    label: str
    load: Load
    #: The stage and its readers.
    makers: Sequence[tuple[Component, Fingerprint]]
    cache: Cache

    def _distinct(self) -> Iterable[tuple[Component, Fingerprint]]:
        return {id(it[1]): it for it in self.makers}.values()

    def key(self, of_draft: str) -> str:
        keys = {id(it): it.key for _, it in self._distinct()}
        return digest(of_draft, [keys[id(it)] for _, it in self.makers])

    def __call__(self) -> list[tuple[Entry, bool]]:
        """Each partition's entry, and whether it was there already."""
        with blaming(self.label):
            return list(map(self._entry, self.load.read()))

    def _entry(self, draft: Draft) -> tuple[Entry, bool]:
        for key in draft.keys:
            if entry := self.cache.get(self.key(key)):
                return entry, True
        key, result = draft.make()
        for maker, fingerprint in self._distinct():
            fingerprint.check(maker)
        return self.cache.put(self.key(key), *pack(result, len(result.columns["id"]), {})), False


@dataclass(frozen=True)
class Job:
    """What the tasks of one map stage have in common."""

    label: str
    stage: MapStage
    fingerprint: Fingerprint
    cache: Cache
    id: str = field(default_factory=lambda: os.urandom(8).hex())


#: This process's copy of the latest job's stage, after its `setup`.
_ready: dict[str, MapStage] = {}


def set_up(stage: S) -> S:
    """A copy that is ready to run."""
    ready = stage.model_copy()
    ready.setup()
    return ready


def _ready_for(job: Job) -> MapStage:
    if (stage := _ready.get(job.id)) is None:
        release()
        _ready[job.id] = stage = set_up(job.stage)
    return stage


def release() -> None:
    """Free what the latest stage has set up."""
    _ready.clear()


def apply(job: Job, partition: Partition, key: str) -> Entry:
    with blaming(job.label):
        stage = _ready_for(job)
    table = partition.read(columns_given_to(stage))
    with blaming(job.label, lambda: _culprit(stage, table, partition)):
        result = stage.apply(table)
    with blaming(job.label):
        job.fingerprint.check(stage)
        if set(result.columns) != set(writes := writes_of(stage)):
            raise TypeError(f"it wrote {tuple(result.columns)} but declares writes = {writes}")
        return job.cache.put(key, *pack(_changes(result, table), len(table), stage.column_types))


def _changes(result: Result, given: pa.Table) -> Result:
    """A text that the stage has handed back as it was need not be stored again. Its hash is."""
    text = result.columns.get("text")
    is_arrow = isinstance(text, pa.ChunkedArray) and "text" in given.column_names
    if not (is_arrow and given["text"].equals(text)):
        return result
    others = {name: it for name, it in result.columns.items() if name != "text"}
    return replace(result, columns={"text_sha256": text_hashes(given["text"])} | others)


def one_by_one(job: Job, partition: Partition, trail: Path) -> None:
    """Apply the stage to each document on its own, and leave word of which one it is at."""
    stage = _ready_for(job)
    table = partition.read(columns_given_to(stage))
    for row, name in enumerate(names_in(partition)):
        trail.write_text(name, "utf-8")
        with suppress(Exception):
            stage.apply(table.slice(row, 1))


def names_in(partition: Partition) -> list[str]:
    rows = Partition(partition.layers).read(["repo", "path"]).to_pylist()
    return ["{repo}/{path}".format(**row) for row in rows]


def _culprit(stage: MapStage, table: pa.Table, partition: Partition) -> str:
    """Find the first document that a stage fails on by bisection, which purity allows."""

    def fails(start: int, stop: int) -> bool:
        try:
            stage.apply(table.slice(start, stop - start))
        except Exception:
            return True
        return False

    start, stop = 0, len(table)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if fails(start, middle) else (middle, stop)
    if not fails(start, stop):
        return ""
    return f" on {names_in(partition)[start]}"

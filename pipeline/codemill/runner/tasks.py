"""What a worker does, and how a stage's exception becomes a message that names the document."""

import os
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import pyarrow as pa

from codemill._util.arrays import Ints
from codemill.documents import CHANGES, Result, full_names
from codemill.errors import CodemillError, is_disk_full
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.making import Maker, partitions_of
from codemill.stage import MapStage, Stage, columns_given_to, writes_of
from codemill.store.cache import Cache, DamagedEntryError, Entry
from codemill.store.layer import pack
from codemill.store.partition import NUMBER, Batch, Partition, starts
from codemill.store.shuffle import KEY, Bucket, Sender, tables_of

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
    if any(label != stage for label, _ in _ready):
        release()
    with blaming(stage):
        return function()


def keep(cache: Cache, key: str, function: Callable[[], Mapping[str, Any]]) -> None:
    if not cache.get(key):
        cache.put(key, {}, function())


@dataclass(frozen=True)
class Job(Generic[S]):
    """What the tasks of one stage have in common."""

    label: str
    stage: S
    fingerprint: Fingerprint
    cache: Cache
    maker: Maker | None
    id: str = field(default_factory=lambda: os.urandom(8).hex())


#: This process's copy of the latest job's stage after its `setup`, by the job's label and id.
_ready: dict[tuple[str, str], Any] = {}


def set_up(stage: S) -> S:
    """A copy that is ready to run."""
    ready = stage.model_copy()
    ready.setup()
    return ready


def ready_for(job: Job[S]) -> S:
    if (key := (job.label, job.id)) not in _ready:
        release()
        with blaming(job.label):
            _ready[key] = set_up(job.stage)
    return cast(S, _ready[key])


def preload(job: Job[Any]) -> None:
    ready_for(job).preload()


def release() -> None:
    """Free what the latest stage has set up."""
    _ready.clear()


def checked(job: Job[Any], result: Result) -> Result:
    if set(result.columns) != set(writes := writes_of(job.stage)):
        raise TypeError(f"it wrote {tuple(result.columns)} but declares writes = {writes}")
    if result.made and not job.maker:
        raise TypeError("it made documents. Declare makes_documents = True")
    return result


def apply_all(job: Job[MapStage], work: Iterable[tuple[Partition, str]]) -> list[list[Entry]]:
    """For each partition: its new layer, stored under the key, and then the partitions it made."""
    return [_apply(job, partition, key) for partition, key in work]


def _apply(job: Job[MapStage], partition: Partition, key: str) -> list[Entry]:
    stage = ready_for(job)
    table = partition.read(columns_given_to(stage))
    with blaming(job.label, lambda: _culprit(stage, table, partition)):
        result = stage.apply(table)
    with blaming(job.label):
        job.fingerprint.check(stage)
        layer, made = pack(checked(job, result), len(table), stage.column_types, table), []
        has_commits = CHANGES in table.column_names  # which lie with their revisions in every run
        if not has_commits and any(len(document.parents) > 1 for document in result.made):
            raise TypeError("only a RepositoryStage can give a document several parents")
        if job.maker and result.made:
            parents = Partition(partition.layers).read(job.maker.inherited)
            new = partitions_of(job.maker.table(result.made, parents))
            made = [first_layer.store_once(job.cache) for first_layer in new]
            layer.meta["made"] = [entry.key for entry in made]
        return [layer.store(job.cache, key), *made]


def addressed(sender: Sender, firsts: Ints) -> Iterator[pa.Table]:
    """Its rows, each with the place of its document's batch as the key."""
    for table in filter(len, tables_of(sender)):
        places = firsts.searchsorted(table[NUMBER].to_numpy(), side="right") - 1
        yield table.drop_columns({KEY}.intersection(table.column_names)).append_column(
            KEY, [places]
        )


def amend_batch(
    batch: Batch,
    bucket: Bucket,
    decide: Callable[[Partition, pa.Table], Result],
    types: Mapping[str, pa.DataType],
    cache: Cache,
) -> dict[int, Entry]:
    """A new layer for each partition that has rows in the bucket, by its place in the batch."""
    table = bucket.read().drop_columns(KEY).sort_by(NUMBER)
    numbers, firsts = table[NUMBER].to_numpy(), batch.first + starts(batch.partitions)
    layers = {}
    for place, (start, end) in enumerate(pairwise(numbers.searchsorted(firsts).tolist())):
        if start < end:
            partition, rows = batch.partitions[place], numbers[start:end] - firsts[place]
            own = table[start:end].drop_columns(NUMBER).add_column(0, "row", [rows])
            layers[place] = pack(decide(partition, own), len(partition), types).store_once(cache)
    return layers


def one_by_one(job: Job[MapStage], partitions: Iterable[Partition], trail: Path) -> None:
    """Apply the stage to each document on its own, and leave word of which one it is at."""
    stage = ready_for(job)
    for partition in partitions:
        table = partition.read(columns_given_to(stage))
        for row, name in enumerate(names_in(partition)):
            trail.write_text(name, "utf-8")
            with suppress(Exception):
                stage.apply(table.slice(row, 1))


def names_in(partition: Partition) -> list[str]:
    return list(full_names(Partition(partition.layers).read(["repo", "path"])).to_pylist())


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

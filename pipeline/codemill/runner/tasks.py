"""What a worker does, and how a stage's exception becomes a message that names the document."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

import codemill
from codemill.documents import Result
from codemill.errors import CodemillError, is_disk_full
from codemill.runner.fingerprint import Fingerprint
from codemill.stage import MapStage
from codemill.store.cache import Cache, DamagedEntryError, Entry
from codemill.store.partition import Partition, pack

T = TypeVar("T")


def _is_the_users(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), *codemill.__path__)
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
    with blaming(stage):
        return function()


def load(stage: str, function: Callable[[], Result], cache: Cache, key: str) -> Entry:
    with blaming(stage):
        result = function()
        return cache.put(key, *pack(result, len(result.columns["id"])))


def apply(
    label: str,
    stage: MapStage,
    fingerprint: Fingerprint,
    partition: Partition,
    cache: Cache,
    key: str,
) -> Entry:
    table = partition.read(stage.reads + stage.may_read)
    with blaming(label, lambda: _culprit(stage, table, partition)):
        result = stage.apply(table)
    with blaming(label):
        fingerprint.check(stage)
        if set(result.columns) != set(stage.writes):
            raise TypeError(
                f"it wrote {tuple(result.columns)} but declares writes = {stage.writes}"
            )
        return cache.put(key, *pack(result, len(table)))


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
    document = Partition(partition.layers).read(["repo", "path"]).slice(start, 1).to_pylist()[0]
    return " on {repo}/{path}".format(**document)

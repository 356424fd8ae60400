"""Estimates a run's tokens, disk and time, by running its recipe on a sample in this process."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from codemill._util.text import in_bytes
from codemill.errors import CodemillError
from codemill.recipe.model import Recipe
from codemill.recipe.plan import Plan, make_plan
from codemill.runner.executors.base import InProcess
from codemill.runner.stage_run import run_stage
from codemill.runner.state import RunState
from codemill.stage import GlobalStage, Stage, reads_of, writes_of
from codemill.store.outputs.workspace import Workspace
from codemill.store.partition import Partition, columns_of
from codemill.version_files import TOKENIZER

_SAMPLE_BYTES, _PARTITION_BYTES = 16_000_000, 1_000_000
#: The ledger and the index, for each document.
_TABLE_BYTES = 150
#: No recipe that was measured needs more disk than so many times the stored size of its input.
_MOST_DISK = 20
#: A run is refused only if its estimate would have to be this far off for it to fit.
_MARGIN = 1.5


@dataclass(frozen=True)
class Estimate:
    """Of a run with an empty cache. It counts few duplicates, since a sample holds few."""

    documents: int
    #: Before `mix`.
    tokens: int
    cache_bytes: int
    #: The most at one time, in the cache's folder.
    temporary_bytes: int
    version_bytes: int
    #: Of all workers together, on cores like this one.
    cpu_seconds: float
    #: The share of the input that was read.
    sampled: float
    #: What `generate` would send, and the most that it would get back. If there are any, the other
    #: figures leave out the replies, and the stages that need them.
    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0


def estimate_from_sample(
    recipe: Recipe, overrides: Mapping[str, Any] | None, downloads: Path
) -> Estimate:
    """`downloads` is where the run itself keeps copies of remote sources."""
    plan = make_plan(recipe, {**(overrides or {}), "ingest.partition_size": _PARTITION_BYTES})
    with suppress(CodemillError):  # what is loaded once should not count for every byte
        _on_sample(plan, _PARTITION_BYTES // 10, downloads)
    return _on_sample(plan, _SAMPLE_BYTES, downloads)


def _on_sample(plan: Plan, budget: int, downloads: Path) -> Estimate:
    with _trial(downloads) as workspace:
        state, seconds = RunState(workspace, InProcess(), sample_bytes=budget), 0.0
        cost = Counter[str]()
        for step in plan.steps:
            if step.recipe_name == "mix" or (state.input and not any(state.partitions)):
                continue  # its budgets are for all of the data
            if cost and not _has_its_columns(step.stage, state):
                continue
            started = time.process_time()
            cost.update(run_stage(state, step.stage, step.fingerprint).facts.get("_cost"))
            # One that only publishes, as `train` does, takes a sample of its own.
            is_fixed = (
                isinstance(step.stage, GlobalStage)
                and step.stage.publishes
                and not writes_of(step.stage)
            )
            seconds += (time.process_time() - started) * (1 if is_fixed else state.scale)
        layers = [layer for partition in state.partitions for layer in partition.layers]
        files = state.output.files if state.output else {}
        written = sum(own["bytes"] for name, own in files.items() if f"{TOKENIZER}/" not in name)
        sizes = {
            "documents": sum(map(len, state.partitions)),
            "tokens": state.output.summary.get("tokens", 0) if state.output else 0,
            "cache_bytes": sum(
                max((blob.end for blob in own.entry.blobs.values()), default=0) for own in layers
            ),
            "temporary_bytes": sum(map(_shuffled_bytes, state.partitions)),
            "version_bytes": written
            + _TABLE_BYTES * sum(own.layers[0].rows for own in state.partitions),
        }
    scaled = {name: round(size * state.scale) for name, size in sizes.items()}
    sampled = round(1 / state.scale, 4)
    return Estimate(**scaled, **cost, cpu_seconds=round(seconds, 1), sampled=sampled)


def _has_its_columns(stage: Stage, state: RunState) -> bool:
    return columns_of(state.partitions) >= {*reads_of(stage)}


def _shuffled_bytes(partition: Partition) -> int:
    """The largest thing that waits between tasks is one copy of the ids, if there are any."""
    return sum(
        layer.entry.blobs["ids"].size for layer in partition.layers if "ids" in layer.columns
    )


@contextmanager
def _trial(downloads: Path) -> Iterator[Workspace]:
    """Folders that are gone afterwards. What the stages log, the run itself will."""
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "out"), Path(folder, "cache"))
        if downloads.is_dir():
            workspace.local.mkdir()
            workspace.downloads.symlink_to(downloads)
        logging.disable(logging.WARNING)
        try:
            with workspace.claimed():
                workspace.reset()
                yield workspace
        finally:
            logging.disable(logging.NOTSET)


class DiskCheck:
    """Refuses a run that clearly cannot fit. Only input that is large for its disk is sampled."""

    def __init__(
        self, recipe: Recipe, overrides: Mapping[str, Any] | None, workspace: Workspace
    ) -> None:
        self._recipe, self._overrides, self._workspace = recipe, overrides, workspace
        cache, output = workspace.local, workspace.output
        self._free = {folder: shutil.disk_usage(folder).free for folder in (cache, output)}
        self._is_done = False

    def __call__(self, unread_bytes: int) -> None:
        if self._is_done or unread_bytes * _MOST_DISK < min(self._free.values()):
            return
        self._is_done, workspace = True, self._workspace
        try:
            found = estimate_from_sample(self._recipe, self._overrides, workspace.downloads)
        except CodemillError:  # the run itself says what is wrong, if it is more than the sample
            return
        needs = Counter[int]()  # by device
        if workspace.cache.root.on_disk:
            cached = sum(stat.size for stat in workspace.cache.entries.walk().values())
            needs[workspace.local.stat().st_dev] += (
                max(found.cache_bytes - cached, 0) + found.temporary_bytes
            )
        if workspace.destination.on_disk:
            needs[workspace.output.stat().st_dev] += found.version_bytes
        for folder, free in self._free.items():
            if (needed := needs[folder.stat().st_dev]) > free * _MARGIN:
                raise CodemillError(
                    f"by a sample, this run needs about {in_bytes(needed)} on the disk of "
                    f"{folder}, which has {in_bytes(free)} free. Free some (`codemill gc` may "
                    "help), move the cache with --cache-dir, or write fewer `shard.formats`."
                )

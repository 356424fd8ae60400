"""Carries out a plan: for real, or only as far as the cache reaches."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import pyarrow.compute as pc

from codemill import summary, versions
from codemill.dataset.reader import Dataset
from codemill.dataset.verify import damaged_files
from codemill.errors import CodemillError, UsageError, suggest
from codemill.hashing import digest
from codemill.plan import Plan, make_plan
from codemill.publish import libraries, publish, stable
from codemill.recipe import Recipe
from codemill.runner import history
from codemill.runner.executors import Executor, InProcess, ProcessPool, usable_cores
from codemill.runner.runner import NotCachedError, Runner, StageReport
from codemill.runner.tasks import DISK_FULL
from codemill.runner.workspace import Workspace
from codemill.store.cache import DamagedEntryError

log = logging.getLogger(__name__)

_ATTEMPTS = 4  # the first failure scrubs the whole cache, so more mean a bad disk


class RunOptions(TypedDict, total=False):
    """How a run is carried out. None of it changes the result."""

    #: Processes; by default one for each usable core. 0 runs everything in this process.
    workers: int | None
    #: By default `.cache` in the output folder.
    cache_dir: str | Path | None
    executor: Literal["local", "ray"]
    #: Of an existing cluster; by default `RAY_ADDRESS`, or else a cluster on this machine.
    ray_address: str | None
    #: A name for the version, such as `v1`.
    name: str | None
    #: False keeps stderr quiet.
    progress: bool


def execute(
    recipe: Recipe,
    output: str | Path | None,
    overrides: Mapping[str, Any] | None,
    options: RunOptions,
    *,
    rebuild: bool = False,
) -> tuple[Plan, Dataset]:
    """`rebuild` writes the version even if it exists, and leaves `latest` alone."""
    if unknown := set(options) - set(RunOptions.__annotations__):
        raise TypeError(
            f"no argument {(it := unknown.pop())!r}. {suggest(it, RunOptions.__annotations__)}"
        )
    workspace = Workspace.at(recipe.output_folder(output), options.get("cache_dir"))
    name, progress = options.get("name"), options.get("progress", True)
    if name:
        versions.check_name(name)
    versions.check_latest(workspace.output)
    with ExitStack() as stack:
        executor = stack.enter_context(closing(_executor(workspace, options)))
        plan = make_plan(recipe, overrides)
        stack.enter_context(_explaining(workspace))
        stack.enter_context(workspace.claimed())
        stack.callback(executor.close)  # before the folders that they write to are given up
        shared = chain([workspace.temporary, workspace.cache.entries], plan.local_inputs())
        executor.prepare(shared, [*libraries(plan)])
        version, reports = _run_with_repairs(plan, workspace, executor, progress, rebuild)
        dataset = Dataset(workspace.output / version, reports)
        if problem := next(damaged_files(dataset, hashed=False), None):
            raise CodemillError(f"{problem}. Delete {dataset.path} and run again to have it whole.")
        if not rebuild or versions.LATEST not in versions.names(workspace.output):
            versions.set_latest(workspace.output, version)
        if progress:
            print(f"\n{summary.stage_table(reports)}", file=sys.stderr)
        if name:
            versions.set_name(workspace.output, version, name)
    return plan, dataset


@contextmanager
def _explaining(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        places = " or ".join(map(str, dict.fromkeys([workspace.output, workspace.cache.root])))
        raise CodemillError(
            f"there is no space left to write in {places}. Published versions are intact. Free "
            "some (`codemill gc` may help) or move the cache with --cache-dir, then run again."
        ) from None


def _executor(workspace: Workspace, options: RunOptions) -> Executor:
    workers, kind = options.get("workers"), options.get("executor", "local")
    if kind not in ("local", "ray") or (workers or 0) < 0:
        raise UsageError("the executor is 'local' or 'ray', with 0 or more workers.")
    if kind == "ray" or options.get("ray_address"):
        from codemill.runner.ray_executor import RayExecutor

        return RayExecutor(options.get("ray_address"), workers)
    if workers == 0:
        return InProcess()
    pool = ProcessPool(workers or usable_cores())
    if not workspace.cache.entries.exists():
        pool.start()  # a first run will need them, and they can start while the recipe is checked
    return pool


def _run_with_repairs(
    plan: Plan, workspace: Workspace, executor: Executor, progress: bool, rebuild: bool
) -> tuple[str, list[StageReport]]:
    for _ in range(_ATTEMPTS):
        workspace.reset()
        runner = Runner(workspace, executor, progress)
        try:
            outcome = _run(plan, runner, rebuild)
        except DamagedEntryError as error:
            log.warning(
                "The cache file %s is damaged or gone. Its work is being done again.", error
            )
            workspace.cache.scrub()
        else:
            history.remember(
                workspace.cache, [step.fingerprint for step in plan.steps], runner.used
            )
            return outcome
    raise CodemillError(
        f"files in {workspace.cache.root} keep going bad. Check that disk, or use --cache-dir."
    )


def _run(plan: Plan, runner: Runner, rebuild: bool) -> tuple[str, list[StageReport]]:
    reports: list[StageReport] = []

    def done(report: StageReport) -> None:
        reports.append(report)
        if runner.progress:
            print(summary.stage_line(report), file=sys.stderr)
        if not report.kept:
            raise _nothing_kept(runner, reports)

    *earlier, last = plan.steps
    for step in earlier:
        done(runner.run(step.stage, step.fingerprint))
    key = _version_key(plan, runner, reports)
    if not rebuild and (published := _published(runner, key)):
        done(StageReport(**published.manifest["stages"][-1], tasks_cached=1))
        return published.version, reports
    done(runner.run(last.stage, last.fingerprint))
    version = publish(plan, runner, reports)
    runner.used.add(runner.workspace.cache.put(key, {"version": version}, {}).key)
    return version, reports


def _version_key(plan: Plan, runner: Runner, reports: Sequence[StageReport]) -> str:
    """Everything that the last stage and the manifest are made from."""
    return digest(
        plan.portable(),
        plan.steps[-1].fingerprint,
        [partition.history() for partition in runner.partitions],
        {name: artifact.digest for name, artifact in runner.artifacts.items()},
        list(map(stable, reports)),
    )


def _published(runner: Runner, key: str) -> Dataset | None:
    entry = runner.lookup(key)
    folder = runner.workspace.output / entry.meta["version"] if entry else None
    return Dataset(folder) if folder and folder.is_dir() else None


def _nothing_kept(runner: Runner, reports: Sequence[StageReport]) -> CodemillError:
    if not any(report.dropped for report in reports):
        return CodemillError("the sources hold no files or rows. Check their paths.")
    lines = ["no document is left, so nothing was published. Where the files went:"]
    for report in filter(lambda it: it.dropped, reports):
        ledgers = (partition.ledger() for partition in runner.partitions)
        own = (ledger.filter(pc.equal(ledger["stage"], report.name)) for ledger in ledgers)
        example = next(filter(len, own)).slice(0, 1).to_pylist()[0]
        lines.append(f"  {report.name}: {summary.reasons(report.reasons)}")
        lines.append("    such as {repo}/{path}: {reason}, {detail}".format(**example).rstrip(", "))
    return CodemillError(
        "\n".join([*lines, f"`codemill stages {reports[-1].name}` lists its options."])
    )


class Forecast(NamedTuple):
    """What a run would do with a stage."""

    name: str
    status: Literal["cached", "will run", "depends"]
    reason: str = ""


def forecast(plan: Plan, workspace: Workspace) -> list[Forecast]:
    runner = Runner(workspace, executor=None)
    previous = history.last_fingerprints(runner.workspace.cache)
    forecasts: list[Forecast] = []
    reports: list[StageReport] = []
    for step in plan.steps:
        name, old = step.stage.name, previous.get(step.stage.name)
        change = step.fingerprint.change_since(old) if old else "it has not run here"
        if len(reports) < len(forecasts):  # an earlier stage has to run first
            certain = old and change
            forecasts.append(
                Forecast(name, "will run", change or "")
                if certain
                else Forecast(name, "depends", "on what comes before")
            )
            continue
        try:
            if step is not plan.steps[-1]:
                reports.append(runner.run(step.stage, step.fingerprint))
            elif not _published(runner, _version_key(plan, runner, reports)):
                raise NotCachedError
        except (NotCachedError, DamagedEntryError) as missing:
            why = change or "its input changed, or its cache is gone"
            forecasts.append(
                Forecast(name, "will run", f"{why} ({missing})" if str(missing) else why)
            )
        else:
            forecasts.append(Forecast(name, "cached"))
    return forecasts

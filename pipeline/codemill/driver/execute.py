"""Carries out a plan, from claiming the output folder to naming the version."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

import pyarrow.compute as pc

from codemill._util.code.own import all_code
from codemill._util.hashing import digest
from codemill._util.process import default_workers
from codemill.dataset.inspect.verify import damage_in
from codemill.dataset.reader import Dataset
from codemill.driver import summary
from codemill.driver.estimate import DiskCheck
from codemill.driver.provenance import libraries, update_provenance
from codemill.driver.publish import publish, stable
from codemill.errors import CodemillError, UsageError, check_keywords, is_disk_full
from codemill.recipe.model import Recipe, output_folder
from codemill.recipe.plan import Plan, Step, make_plan
from codemill.runner.executors.base import Executor, InProcess
from codemill.runner.executors.pool import ProcessPool
from codemill.runner.stage_run import run_stage
from codemill.runner.state import RunState
from codemill.runner.timeline import Timeline, timed
from codemill.store import history
from codemill.store.cache import ENTRIES, DamagedEntryError
from codemill.store.ledger import StageReport, ledger
from codemill.store.outputs import versions
from codemill.store.outputs.workspace import Workspace
from codemill.store.partition import history_digest
from codemill.store.paths import StorePath
from codemill.store.replies import Needs

log = logging.getLogger(__name__)

T = TypeVar("T")

_ATTEMPTS = 4  # the first failure scrubs the whole cache, so more mean a bad disk
_SLOW_STAGE = 10  # seconds; the end of such a stage is printed even without `verbose`


class RunOptions(TypedDict, total=False):
    """How a run is carried out. None of it changes the result."""

    #: Processes; by default one for each core that has memory. 0 runs everything in this process.
    workers: int | None
    #: A folder or a URL. By default `.OUT.codemill` beside the output, or one in `CODEMILL_HOME`.
    cache_dir: str | Path | None
    executor: Literal["local", "ray"]
    #: Of an existing cluster; by default `RAY_ADDRESS`, or else a cluster on this machine.
    ray_address: str | None
    #: A name for the version, such as `v1`.
    name: str | None
    #: False keeps stderr quiet.
    progress: bool
    #: True prints a line as each stage ends, and a longer summary.
    verbose: bool
    #: True saves a timeline of the tasks as `reports/profile.json` in the output folder.
    profile: bool


def execute(
    recipe: Recipe,
    output: str | Path | None,
    overrides: Mapping[str, Any] | None,
    options: RunOptions,
    *,
    rebuild: bool = False,
) -> tuple[Plan, Dataset]:
    """`rebuild` writes the version even if it exists, and leaves `latest` alone."""
    check_keywords(options, RunOptions.__annotations__)
    workspace = Workspace(output_folder(recipe, output), options.get("cache_dir"))
    name, progress = options.get("name"), options.get("progress", True)
    if name:
        versions.check_name(name)
    workspace.check()
    versions.check_latest(destination := workspace.destination)
    with ExitStack() as stack:
        executor = stack.enter_context(closing(_executor(workspace, options)))
        plan = make_plan(recipe, overrides)
        stack.enter_context(_explaining(workspace))
        stack.enter_context(workspace.claimed())
        stack.callback(executor.close)  # before the folders that they write to are given up
        shared = chain(workspace.shared, plan.local_inputs())
        executor.prepare(shared, [*libraries(plan)])
        profile = options.get("profile")
        timeline = stack.enter_context(_profiling(workspace, progress)) if profile else None
        check_disk = DiskCheck(recipe, overrides, workspace)
        fresh = partial(RunState, workspace, executor, progress, timeline, check_disk)
        verbose = options.get("verbose", False)
        run = partial(_run, plan, rebuild=rebuild, verbose=verbose)
        version, reports = _with_repairs(lambda: run(fresh()), workspace)
        dataset = Dataset(destination / version, reports)
        if progress:
            print(
                "\n" * verbose + summary.summary(dataset, verbose=verbose) + "\n", file=sys.stderr
            )
        if name:
            versions.set_name(destination, version, name)
        if not rebuild or versions.LATEST not in versions.names(destination):
            versions.set_latest(destination, version)
    return plan, dataset


@contextmanager
def _explaining(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        places = " or ".join(map(str, dict.fromkeys([workspace.output, workspace.local])))
        raise CodemillError(
            f"there is no space left to write in {places}. Published versions are intact. Free "
            "some (`codemill gc` may help) or move the cache with --cache-dir, then run again."
        ) from None


@contextmanager
def _profiling(workspace: Workspace, progress: bool) -> Iterator[Timeline]:
    """The timeline is saved however the run ends."""
    try:
        yield (timeline := Timeline())
    finally:
        timeline.save(path := workspace.output / versions.REPORTS / "profile.json")
        if progress:
            print(f"Open {path} in Perfetto to see the run's timeline.", file=sys.stderr)


def _executor(workspace: Workspace, options: RunOptions) -> Executor:
    workers, kind = options.get("workers"), options.get("executor", "local")
    if kind not in ("local", "ray") or (workers or 0) < 0:
        raise UsageError("the executor is 'local' or 'ray', with 0 or more workers.")
    if kind == "ray" or options.get("ray_address"):
        from codemill.runner.executors.ray import RayExecutor

        return RayExecutor(options.get("ray_address"), workers)
    if workers == 0:
        return InProcess()
    pool = ProcessPool(workers or default_workers())
    if not (workspace.local / ENTRIES).exists():
        pool.start()  # a first run will need them, and they can start while the recipe is checked
    return pool


def _with_repairs(run: Callable[[], T], workspace: Workspace) -> T:
    for _ in range(_ATTEMPTS):
        workspace.reset()
        try:
            return run()
        except DamagedEntryError as error:
            log.warning(
                "The cache file %s is damaged or gone. Its work is being done again.", error
            )
            workspace.cache.scrub()
    raise CodemillError(
        f"files in {workspace.cache.root} keep going bad. Check that disk, or use --cache-dir."
    )


def _run(
    plan: Plan, state: RunState, *, rebuild: bool, verbose: bool
) -> tuple[str, list[StageReport]]:
    reports: list[StageReport] = []

    def done(report: StageReport) -> None:
        reports.append(report)
        if state.progress and (verbose or report.seconds > _SLOW_STAGE):
            print(summary.stage_line(report), file=sys.stderr)
        if not report.kept:
            raise _nothing_kept(state, reports)

    def on_timeline(name: str, function: Callable[[], T]) -> T:
        value, interval = timed(function)
        if state.timeline:
            state.timeline.add(name, interval)
        return value

    def run(step: Step) -> None:
        done(on_timeline(step.stage.name, partial(run_stage, state, step.stage, step.fingerprint)))

    *earlier, last = plan.steps
    for step in earlier:
        run(step)
    key = version_key(plan, state, reports)
    if not rebuild and (published := published_as(state, key)):
        done(StageReport(**published.manifest["stages"][-1], tasks_cached=1))
        version, is_new = published.version, False
    else:
        run(last)
        version, is_new = on_timeline("publish", partial(publish, plan, state, reports))
    folder = state.workspace.destination / version
    if state.input and not (rebuild or is_new):
        update_provenance(folder, plan, state.input)
    made = {"version": version, "etags": _etags(folder)}
    state.used.add(state.workspace.cache.put(key, made, {}).key)
    Needs(state.workspace.cache, state.workspace.destination).note(version, state.used)
    fingerprints = [step.fingerprint.values for step in plan.steps]
    history.remember(state.workspace.cache, key, fingerprints, state.used)
    return version, reports


def version_key(plan: Plan, state: RunState, reports: Sequence[StageReport]) -> str:
    """Everything that the last stage and the manifest are made from."""
    return digest(
        plan.portable(),
        plan.steps[-1].fingerprint.key,
        all_code(),
        state.input and state.input.described,
        list(map(history_digest, state.partitions)),
        {name: artifact.digest for name, artifact in state.artifacts.items()},
        [artifact.digest for artifact in state.attached],
        list(map(stable, reports)),
    )


def published_as(state: RunState, key: str) -> Dataset | None:
    """The version that an earlier run made of the same, if every byte of it is still sound."""
    if not (entry := state.lookup(key)):
        return None
    folder = state.workspace.destination / entry.meta["version"]
    if not versions.is_version(folder):
        return None
    is_untouched = (etags := _etags(folder)) and etags == entry.meta.get("etags")
    return Dataset(folder) if is_untouched or not damage_in(folder) else None


def _etags(version: StorePath) -> str | None:
    """In a bucket, one listing shows that nothing has changed, which spares downloading it all."""
    if version.on_disk:
        return None
    return digest([(name, stat.size, stat.tag) for name, stat in version.walk().items()])


def _nothing_kept(state: RunState, reports: Sequence[StageReport]) -> CodemillError:
    if not any(report.dropped for report in reports):
        return CodemillError("the sources hold no files or rows. Check their paths.")
    lines = ["no document is left, so nothing was published. Where the files went:"]
    for report in filter(lambda report: report.dropped, reports):
        ledgers = map(ledger, state.partitions)
        own = (rows.filter(pc.equal(rows["stage"], report.name)) for rows in ledgers)
        example = next(filter(len, own)).slice(0, 1).to_pylist()[0]
        lines.append(f"  {report.name}: {summary.reasons(report.reasons)}")
        lines.append("    such as {repo}/{path}: {reason}, {detail}".format(**example).rstrip(", "))
    if "language" in reports[0].reasons:
        lines.append("`--set ingest.languages=all` lets in every language.")
    return CodemillError(
        "\n".join([*lines, f"`codemill stages {reports[-1].name}` lists its options."])
    )

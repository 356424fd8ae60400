"""The run of one stage, of whichever kind, and its report."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from codemill._util.hashing import digest
from codemill.documents import is_carried
from codemill.runner import tasks
from codemill.runner.context import StageContext
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.scheduling import NotCachedError
from codemill.runner.state import RunState
from codemill.stage import (
    GlobalStage,
    InputStage,
    MapStage,
    Output,
    OutputStage,
    Stage,
    columns_given_to,
)
from codemill.store.cache import Artifact
from codemill.store.ledger import StageReport
from codemill.store.partition import Layer, Partition, columns_digest

#: By the kind of an output: the stage that makes it, and what only that puts in the summary.
_BUILT_IN = {"tokens": ("shard", "splits"), "text": ("write", "features")}


def run_stage(state: RunState, stage: Stage, fingerprint: Fingerprint) -> StageReport:
    """Run a stage on the partitions that still hold documents."""
    started, report = time.perf_counter(), StageReport(stage.name)
    context = StageContext(state, stage, fingerprint, report)
    added: list[tuple[Layer, ...]] = []
    with tasks.blaming(stage.name):
        if isinstance(stage, InputStage):
            state.input = stage.load(context)
            state.partitions = list(state.input.partitions)
            added += [partition.layers for partition in state.partitions]
        places = [place for place, partition in enumerate(state.partitions) if len(partition)]
        before = [state.partitions[place] for place in places]
        after = _run(stage, before, context)
        added += _added_layers(before, after)
        for place, partition in zip(places, after, strict=True):
            state.partitions[place] = Partition(partition.layers)
    state.workspace.clear_scratch()
    tasks.release()
    metas = [layer.entry.meta for layers in added for layer in layers]
    report.kept = sum(map(len, after))
    report.reasons = _total(meta["reasons"] for meta in metas)
    report.dropped = sum(report.reasons.values())
    report.facts = _total(meta["counts"] for meta in metas) | report.facts
    report.seconds = time.perf_counter() - started
    return report


def _run(
    stage: Stage, partitions: Sequence[Partition], context: StageContext
) -> Sequence[Partition]:
    if isinstance(stage, MapStage):
        context.record(**stage.facts())
        return context.map(stage, partitions)
    assert isinstance(stage, GlobalStage)
    declared = columns_given_to(stage)  # the cache would not see a change to any other
    if isinstance(stage, OutputStage):
        declared += filter(is_carried, {name for it in partitions for name in it.columns})
    partitions = [
        Partition(it.layers, frozenset(it.columns.difference(declared))) for it in partitions
    ]
    if not stage.cached:
        return _run_here(stage, partitions, context)
    key = digest(
        context.fingerprint.key,
        [columns_digest(partition, declared) for partition in partitions],
        {name: it.digest for name, it in context.state.artifacts.items() if name in stage.uses},
    )
    return _replay(key, partitions, context) or _run_and_note(key, stage, partitions, context)


def _run_here(
    stage: GlobalStage, partitions: Sequence[Partition], context: StageContext
) -> Sequence[Partition]:
    ready = tasks.set_up(stage)
    partitions = ready.run(partitions, context)
    if isinstance(ready, OutputStage):
        output = ready.write(partitions, context.state.workspace.staging, context)
        context.state.output = _checked(output)
        context.report.tasks_run = max(context.report.tasks_run, 1)
    context.fingerprint.check(stage)
    return partitions


def _checked(output: object) -> Output:
    """Readers trust the two built-in kinds, so those need the summaries that go with them."""
    if not (isinstance(output, Output) and output.kind):
        raise TypeError("write() must return an Output, such as Output('csv')")
    owner, key = _BUILT_IN.get(output.kind, (None, None))
    if key and key not in output.summary:
        raise TypeError(f"the kind {output.kind!r} is that of the {owner} stage. Choose another")
    return output


def _run_and_note(
    key: str, stage: GlobalStage, before: Sequence[Partition], context: StageContext
) -> Sequence[Partition]:
    state, report = context.state, context.report
    if state.executor is None:
        raise NotCachedError
    used = set(state.used)
    after = _run_here(stage, before, context)
    report.tasks_run = max(report.tasks_run, 1)
    memo = {
        "layers": [[layer.entry.key for layer in new] for new in _added_layers(before, after)],
        "artifacts": {name: context.artifact(name).entry.key for name in stage.publishes},
        "facts": report.facts,
        "tasks": report.tasks_run + report.tasks_cached,
        "used": sorted(state.used - used),
    }
    report.facts = state.workspace.cache.put(key, memo, {}).meta["facts"]
    return after


def _replay(key: str, before: Sequence[Partition], context: StageContext) -> list[Partition] | None:
    """What a global stage did last time, if all of that is still in the cache."""
    state, report = context.state, context.report
    if not (entry := state.lookup(key)):
        return None
    memo = entry.meta
    needed = [*memo["artifacts"].values(), *(key for keys in memo["layers"] for key in keys)]
    found = {entry.key: entry for entry in state.lookup_all(needed) if entry}
    if len(found) < len(set(needed)):
        return None
    state.used.update(memo["used"])
    state.artifacts |= {name: Artifact(found[key]) for name, key in memo["artifacts"].items()}
    report.facts, report.tasks_cached = memo["facts"], memo["tasks"]
    return [
        context.stacked(partition, *map(found.__getitem__, keys))
        for partition, keys in zip(before, memo["layers"], strict=True)
    ]


def _added_layers(
    before: Sequence[Partition], after: Sequence[Partition]
) -> list[tuple[Layer, ...]]:
    pairs = [(old.layers, new.layers) for old, new in zip(before, after or (), strict=False)]
    if (
        after is None
        or len(before) != len(after)
        or any(new[: len(old)] != old for old, new in pairs)
    ):
        raise TypeError("run() must return the partitions that it was given, in the same order")
    return [new[len(old) :] for old, new in pairs]


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """The sums that are not zero, largest first."""
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(sorted((+total).items(), key=lambda item: (-item[1], item[0])))

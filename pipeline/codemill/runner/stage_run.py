"""The run of one stage, of whichever kind, and its report."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from codemill._util.hashing import digest
from codemill._util.text import largest_first
from codemill.documents import DOCUMENT, is_carried
from codemill.loading import InputStage
from codemill.runner import tasks
from codemill.runner.context import StageContext
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.loader import Loader
from codemill.runner.scheduling import NotCachedError
from codemill.runner.state import RunState
from codemill.stage import (
    GlobalStage,
    MapStage,
    Output,
    OutputStage,
    RepositoryStage,
    Stage,
    columns_given_to,
    reads_of,
    writes_of,
)
from codemill.store.cache import Artifact
from codemill.store.layer import Layer
from codemill.store.ledger import StageReport
from codemill.store.partition import Partition, columns_digest, columns_of
from codemill.version_files import TEXT, TOKENS

#: By the kind of an output: the stage that makes it, and what only that puts in the summary.
_BUILT_IN = {TOKENS: ("shard", "splits"), TEXT: ("write", "features")}


def run_stage(state: RunState, stage: Stage, fingerprint: Fingerprint) -> StageReport:
    """Run a stage on the partitions that still hold documents."""
    started, report = time.perf_counter(), StageReport(stage.name)
    context = StageContext(state, stage, fingerprint, report)
    added: list[tuple[Layer, ...]] = []
    with tasks.blaming(stage.name):
        if isinstance(stage, InputStage):
            state.input = stage.load(Loader(state, stage, fingerprint, report))
            context.report = StageReport(stage.name)  # its tasks are the partitions that it read
            state.partitions = list(state.input.partitions)
            added += [partition.layers for partition in state.partitions]
        places = [place for place, partition in enumerate(state.partitions) if len(partition)]
        before = [state.partitions[place] for place in places]
        after = _run(stage, before, context) if before else []
        added += _added_layers(before, after)
        for place, partition in zip(places, after, strict=True):
            state.partitions[place] = Partition(partition.layers)
        state.partitions += context.made
        added += [partition.layers for partition in context.made]
    state.makers += stage.makes_documents
    if "text" in (inputs := {*reads_of(stage), *stage.may_read}):
        state.from_text |= set(writes_of(stage)) - inputs - set(DOCUMENT.names)
    state.workspace.clear_scratch()
    tasks.release()
    reasons, counts = Counter[str](), Counter[str]()
    for layer in chain.from_iterable(added):
        reasons.update(layer.entry.meta["reasons"])
        counts.update(layer.entry.meta["counts"])
    report.kept = sum(map(len, state.partitions))
    report.reasons = dict(largest_first(+reasons))
    report.dropped = sum(report.reasons.values())
    shown = {name: count for name, count in largest_first(+counts) if name[:1] != "_"}
    report.facts = shown | report.facts | context.report.facts
    report.seconds = time.perf_counter() - started
    return report


def _run(
    stage: Stage, partitions: Sequence[Partition], context: StageContext
) -> Sequence[Partition]:
    if isinstance(stage, MapStage):
        context.record(**stage.facts())
        return context.map(stage, partitions)
    assert isinstance(stage, GlobalStage | RepositoryStage)
    declared = columns_given_to(stage)  # the cache would not see a change to any other
    if isinstance(stage, OutputStage):
        declared += filter(is_carried, columns_of(partitions))
    if isinstance(stage, InputStage):
        declared = sorted(columns_of(partitions))
    if isinstance(stage, RepositoryStage):
        declared += ["id", "repo", "path", "size"]
    if stage.makes_documents:
        declared += context.maker(stage, partitions).inherited
    hidden = frozenset(columns_of(partitions).difference(declared))
    partitions = [Partition(partition.layers, hidden) for partition in partitions]
    if isinstance(stage, GlobalStage) and not stage.cached:
        return _run_here(stage, partitions, context)
    used = stage.uses if isinstance(stage, GlobalStage) else ()
    key = digest(
        context.fingerprint.key,
        [columns_digest(partition, declared) for partition in partitions],
        {name: own.digest for name, own in context.state.artifacts.items() if name in used},
        stage.makes_documents and context.state.makers,
    )
    return _replay(key, partitions, context) or _run_and_note(key, stage, partitions, context)


def _run_here(
    stage: GlobalStage | RepositoryStage, partitions: Sequence[Partition], context: StageContext
) -> Sequence[Partition]:
    if isinstance(stage, RepositoryStage):
        partitions = context.map(stage, partitions)
    else:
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
    key: str,
    stage: GlobalStage | RepositoryStage,
    before: Sequence[Partition],
    context: StageContext,
) -> Sequence[Partition]:
    state, report = context.state, context.report
    if state.executor is None:
        raise NotCachedError
    used, publishes = set(state.used), stage.publishes if isinstance(stage, GlobalStage) else ()
    attached = len(state.attached)
    after = _run_here(stage, before, context)
    report.tasks_run = max(report.tasks_run, 1)
    memo = {
        "layers": [[layer.entry.key for layer in new] for new in _added_layers(before, after)],
        "made": [partition.layers[0].entry.key for partition in context.made],
        "artifacts": {name: context.artifact(name).key for name in publishes},
        "attached": [artifact.key for artifact in state.attached[attached:]],
        "facts": report.facts,
        "tasks": report.tasks_run + report.tasks_cached,
        "used": sorted(state.used - used),
    }
    state.remember(key, memo)
    return after


def _replay(key: str, before: Sequence[Partition], context: StageContext) -> list[Partition] | None:
    """What a global stage did last time, if all of that is still in the cache."""
    state, report = context.state, context.report
    if not (memo := state.recall(key)):
        return None
    needed = [*memo["artifacts"].values(), *memo["made"], *chain.from_iterable(memo["layers"])]
    if (entries := state.lookup_whole(needed := needed + memo["attached"])) is None:
        return None
    found = dict(zip(needed, entries, strict=True))
    state.used.update(memo["used"])
    cache = state.workspace.cache
    state.artifacts |= {name: Artifact(cache, key) for name, key in memo["artifacts"].items()}
    state.attached += (Artifact(cache, key) for key in memo["attached"])
    context.add_made(found[key] for key in memo["made"])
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

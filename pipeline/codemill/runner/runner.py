"""Runs one stage after another, and holds what passes between them."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from codemill.runner import tasks
from codemill.runner.executors.local import Executor
from codemill.runner.fingerprint import Fingerprint
from codemill.runner.stage_run import StageRun, added_layers
from codemill.stage import Stage
from codemill.store.cache import Artifact, Entry
from codemill.store.ledger import StageReport
from codemill.store.partition import Partition
from codemill.store.workspace import Workspace


@dataclass
class Runner:
    """The state of a run between two stages."""

    workspace: Workspace
    #: None in a dry run.
    executor: Executor | None
    progress: bool = False
    partitions: list[Partition] = field(default_factory=list)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    #: The keys of the cache entries that this run has read or written.
    used: set[str] = field(default_factory=set)

    def run(self, stage: Stage, fingerprint: Fingerprint) -> StageReport:
        """Run a stage on the partitions that still hold documents."""
        started = time.perf_counter()
        context = StageRun(self, stage, fingerprint, StageReport(stage.name))
        places = [place for place, partition in enumerate(self.partitions) if len(partition)]
        before = [self.partitions[place] for place in places]
        with tasks.blaming(stage.name):
            after = context.run(before)
            if self.partitions:
                added = added_layers(before, after)
                for place, partition in zip(places, after, strict=True):
                    self.partitions[place] = Partition(partition.layers)
            else:
                added = [partition.layers for partition in after]
                self.partitions = list(after)
        if self.executor:
            self.workspace.clear_scratch()
        report = context.report
        metas = [layer.entry.meta for layers in added for layer in layers]
        report.kept = sum(map(len, after))
        report.reasons = _total(meta["reasons"] for meta in metas)
        report.dropped = sum(report.reasons.values())
        report.facts = _total(meta["counts"] for meta in metas) | report.facts
        report.seconds = time.perf_counter() - started
        return report

    def lookup(self, key: str) -> Entry | None:
        self.used.add(key)
        return self.workspace.cache.get(key)


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """The sums that are not zero, largest first."""
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(sorted((+total).items(), key=lambda item: (-item[1], item[0])))

"""What became of the documents: a row for each in the ledger, and the counts for each stage."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill.documents import LEDGER, LEDGER_FACTS
from codemill.store.partition import Partition


@dataclass
class StageReport:
    """What a stage did in one run."""

    name: str
    kept: int = 0
    dropped: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    #: The sums of the stage's counts, and whatever else it recorded.
    facts: dict[str, Any] = field(default_factory=dict)
    tasks_run: int = 0
    tasks_cached: int = 0
    seconds: float = 0.0


def ledger(partition: Partition) -> pa.Table:
    """A row for every document that was ever in it."""
    facts = {name: partition.layers[0].column(name) for name in LEDGER_FACTS}
    rows = np.arange(len(facts["id"]))  # those that are left, as ingest numbered them
    stages: list[str | None] = [None] * len(rows)
    reasons, details = stages.copy(), stages.copy()
    for layer in partition.layers:
        for remark in layer.remarks():
            row, detail = rows[remark["row"]], remark["detail"]
            if remark["reason"] is None:
                details[row] = "; ".join(filter(None, [details[row], f"{layer.stage}: {detail}"]))
            else:
                stages[row], reasons[row], details[row] = layer.stage, remark["reason"], detail
        if "id" in layer.entry.blobs:  # a clash of ids is resolved in a later layer
            facts["id"] = _replaced(facts["id"], rows, layer.column("id"))
        rows = rows[layer.kept]
    kept = [stage is None for stage in stages]
    return pa.table([*facts.values(), kept, stages, reasons, details], schema=LEDGER)


def _replaced(column: pa.Array, rows: NDArray[np.intp], values: pa.Array) -> pa.Array:
    picks = np.arange(len(column))
    picks[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, values]).take(picks)

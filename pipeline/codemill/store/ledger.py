"""What became of the documents: a row for each in the ledger, and the counts for each stage."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import replaced
from codemill.documents import LEDGER, LEDGER_FACTS, PARENTS, REVISION, ledger_names
from codemill.reasons import AFTER_STAGE, BETWEEN_NOTES, BROKEN
from codemill.repos import OPTED_OUT, UNNAMED
from codemill.store.partition import Partition

_VERDICTS = pa.schema([("row", pa.int64()), *map(LEDGER.field, ("stage", "reason", "detail"))])
_IDS = pa.list_(pa.string())
#: The folders of an absolute path or a `file://` URL in a message.
_FOLDERS = r"""(^|[\s('"=])(?:file://)?/(?:[^/'"\n:]+/)+"""
_UNNAMED_ROW = {"id": "0" * 16, "source": UNNAMED, "repo": UNNAMED, "path": UNNAMED, "detail": ""}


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


def ledger(partition: Partition, *, with_parents: bool = False) -> pa.Table:
    """A row for every document that was ever in it."""
    first = partition.layers[0]
    facts = {name: first.column(name) for name in LEDGER_FACTS}
    if REVISION in first.columns:
        dated = ledger_names(facts["path"], facts["commit"])
        facts["path"] = pc.if_else(first.column(REVISION).is_valid(), dated, facts["path"])
    rows = np.arange(first.rows)  # those that are left, as the first layer numbered them
    verdicts, notes = [_VERDICTS.empty_table()], dict[int, str]()
    for layer in partition.layers:
        if remarks := layer.remarks():
            is_drop = np.asarray(remarks["reason"].is_valid())
            places = rows[remarks["row"].to_numpy()]
            details = remarks["detail"].filter(~is_drop).to_pylist()
            for row, detail in zip(places[~is_drop].tolist(), details, strict=True):
                note = f"{layer.stage}{AFTER_STAGE}{detail}"
                notes[row] = BETWEEN_NOTES.join(filter(None, [notes.get(row), note]))
            drops, stage = remarks.filter(is_drop), pa.repeat(layer.stage, int(is_drop.sum()))
            verdicts.append(
                pa.table([places[is_drop], stage, *drops.columns[1:]], schema=_VERDICTS)
            )
        if layer is not first and "id" in layer.columns:  # which resolves a clash of ids
            facts["id"] = replaced(facts["id"], rows, layer.column("id"))
        rows = rows[layer.kept_mask()]
    nulls = pa.nulls(len(notes), pa.string())
    verdicts.insert(
        0, pa.table([list(notes), nulls, nulls, list(notes.values())], schema=_VERDICTS)
    )
    said = pa.concat_tables(verdicts)
    last = np.full(first.rows, -1)  # a drop comes after a row's notes, and replaces them
    np.maximum.at(last, said["row"].to_numpy(), np.arange(len(said)))
    said = said.take(pa.array(last, mask=last < 0))
    table = pa.table([*facts.values(), said["stage"].is_null(), *said.columns[1:]], schema=LEDGER)
    table = _public(table)
    if not with_parents:
        return table
    parents = first.column(PARENTS) if PARENTS in first.columns else pa.nulls(first.rows, _IDS)
    return table.append_column(PARENTS, parents)


def _public(rows: pa.Table) -> pa.Table:
    """With no folder of this machine in an error, and nothing of an excluded file but its fate."""
    columns = dict(zip(LEDGER.names, rows.columns, strict=True))
    reasons = rows["reason"].fill_null("")
    if pc.any(is_broken := pc.equal(reasons, BROKEN)).as_py():
        short = pc.replace_substring_regex(rows["detail"], _FOLDERS, r"\1")
        columns["detail"] = pc.if_else(is_broken, short, rows["detail"])
    if pc.any(is_excluded := pc.equal(reasons, OPTED_OUT)).as_py():
        for name in (*LEDGER_FACTS, "detail"):
            columns[name] = pc.if_else(is_excluded, _UNNAMED_ROW.get(name), columns[name])
    return pa.table(columns, schema=LEDGER)

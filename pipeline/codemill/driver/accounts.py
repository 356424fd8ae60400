"""The tables that every version gets: the ledger, and an index if the last stage writes none."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.manifest import TEXT, TOKENS
from codemill.runner.scheduling import call_all
from codemill.runner.state import RunState
from codemill.store.carried import carried_schema, read_carried
from codemill.store.exchange import Shelf
from codemill.store.ledger import StageReport, ledger
from codemill.store.partition import Partition, in_groups


def write_tables(state: RunState, first: StageReport) -> tuple[dict[str, str], dict[str, Any]]:
    """Return their digests and their files. `first` is the report of the first stage."""
    assert state.input and state.output and state.executor
    shelf, outbox, partitions = state.workspace.shelf, state.workspace.outbox, state.partitions
    makers: dict[str, Callable[[Partition], pa.Table]] = {
        "ledger": partial(ledger, with_parents=state.makers > 0)
    }
    if state.output.kind not in (TOKENS, TEXT):
        makers = {"index": partial(_documents, carried_schema([*filter(len, partitions)]))} | makers
    groups = in_groups(partitions, state.executor.workers)
    parts = {name: [f"{name}-{it.start}" for it in groups] for name in makers}
    call = partial(call_all, state, "publish")
    call(
        partial(_shelve, shelf, part, make, partitions[group])
        for name, make in makers.items()
        for part, group in zip(parts[name], groups, strict=True)
    )
    files = {"index": tables.INDEX_FILE, "ledger": tables.LEDGER_FILE}
    tasks = [
        (it, partial(tables.deliver_table, shelf, parts[it], outbox, files[it])) for it in parts
    ]
    if incidental := sorted(first.reasons.keys() & state.input.incidental):
        counted = partial(_digest_without, shelf, parts["ledger"], first.name, incidental)
        tasks.append(("ledger", counted))
    results = call(task for _, task in tasks)
    content = {name: digest for (name, _), (digest, _) in zip(tasks, results, strict=True)}
    return content, {name: entry for _, own in results for name, entry in own.items()}


def _documents(carried: pa.Schema, partition: Partition) -> pa.Table:
    schema = tables.with_carried(tables.DOCUMENT_INDEX, carried)
    if not len(partition):
        return schema.empty_table()
    facts = partition.read(tables.DOCUMENT_INDEX.names).columns
    return pa.table([*facts, *read_carried(partition, carried).values()], schema=schema)


def _shelve(
    shelf: Shelf, name: str, make: Callable[[Partition], pa.Table], partitions: Sequence[Partition]
) -> None:
    tables.shelve_table(shelf, name, pa.concat_tables(map(make, partitions)))


def _digest_without(
    shelf: Shelf, parts: Sequence[str], stage: str, reasons: Sequence[str]
) -> tuple[str, dict[str, Any]]:
    """Of the ledger less the rows that do not count for the version's id. It writes no file."""
    left_out = (pc.field("stage") == stage) & pc.field("reason").isin(reasons)
    schema = next(tables.shelved_tables(shelf, parts)).schema
    rows = (it.filter(pc.field("kept") | ~left_out) for it in tables.shelved_tables(shelf, parts))
    return tables.table_digest(schema, rows), {}

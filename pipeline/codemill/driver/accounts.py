"""The tables that every version gets: the ledger, and an index if the last stage writes none."""

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.manifest import TEXT, TOKENS
from codemill.documents import LEDGER
from codemill.runner.state import RunState
from codemill.store.carried import carried_schema, read_carried
from codemill.store.ledger import StageReport, ledger
from codemill.store.partition import Partition


def write_tables(state: RunState, first: StageReport) -> dict[str, str]:
    """Return their digests. `first` is the report of the stage that read the sources."""
    assert state.input and state.output
    staging, content = state.workspace.staging, {}
    if state.output.kind not in (TOKENS, TEXT):
        carried = carried_schema(state.partitions)
        schema = tables.with_carried(tables.DOCUMENT_INDEX, carried)

        def documents(it: Partition) -> pa.Table:
            facts = it.read(tables.DOCUMENT_INDEX.names).columns
            return pa.table([*facts, *read_carried(it, carried).values()], schema=schema)

        rows = map(documents, filter(len, state.partitions))
        content["index"] = tables.write_table(staging / tables.INDEX_FILE, schema, rows)
    content["ledger"] = tables.write_table(
        staging / tables.LEDGER_FILE, LEDGER, map(ledger, state.partitions)
    )
    if incidental := sorted(first.reasons.keys() & state.input.incidental):
        left_out = (pc.field("stage") == first.name) & pc.field("reason").isin(incidental)
        counted = (ledger(it).filter(pc.field("kept") | ~left_out) for it in state.partitions)
        content["ledger"] = tables.table_digest(LEDGER, counted)
    return content

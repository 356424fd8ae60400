"""The tables that every version gets: the ledger, and an index if the last stage writes none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import edges
from codemill._util.hashing import digest
from codemill.dataset.inspect.omissions import Omissions, Remedies, repo_sizes
from codemill.dataset.tables.indexing import IndexWriter
from codemill.dataset.tables.regrouping import bucket_count, by_name, ranking
from codemill.dataset.tables.schemas import DOCUMENT_INDEX
from codemill.dataset.tables.writing import PlannedFile, row_groups, table_files, write_table
from codemill.documents import serialize
from codemill.runner.scheduling import call_all
from codemill.runner.state import RunState
from codemill.store.exchange import Outbox, Shelf
from codemill.store.ledger import StageReport, ledger
from codemill.store.partition import Partition
from codemill.store.routing import shuffled
from codemill.store.shuffle import shelved_table
from codemill.version_files import LEDGER_FILE, TEXT, TOKENS


class Accounts(NamedTuple):
    #: For the version's id, by table.
    digests: dict[str, str]
    files: dict[str, Any]
    omissions: Omissions


def write_tables(state: RunState, reports: Sequence[StageReport], remedies: Remedies) -> Accounts:
    assert state.input and state.output
    shelf, outbox, partitions = state.workspace.shelf, state.workspace.outbox, state.partitions
    call, digests, files = partial(call_all, state, "publish"), {}, dict[str, Any]()
    if state.output.kind not in (TOKENS, TEXT):
        index = IndexWriter(partitions, DOCUMENT_INDEX)
        digests["index"], files, *_ = index.finish(call(index.tasks(outbox)))

    incidental = sorted(reports[0].reasons.keys() & state.input.incidental)
    has_drops = any(report.dropped for report in reports)
    writer = _LedgerWriter(
        reports[0].name, incidental, state.makers > 0, has_drops, remedies, outbox, shelf
    )
    planned = table_files(LEDGER_FILE, partitions, counts := [*map(writer.count, partitions)])
    written = call(partial(writer.write, file) for file in planned)
    omissions = Omissions()
    for own in written:
        files |= own.entry
        omissions.merge(own.omissions)
    if has_drops:  # a repository's files may lie in any of the ledger's
        senders = (partial(by_name, partial(writer.repos_of, file.numbers)) for file in planned)
        buckets = shuffled(senders, bucket_count(sum(counts)), shelf, "repos", call)
        omissions.barren = ranking(buckets, call)
    return Accounts(digests | {"ledger": digest([own.digest for own in written])}, files, omissions)


class _Written(NamedTuple):
    digest: str
    entry: dict[str, Any]
    omissions: Omissions


@dataclass(frozen=True)
class _LedgerWriter:
    """Incidental rows count neither for a file's digest nor for where it ends."""

    first_stage: str
    #: The reasons for which that stage dropped the incidental rows.
    incidental: Sequence[str]
    with_parents: bool
    has_drops: bool
    remedies: Remedies
    outbox: Outbox
    shelf: Shelf

    def count(self, partition: Partition) -> int:
        """The rows of its ledger that are not incidental."""
        first = partition.layers[0]
        reasons = self.incidental if first.stage == self.first_stage else ()
        return first.rows - sum(first.entry.meta["reasons"].get(reason, 0) for reason in reasons)

    def write(self, file: PlannedFile) -> _Written:
        omissions, repos = Omissions(), list[pa.Table]()

        def groups() -> Iterator[pa.Table]:
            nonlocal omissions, repos
            omissions, repos = Omissions(), []
            for group in row_groups(self._rows(file)):
                omissions.add(group, self.remedies)
                repos.extend([repo_sizes(group)] if self.has_drops else ())
                yield group

        def digested(group: pa.Table) -> pa.Table:
            return group.filter(self._counted(group)) if self.incidental else group

        entry, values = write_table(file.path, groups, self.outbox, digested)
        if repos:
            name = f"repos-of-{file.numbers.start}"
            self.shelf.put(name, serialize(pa.concat_tables(repos)))
        return _Written(values, entry, omissions)

    def repos_of(self, numbers: range) -> pa.Table:
        return shelved_table(self.shelf, f"repos-of-{numbers.start}")

    def _rows(self, file: PlannedFile) -> Iterator[pa.Table]:
        for first, partition in file.partitions:
            rows = ledger(partition, with_parents=self.with_parents)
            numbers = first + edges(self._counted(rows))[:-1]
            start, end = numbers.searchsorted([file.numbers.start, file.numbers.stop])
            yield rows[start:end]

    def _counted(self, rows: pa.Table) -> np.ndarray:
        if not self.incidental:
            return np.ones(len(rows), bool)
        has_reason = pc.is_in(rows["reason"], pa.array(self.incidental))
        is_incidental = pc.and_kleene(has_reason, pc.equal(rows["stage"], self.first_stage))
        return ~np.asarray(is_incidental, bool)

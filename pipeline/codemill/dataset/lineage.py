"""Follows the ledger's `parents`: from a made document to its files, and the other way."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.reader import Dataset
from codemill.dataset.row_groups import schema_of
from codemill.documents import PARENTS

#: By a document's id, the `id`, `repo`, `path` and `kept` of its relatives, the nearest first.
Relatives = dict[str, list[dict[str, Any]]]


def has_made_documents(dataset: Dataset) -> bool:
    return PARENTS in schema_of(dataset.file(tables.LEDGER_FILE)).names


def ancestors(dataset: Dataset, ids: Collection[str]) -> Relatives:
    """What each of these documents was made from, through any number of stages."""
    return _relatives(dataset, ids, "id", PARENTS)


def descendants(dataset: Dataset, ids: Collection[str]) -> Relatives:
    """What was made from each of these documents, through any number of stages."""
    return _relatives(dataset, ids, PARENTS, "id")


def names(rows: Iterable[dict[str, Any]]) -> list[str]:
    return ["{repo}/{path}".format(**row) for row in rows]


def is_in(column: pa.ChunkedArray, values: Iterable[str]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(values, pa.string()))


def _relatives(dataset: Dataset, ids: Collection[str], start: str, end: str) -> Relatives:
    """The ledger is scanned once for each generation, and once for the names."""
    if not (ids and has_made_documents(dataset)):
        return {}
    ledger, links, seen = dataset.file(tables.LEDGER_FILE), defaultdict(list), set[str]()
    wanted = set(ids)
    while wanted:
        seen |= wanted
        for rows in tables.batches(ledger, ["id", PARENTS]):
            children = rows["id"].take(pc.list_parent_indices(rows[PARENTS]))
            pairs = pa.table({"id": children, PARENTS: pc.list_flatten(rows[PARENTS])})
            for pair in pairs.filter(is_in(pairs[start], wanted)).to_pylist():
                links[pair[start]].append(pair[end])
        wanted = {relative for id in wanted for relative in links[id]} - seen
    groups = tables.batches(ledger, ["id", "repo", "path", "kept"])
    known = (row for rows in groups for row in rows.filter(is_in(rows["id"], seen)).to_pylist())
    by_id, found = {row["id"]: row for row in known}, {}
    for id in filter(links.get, ids):
        family, generation = [], links[id]
        while generation:
            family += generation
            generation = [*dict.fromkeys(chain.from_iterable(map(links.__getitem__, generation)))]
        found[id] = [by_id[relative] for relative in dict.fromkeys(family)]
    return found

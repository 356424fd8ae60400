"""The documents that two versions do not share, and what the ledgers say of them.

Workers turn each row group into two numbers for a row, and later fetch the rows that differ.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from codemill._util.arrays import Ints, edges
from codemill._util.draws import Keys, id_keys
from codemill.dataset import lineage
from codemill.dataset.reader import Dataset
from codemill.dataset.row_groups import group_count, read_group
from codemill.dataset.tables import INDEX_FILE, LEDGER_FILE
from codemill.dataset.workers import Workers
from codemill.repos import OPTED_OUT, excluded_in, hashed


@dataclass(frozen=True)
class Cause:
    """Why a document that both versions saw is in only one of them."""

    #: As `repo/path`.
    document: str
    #: "added" if the old version dropped it, and "removed" if the new one does.
    change: str
    stage: str
    reason: str
    detail: str


class Changes(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: list[str]
    causes: list[Cause]
    made_from: dict[str, list[str]]


class _Scan:
    """The documents of an index, or the dropped files of a ledger."""

    def __init__(self, path: Path, workers: Workers) -> None:
        self._path, self._workers = path, workers
        found = list(workers.call(partial(_keys, path, n) for n in range(group_count(path))))
        self._firsts = edges([len(group[0]) for group in found])
        self._rows, self.ids, self.texts = map(np.concatenate, zip(*found, strict=True))

    def rows(self, chosen: np.ndarray, *columns: str) -> Iterator[dict[str, Any]]:
        cuts = self._firsts[1:-1]
        groups = enumerate(zip(np.split(self._rows, cuts), np.split(chosen, cuts), strict=True))
        wanted = ["repo", "path", *columns]
        tasks = (partial(_rows, self._path, n, a[b], wanted) for n, (a, b) in groups if b.any())
        for rows in self._workers.call(tasks):
            yield from rows

    def names(self, chosen: np.ndarray) -> list[str]:
        return [*map(_name, self.rows(chosen))]


def document_changes(old: Dataset, new: Dataset, workers: Workers) -> Changes:
    before, after = (_Scan(side.path / INDEX_FILE, workers) for side in (old, new))
    _, was, now = np.intersect1d(before.ids, after.ids, return_indices=True)
    removed, added = np.ones(len(before.ids), bool), np.ones(len(after.ids), bool)
    removed[was], added[now] = False, False
    edited = np.zeros(len(after.ids), bool)
    edited[now] = before.texts[was] != after.texts[now]
    causes = [
        *_causes("added", after.ids[added], old, workers),
        *_causes("removed", before.ids[removed], new, workers),
    ]
    if excluded_in(old.provenance) or excluded_in(new.provenance):
        causes += _opt_outs("added", after.rows(added), old)
        causes += _opt_outs("removed", before.rows(removed), new)
    made_from = _made_from(old, before.rows(removed, "id")) | _made_from(
        new, after.rows(added, "id")
    )
    names = after.names(added), before.names(removed), after.names(edited)
    return Changes(*names, causes, made_from)


def _made_from(dataset: Dataset, rows: Iterable[dict[str, Any]]) -> dict[str, list[str]]:
    if not lineage.has_made_documents(dataset):
        return {}
    names = {row["id"]: _name(row) for row in rows}
    return {names[id]: lineage.names(own) for id, own in lineage.ancestors(dataset, names).items()}


def _causes(change: str, ids: Keys, lacking: Dataset, workers: Workers) -> Iterator[Cause]:
    if len(ids):
        dropped = _Scan(lacking.path / LEDGER_FILE, workers)
        for row in dropped.rows(np.isin(dropped.ids, ids), "stage", "reason", "detail"):
            yield Cause(_name(row), change, row["stage"], row["reason"], row["detail"] or "")


def _opt_outs(change: str, rows: Iterable[dict[str, Any]], lacking: Dataset) -> Iterator[Cause]:
    """The ledger does not name the files of excluded repositories, but the other version does."""
    excluded = set(excluded_in(lacking.provenance))
    for row in rows:
        if hashed(row["repo"]) in excluded:
            yield Cause(_name(row), change, "ingest", OPTED_OUT, "")


def _name(row: dict[str, Any]) -> str:
    return "{repo}/{path}".format(**row)


def _keys(path: Path, group: int) -> tuple[Ints, Keys, Keys]:
    """The rows that count, with their ids and the starts of their texts' hashes."""
    zeros = {"kept"} if path.name == LEDGER_FILE else {"copy", "document_offset"}
    table = read_group(path, group, ["id", "text_sha256", *zeros])
    counts = np.ones(len(table), bool)
    for name in zeros.intersection(table.column_names):
        counts &= np.asarray(table[name]) == 0
    table = table.filter(counts)
    texts = table["text_sha256"] if "text_sha256" in table.column_names else table["id"]
    return (
        np.flatnonzero(counts),
        id_keys(table["id"]),
        id_keys(pc.utf8_slice_codeunits(texts, 0, 16)),
    )


def _rows(path: Path, group: int, rows: Ints, columns: Sequence[str]) -> list[dict[str, Any]]:
    return list(read_group(path, group, columns).take(rows).to_pylist())

"""The documents that two versions do not share, and what the ledgers say of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.reader import Dataset, documents_of, ledger_of
from codemill.dataset.tables import lineage
from codemill.dataset.tables.comparing import differing_rows
from codemill.dataset.tables.scanning import is_among
from codemill.dataset.workers import Workers
from codemill.documents import full_names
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


def document_changes(old: Dataset, new: Dataset, workers: Workers) -> Changes:
    was, now, columns = documents_of(old), documents_of(new), ["id", "repo", "path", "text_sha256"]
    before, after = differing_rows(was, now, columns, ["text_sha256"], workers)
    is_edited = is_among(before["id"])(after["id"])
    added = after.filter(pc.invert(is_edited))
    removed = before.filter(pc.invert(is_among(after["id"])(before["id"])))
    return Changes(
        _names(added),
        _names(removed),
        _names(after.filter(is_edited)),
        [*_causes("added", added, old), *_causes("removed", removed, new)],
        _made_from(old, removed) | _made_from(new, added),
    )


def _names(documents: pa.Table) -> list[str]:
    return list(full_names(documents).to_pylist())


def _made_from(dataset: Dataset, documents: pa.Table) -> dict[str, list[str]]:
    if not lineage.has_made_documents(ledger := ledger_of(dataset)):
        return {}
    names = dict(zip(documents["id"].to_pylist(), _names(documents), strict=True))
    return {names[id]: lineage.names(own) for id, own in lineage.ancestors(ledger, names).items()}


def _causes(change: str, documents: pa.Table, lacking: Dataset) -> Iterator[Cause]:
    """A ledger does not name the files of excluded repositories, but the other version does."""
    dropped = ledger_of(lacking).where(kept=False, id=documents["id"])
    for rows in dropped.select("repo", "path", "stage", "reason", "detail") if documents else ():
        for name, row in zip(_names(rows), rows.to_pylist(), strict=True):
            yield Cause(name, change, row["stage"], row["reason"], row["detail"] or "")
    if excluded := set(excluded_in(lacking.provenance)):
        for name, repo in zip(_names(documents), documents["repo"].to_pylist(), strict=True):
            if hashed(repo) in excluded:
                yield Cause(name, change, "ingest", OPTED_OUT, "")

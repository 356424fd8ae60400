"""Lists what `redact` changed, by finding its placeholders in a version."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.manifest import REDACTED, SHARED, redacted_kinds
from codemill.dataset.notices import notices_of
from codemill.dataset.reader import Dataset, ledger_of
from codemill.dataset.tables.lineage import has_made_documents
from codemill.dataset.tables.scanning import is_among
from codemill.dataset.text.pieces import TextPiece, text_pieces
from codemill.documents import PARENTS
from codemill.placeholders import PLACEHOLDER
from codemill.reasons import AFTER_STAGE
from codemill.store.routing import Call


class Redaction(NamedTuple):
    """A line in which secrets of one kind were replaced."""

    repo: str
    path: str
    #: "text", or "prompt" for that of a sample.
    part: str
    line: int
    kind: str
    #: The line as the version has it.
    text: str


def redactions_in(dataset: Dataset, call: Call) -> list[Redaction]:
    parts = call(partial(_in_piece, piece) for piece in _suspects(dataset))
    found = [own for part in parts for own in part]
    files = notices_of(dataset).passing(_has_placeholder, "text")
    found += (own for row in files.rows() for own in _in_document(row))
    return sorted(set(found))  # a licence file may be a document too


def _suspects(dataset: Dataset) -> Iterator[TextPiece]:
    """The documents that the ledger says were redacted, and those that were made from others.

    That of a shared copy has no notes, and neither has that of a version whose source was redacted.
    """
    pieces, kept = text_pieces(dataset), ledger_of(dataset).where(kept=True).select("id")
    came_redacted = any(REDACTED in source for source in dataset.manifest["recipe"]["sources"])
    if came_redacted or SHARED in dataset.manifest or not redacted_kinds(dataset.manifest):
        yield from pieces
        return
    scans = [kept.passing(partial(pc.match_substring, pattern="redact" + AFTER_STAGE), "detail")]
    scans += [kept.passing(pc.is_valid, PARENTS)] if has_made_documents(kept) else []
    is_suspect = is_among(pa.concat_tables(scan.read() for scan in scans)["id"])
    for piece in pieces:
        if index := piece.index.filter(is_suspect(piece.index["id"])):
            yield TextPiece(dataset, index)


def _has_placeholder(texts: pa.ChunkedArray) -> Any:
    return pc.match_substring_regex(texts, PLACEHOLDER.pattern)


def _in_piece(piece: TextPiece) -> list[Redaction]:
    table = piece.read().select(["repo", "path", "prompt", "text"])
    table = table.filter(pc.or_kleene(*map(_has_placeholder, table.columns[2:])))
    return [own for row in table.to_pylist() for own in _in_document(row)]


def _in_document(row: dict[str, Any]) -> Iterator[Redaction]:
    for part in ("prompt", "text"):
        for number, line in enumerate((row.get(part) or "").split("\n"), 1):
            for kind in {str(found.lastgroup) for found in PLACEHOLDER.finditer(line)}:
                yield Redaction(row["repo"], row["path"], part, number, kind, line)

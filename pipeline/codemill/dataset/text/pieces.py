"""Any version's documents as text, in pieces that separate workers can read.

    for piece in text_pieces(open_dataset("out")):  # reads only the index
        table = piece.read()  # in any process

A piece is some rows of the index, which give the provenance and the user's columns. Reading it adds
what the documents say: decoded from the shards, or taken from the files of a text version.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import edges
from codemill.dataset.manifest import damaged, has_loss_ranges
from codemill.dataset.reader import (
    Dataset,
    DatasetLike,
    ids_in,
    opened,
    segments_of,
    shards_fit,
    sizes_of,
)
from codemill.dataset.tables import schemas
from codemill.dataset.tables.by_shard import in_shard_order, places_in
from codemill.dataset.tables.scanning import first_rows
from codemill.dataset.text.files import BODY, TEXT_FORMATS, text_file
from codemill.documents import full_names, text_hashes
from codemill.errors import UsageError
from codemill.store.outputs.mirror import LIMIT
from codemill.store.paths import Place
from codemill.version_files import TEXT, TOKENS

#: What a piece's table repeats from the index.
FACTS = (*schemas.DOCUMENT_INDEX.names, "split")
#: A column where a version's tokens hold conversations. It is true for those: their `text` is what
#: the chat template wrote, less the control tokens, and their turns cannot be had back.
TEMPLATED = "templated"

_PIECE_BYTES = 4_000_000
#: A document counts as at least this, so that tiny ones do not make a piece of a million rows.
_ROW_BYTES = 256


@dataclass(frozen=True)
class TextPiece:
    """Some documents of a version. It pickles."""

    dataset: Dataset
    #: Their rows in the index, with all the segments of each, in order.
    index: pa.Table

    @staticmethod
    def at(path: Place, version: str, index: pa.Table) -> TextPiece:
        """Make a piece of a version that stays open, so a worker loads its tokenizer once."""
        return TextPiece(_kept_open(path, version), index)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextPiece.at, (self.dataset.location, self.dataset.version, self.index)

    def __len__(self) -> int:
        return len(first_rows(self.index))

    @property
    def documents(self) -> pa.Table:
        """One row of the index for each document."""
        return self.index.take(first_rows(self.index))

    @property
    def size(self) -> int:
        """The bytes of the documents' text."""
        return int(np.asarray(self.index["text_bytes"])[first_rows(self.index)].sum())

    def read(self) -> pa.Table:
        """A row for each document: `BODY`, `FACTS` and the user's columns. Texts are checked."""
        documents, body = self.documents, self._body()
        for name in _mismatched(documents, body):
            raise damaged(f"{name} is not its recorded text", self.dataset.location)
        columns = dict(zip(BODY.names, body.columns, strict=True))
        columns |= {name: documents[name] for name in FACTS if name in documents.column_names}
        if has_loss_ranges(self.dataset.manifest):
            columns[TEMPLATED] = pc.is_valid(documents[schemas.LOSS_RANGES.name])
        users = user_columns(documents.schema)
        return pa.table(columns | {name: documents[stored] for name, stored in users.items()})

    def mismatched(self) -> list[str]:
        """The documents, as `repo/path`, whose text does not have its recorded hash."""
        return _mismatched(self.documents, self._body())

    def _body(self) -> pa.Table:
        return (_decoded if self.dataset.kind == TOKENS else _stored)(self.dataset, self.index)


def text_pieces(
    dataset: Dataset, size: int = _PIECE_BYTES, *, split: str | None = None, copies: bool = False
) -> Iterator[TextPiece]:
    """Each document once, in pieces of about `size` bytes. Their order does not depend on that.

    With `copies`, what `mix` has repeated in a version's shards comes as often as it is there.
    """
    need_text(dataset)
    index = segments_of(dataset, split, copies=copies)
    groups: Iterable[pa.Table] = index
    is_parquet = dataset.manifest.get("formats", [None])[0] == "parquet"
    if is_parquet or (copies and not shards_fit(dataset)):
        groups = in_shard_order(index, sizes_of(dataset, split))  # so each is read once
    elif not shards_fit(dataset):  # each piece would download them all again
        raise UsageError(
            f"the documents of {dataset.location} are spread over more shards than {LIMIT} has "
            "room for. To read them in order, raise that, or copy the version to a disk."
        )
    return (TextPiece(dataset, rows) for rows in _cut(groups, size))


def texts(dataset: DatasetLike, split: str | None = None) -> Iterator[dict[str, Any]]:
    """Each document once, with its `text`, provenance and your columns. Tokens are decoded."""
    pieces = text_pieces(opened(dataset), split=split)
    return (row for piece in pieces for row in piece.read().to_pylist())


def need_text(dataset: Dataset) -> None:
    if dataset.kind not in (TOKENS, TEXT):
        raise UsageError(
            f"{dataset.location} holds {dataset.kind} files, which codemill cannot read. For text, "
            "end its recipe with `write`."
        )


def user_columns(index: pa.Schema) -> dict[str, str]:
    """Map the names that the user gave to columns to their names in an index."""
    names = schemas.carried_in(index)
    renamed = {name: name.removeprefix(schemas.OWN) for name in names if schemas.is_taken(name)}
    if schemas.LOSS_RANGES.name in index.names:
        renamed[TEMPLATED] = schemas.OWN + TEMPLATED
    return {renamed.get(name, name): name for name in names}


@lru_cache(2)
def _kept_open(path: Place, version: str) -> Dataset:
    return Dataset(path)


def _cut(groups: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Cut an index between documents. A part is a copy, as a slice would pickle its whole table."""
    rest = None
    for group in filter(len, groups):
        index = group if rest is None else pa.concat_tables([rest, group])
        firsts = first_rows(index)
        before = edges(np.asarray(index["text_bytes"])[firsts] + _ROW_BYTES)[:-1]
        cuts = firsts[np.flatnonzero(np.diff(before // size, prepend=-1))]
        yield from (index.take(np.arange(start, end)) for start, end in pairwise(cuts))
        rest = index.slice(cuts[-1])
    if rest is not None:
        yield rest.take(np.arange(len(rest)))


def _stored(dataset: Dataset, index: pa.Table) -> pa.Table:
    format, offsets = dataset.manifest["summary"]["format"], np.asarray(index["offset"])
    found, order = [], []
    for split, shard, rows in places_in(index):
        path = dataset.file(name := text_file(format, split, shard))
        try:
            found.append(TEXT_FORMATS[format].read(path, offsets[rows]))
        except (OSError, ValueError, IndexError, TypeError, pa.ArrowException):
            raise damaged(f"{dataset.location / name} cannot be read", dataset.location) from None
        order.append(rows)
    return pa.concat_tables(found).take(np.argsort(np.concatenate(order)))


def _decoded(dataset: Dataset, index: pa.Table) -> pa.Table:
    loss_starts = np.asarray(index["loss_start"])
    if has_loss_ranges(dataset.manifest):
        loss_starts = loss_starts * np.asarray(pc.is_null(index[schemas.LOSS_RANGES.name]))

    def body(ids: np.ndarray, loss_start: int) -> dict[str, str | None]:
        if not loss_start:
            return {"text": dataset.tokenizer.decode(ids)}
        sample = dataset.tokenizer.decode_sample(ids, loss_start)
        return {"text": sample.code, "prompt": sample.prompt, "task": sample.task}

    bodies = map(body, ids_in(dataset, index, copy=True), loss_starts[first_rows(index)])
    return pa.Table.from_pylist(list(bodies), BODY)


def _mismatched(documents: pa.Table, body: pa.Table) -> list[str]:
    wrong = pc.not_equal(text_hashes(body["text"]), documents["text_sha256"])
    return list(full_names(documents).filter(wrong).to_pylist())

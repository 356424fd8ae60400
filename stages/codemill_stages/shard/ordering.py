"""The order in which the copies of a split's documents are written.

Each copy draws a random number, and goes to the bucket for that range of numbers. The buckets in
turn, each sorted by those numbers, are a uniform shuffle of the whole split.
"""

from collections.abc import Collection
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Batch, RepositoryStage, Result
from codemill.dataset import reopened
from codemill.toolkit import (
    Ints,
    chances,
    counting_up,
    draw,
    edges,
    id_keys,
    key_range,
    merged,
    name_key,
)
from codemill_stages._shared.sampling import copies_of, splits_of
from codemill_stages.fim import FIM_STARTS

_SEQUENCE, _RANK = "_sequence", "_rank"
#: Places among a document's ids. They are sent only if any is not 0.
_OFFSETS = ("file_start", "loss_start")


class PathOrder(RepositoryStage):
    """Give each file the key of its repository's sequence, and its rank in that by path."""

    reads: ClassVar[tuple[str, ...]] = ("id",)
    writes: ClassVar = {_SEQUENCE: pa.uint64(), _RANK: pa.int64()}

    def apply(self, table: pa.Table) -> Result:
        return self.ranked(table, np.arange(len(table)))

    def ranked(self, table: pa.Table, ranks: Ints, **counts: int) -> Result:
        """The first file names the sequence, so each part of a large repository is its own."""
        sequence = np.full(len(table), name_key(f"repository of {table['id'][0]}"), np.uint64)
        return Result({_SEQUENCE: sequence, _RANK: ranks}, counts=counts)


class RandomOrder(PathOrder):
    seed: int

    def apply(self, table: pa.Table) -> Result:
        return self.ranked(table, chances(table, self.seed, "files").view(np.int64))


def copies(batch: Batch, used: Collection[str], bucket_counts: Ints, seed: int) -> pa.Table:
    """A light row for each copy of a document. The buckets are numbered through all splits."""
    lengths = ["tokens", *(name for name in _OFFSETS if name in used)]
    table = batch.read(["id", "split", "copies", *lengths, FIM_STARTS.name, _SEQUENCE, _RANK])
    keys, counts = id_keys(table["id"]), copies_of(table)
    if _SEQUENCE in table.column_names:  # what has no `file_start`, such as a sample, stands alone
        keys = np.where(table["file_start"].to_numpy() != 0, table[_SEQUENCE], keys)
    rows, copy = np.repeat(np.arange(len(table)), counts), counting_up(counts)
    chance = draw(draw(keys, seed, "shuffle")[rows] + copy.view(np.uint64), 0, "copy")
    split = splits_of(table)[rows]
    bucket = edges(bucket_counts)[split] + key_range(chance, bucket_counts[split])
    sent = {"number", FIM_STARTS.name, _RANK, *lengths}
    light = {name: table[name].take(rows) for name in table.column_names if name in sent}
    return pa.table(light | {"copy": copy, "chance": chance, "key": bucket})


class Items(NamedTuple):
    """One for each copy of a document, in the order in which they are written."""

    number: Ints
    copy: Ints
    #: The part of the document's ids that is written, and where in that part the loss starts.
    start: Ints
    length: Ints
    loss_start: Ints
    fim: np.ndarray


def shuffled(table: pa.Table, row_length: int | None) -> tuple[Items, Ints]:
    """Sort a bucket's rows. Return them, and the lengths of the sequences that they make up.

    A sequence is a document, a FIM example or the files of a repository.
    """
    keys = [table[name].to_numpy() for name in (_RANK, "chance") if name in table.column_names]
    order = np.lexsort(keys)
    number, copy, chance, tokens, headers, loss_start = (
        table[name].to_numpy()[order] if name in table.column_names else np.zeros_like(order)
        for name in ("number", "copy", "chance", "tokens", *_OFFSETS)
    )
    has_fim = FIM_STARTS.name in table.column_names
    examples = table[FIM_STARTS.name].take(order).combine_chunks() if has_fim else None
    fim = np.asarray(examples.is_valid()) if examples else np.zeros(len(table), bool)

    # Within a repository, only the first file keeps `<bos><repo_name>` and the last `<eos>`.
    opens = np.append(True, (chance[1:] != chance[:-1]) | (headers[1:] * headers[:-1] == 0))
    headers = np.maximum(headers, 0)  # -1 marks a file that has no header to lose
    if row_length:
        opens = reopened(opens, fim, tokens - headers - 1, headers, row_length)
    start = np.where(opens, 0, headers)
    length = tokens - start - ~np.append(opens[1:], True)
    bounds = edges(length)
    cuts = bounds[np.append(opens, True)]
    if examples:
        owners, within = map(np.asarray, (pc.list_parent_indices(examples), examples.flatten()))
        cuts = merged(cuts, (bounds[owners] + within)[within > 0])
    return Items(number, copy, start, length, np.maximum(loss_start - start, 0), fim), np.diff(cuts)

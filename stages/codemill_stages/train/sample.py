"""The documents that `train` learns from, shared evenly by languages and then by repositories.

This is fair queueing: next comes the language that has given least, and in it the repository. So
the documents are queued three times: within a repository and language, within a language, and all
together. In each queue a document stands by the bytes that came before it in the last.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Batch, CodemillError, Context, Partition, Result
from codemill.syntax import language_type
from codemill.toolkit import (
    chances,
    for_each_distinct,
    label_keys,
    name_key,
    scramble,
)
from codemill_stages._shared.running_sums import Rows, running_sums
from codemill_stages._shared.sampling import TEXT_BYTES, MeasureText, splits_of

_LARGE_DOCUMENT = 1_000_000  # bytes; such a one would crowd out hundreds, so it is taken last
_ORDER = ("large", "ahead", "chance")
_CHOSEN = "_in_sample"


def balanced_sample(
    partitions: Sequence[Partition], cap: int, seed: int, context: Context
) -> tuple[list[Partition], list[str]]:
    """Return the partitions that have a part in the sample, and the languages of all documents."""
    batches = context.batches(context.map(MeasureText(), partitions))
    counts, sizes, found = zip(*context.call(partial(_census, own) for own in batches), strict=True)
    if not sum(counts):
        raise CodemillError("no document is in the training split. Lower split.validation.")
    languages = sorted(set().union(*found))
    if sum(sizes) <= cap:
        return list(partitions), languages
    queue: list[Rows] = [partial(_candidates, batch, seed) for batch in batches]
    with ExitStack() as shuffles:
        for step in (_by_language, _together, _taken):
            sums = shuffles.enter_context(running_sums(queue, _ORDER, sum(counts), context))
            queue = [partial(step, rows, cap) for rows in sums]
        marked = context.join(partitions, queue, _marked)
    return [partition for partition in marked if _CHOSEN in partition.columns], languages


def read_sample(partition: Partition, columns: Sequence[str]) -> pa.Table:
    """Read the chosen documents of a partition that `balanced_sample` has returned."""
    table = partition.read([*columns, "split", _CHOSEN])
    return table.filter(table[_CHOSEN] if _CHOSEN in table.column_names else splits_of(table) == 0)


def _census(batch: Batch) -> tuple[int, int, set[str]]:
    """Count the training documents and their bytes, and list all languages."""
    table = batch.read(["language", "split", TEXT_BYTES])
    sizes = table[TEXT_BYTES].to_numpy()[splits_of(table) == 0]
    return len(sizes), int(sizes.sum()), set(pc.unique(table["language"].fill_null("")).to_pylist())


def _share_of(language: str | None) -> int:
    """All markup counts as one language, as do prose and data, or they would crowd out code."""
    kind = language_type(language or "")
    return name_key((language if kind == "programming" else kind) or "")


def _candidates(batch: Batch, seed: int) -> Iterator[pa.Table]:
    for table in batch.tables(["id", "repo", "language", "split", TEXT_BYTES]):
        sizes = table[TEXT_BYTES].to_numpy()
        shares = for_each_distinct(table["language"], _share_of, np.uint64)
        columns = {
            "number": table["number"],
            "size": sizes,
            "language": shares,
            "group": scramble(shares) + label_keys(table["repo"]),
            "large": sizes > _LARGE_DOCUMENT,
            "ahead": np.zeros(len(table), np.uint8),
            "chance": chances(table, seed, "train"),
        }
        yield pa.table(columns).filter(splits_of(table) == 0)


def _by_language(rows: Rows, cap: int) -> Iterator[pa.Table]:
    return (table.rename_columns({"language": "group"}) for table in _in_reach(rows, cap))


def _together(rows: Rows, cap: int) -> Iterator[pa.Table]:
    for table in _in_reach(rows, cap):
        yield table.append_column("group", [np.zeros(len(table), np.uint8)])


def _in_reach(rows: Rows, cap: int) -> Iterator[pa.Table]:
    """Leave out what has more than the cap before it already, since no later queue has less."""
    for table in rows():
        table = table.filter(table["before"].to_numpy() <= cap)
        yield table.drop_columns(["group", "ahead", "total"]).rename_columns({"before": "ahead"})


def _taken(rows: Rows, cap: int) -> Iterator[pa.Table]:
    """The first document is taken even if it is larger than the cap."""
    for table in rows():
        before, sizes = table["before"].to_numpy(), table["size"].to_numpy()
        yield table.select(["number"]).filter((before + sizes <= cap) | (before == 0))


def _marked(partition: Partition, taken: pa.Table) -> Result:
    return Result({_CHOSEN: np.isin(np.arange(len(partition)), taken["row"])})

"""Brings the rows of a table that may not fit in memory together by a key, through a shuffle."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import Ints
from codemill._util.text import largest_first
from codemill.documents import utf8
from codemill.store.exchange import Shelf
from codemill.store.paths import store_path
from codemill.store.routing import Call, shuffled
from codemill.store.shuffle import KEY, Bucket, Sender, tables_of

#: About how many rows a bucket has, which a task holds at once.
BUCKET_ROWS = 2**17
#: The length of every list of the largest things.
LISTED = 10


def bucket_count(rows: int) -> int:
    return -(-rows // BUCKET_ROWS)


def call_here(tasks: Iterable[Callable[[], Any]]) -> list[Any]:
    """Run tasks one after another in this process, in place of a `Call` to workers."""
    return [task() for task in tasks]


@contextmanager
def regrouped(senders: Iterable[Sender], buckets: int, call: Call) -> Iterator[list[Bucket]]:
    """Shuffle rows outside a run. The buckets lie in a temporary folder until the block ends."""
    with TemporaryDirectory(prefix="codemill-") as folder:
        yield shuffled(senders, buckets, Shelf(store_path(folder)), "rows", call)


class Ranking(NamedTuple):
    """The names with the largest amounts, and the number and the total of all."""

    top: Sequence[tuple[str, int]] = ()
    names: int = 0
    total: int = 0

    @classmethod
    def of(cls, amounts: Mapping[str, int], limit: int | None = LISTED) -> Self:
        return cls(largest_first(amounts)[:limit], len(amounts), sum(amounts.values()))


def amounts(names: pa.ChunkedArray, values: object, omitted: object = None) -> pa.Table:
    """The sum for each name, for `ranking`. A name is left out if any of its rows is `omitted`."""
    omitted = np.zeros(len(names), bool) if omitted is None else omitted
    groups = pa.table([names, values, omitted], ["name", "amount", "omitted"]).group_by(
        "name", use_threads=False
    )
    sums = groups.aggregate([("amount", "sum"), ("omitted", "any")])
    return sums.rename_columns({"amount_sum": "amount", "omitted_any": "omitted"})


def sizes_in(index: pa.Table) -> Ints:
    """What each row of the index adds to its split: tokens, or else the bytes of all its copies."""
    if "length" in index.column_names:
        return np.asarray(index["length"])
    return np.asarray(pc.multiply(index["text_bytes"], index["copies"]))


def by_license(index: pa.Table) -> dict[str, int]:
    """Add up the `sizes_in` some rows of the index."""
    sums = amounts(index["license"].fill_null("unknown"), sizes_in(index))
    return {row["name"]: row["amount"] for row in sums.to_pylist()}


def by_name(sender: Sender, column: str = "name") -> Iterator[pa.Table]:
    """Send the rows with one name, such as its `amounts`, to one bucket."""
    for table in tables_of(sender):
        yield table.append_column(KEY, [np.fromiter(map(crc32, utf8(table[column])), np.uint32)])


def ranking(buckets: Sequence[Bucket], call: Call, limit: int | None = LISTED) -> Ranking:
    """Rank the `amounts` that `by_name` has sent. With no `limit`, all are at the top."""
    parts = call(partial(_ranking, bucket, limit) for bucket in buckets if len(bucket))
    top = Ranking.of(dict(pair for part in parts for pair in part.top), limit).top
    return Ranking(top, sum(part.names for part in parts), sum(part.total for part in parts))


def ranked(sender: Sender, rows: int) -> Ranking:
    """Rank the `amounts` that a function makes of so many rows, in this process."""
    with regrouped([partial(by_name, sender)], bucket_count(rows), call_here) as buckets:
        return ranking(buckets, call_here)


def _ranking(bucket: Bucket, limit: int | None) -> Ranking:
    sums = amounts(*bucket.read().select(["name", "amount", "omitted"]).columns)
    sums = sums.filter(pc.invert(sums["omitted"]))
    top = sums.sort_by([("amount", "descending"), ("name", "ascending")])[:limit].to_pydict()
    total = pc.sum(sums["amount"], min_count=0).as_py()
    return Ranking(list(zip(top["name"], top["amount"], strict=True)), len(sums), total)

"""Running sums over all documents, by group and in a given order, worked out in workers.

They are how a stage takes the first documents of each group, up to some amount. The rows are
shuffled to buckets by ranges of their order, so a large group spans several buckets and small ones
share one. The main process carries the sums of each bucket's first and last group to the others.
The ranges come from a sample, and no result depends on them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from codemill import Bucket, Context
from codemill.toolkit import edges, scramble

#: About how many rows a task sorts.
BUCKET_ROWS = 250_000
_SAMPLED = 32  # rows for each bucket, which keeps most of them within a fifth of that size

#: Gives tables in a worker.
Rows = Callable[[], Iterable[pa.Table]]


@contextmanager
def running_sums(
    senders: Sequence[Rows], order: Sequence[str], most_rows: int, context: Context
) -> Iterator[list[Rows]]:
    """Give functions that yield the same rows, sorted, with the columns `before` and `total`.

    A row has a document's `number`, a `group`, a `size` and the columns in `order`, which must tell
    it from all others. None of these is negative. `before` is the sum of the sizes before it in its
    group, and `total` that of the whole group.
    """
    order, bounds = ["group", *order], np.empty(0, "S1")
    if most_rows > BUCKET_ROWS:
        step = -(-BUCKET_ROWS // _SAMPLED)
        samples = context.call(partial(_sample, sender, order, step) for sender in senders)
        bounds = np.sort(np.concatenate(samples))[_SAMPLED::_SAMPLED]
    addressed = (partial(_addressed, sender, order, bounds) for sender in senders)
    buckets = [*filter(len, context.shuffle(addressed, len(bounds) + 1))]

    totals, earlier = Counter[int](), []
    for ends in context.call(partial(_ends, own) for own in buckets) if len(bounds) else [{}]:
        earlier.append({group: totals[group] for group in ends})
        totals.update(ends)
    yield [
        partial(_summed, bucket, order, before, {group: totals[group] for group in before})
        for bucket, before in zip(buckets, earlier, strict=False)
    ]
    context.free(buckets)


def _sort_keys(table: pa.Table, order: Sequence[str]) -> np.ndarray:
    """A string of bytes for each row, which compares as its columns do."""
    columns = [table[name].to_numpy().astype(np.uint64) for name in order]
    return np.stack(columns, axis=1).astype(">u8").view(f"S{8 * len(order)}")[:, 0]


def _sample(sender: Rows, order: Sequence[str], step: int) -> np.ndarray:
    samples = [np.empty(0, "S1")]
    for table in sender():
        chance = scramble(table["number"].to_numpy().view(np.uint64))
        samples.append(_sort_keys(table.filter(chance % np.uint64(step) == 0), order))
    return np.concatenate(samples)


def _addressed(sender: Rows, order: Sequence[str], bounds: np.ndarray) -> Iterator[pa.Table]:
    for table in sender():
        yield table.append_column("key", [bounds.searchsorted(_sort_keys(table, order))])


def _ends(bucket: Bucket) -> dict[int, int]:
    """The sizes of its first and its last group, which are all that other buckets can share."""
    groups, sizes = (column.to_numpy() for column in bucket.read().select(["group", "size"]))
    return {int(end): int(sizes[groups == end].sum()) for end in (groups.min(), groups.max())}


def _summed(
    bucket: Bucket, order: Sequence[str], earlier: Mapping[int, int], totals: Mapping[int, int]
) -> Iterator[pa.Table]:
    table = bucket.read().drop_columns("key").combine_chunks()
    table = table.take(np.lexsort([table[name].to_numpy() for name in reversed(order)]))
    groups, sums = table["group"].to_numpy(), edges(table["size"].to_numpy())
    bounds = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))
    before = sums[:-1] - np.repeat(sums[bounds[:-1]], np.diff(bounds))
    total = np.repeat(np.diff(sums[bounds]), np.diff(bounds))
    for group, size in earlier.items():
        before[groups == group] += size
        total[groups == group] = totals[group]
    yield table.append_column("before", [before]).append_column("total", [total])

"""Makes ids unique. Two rows of a data file may have the same path, or the same text and none."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from codemill import Batch, Bucket, Context, Partition, Result
from codemill.toolkit import id_keys, short_id


def with_unique_ids(partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
    """The second and later documents with one id get their number among those hashed into it."""
    batches = context.batches(partitions)
    buckets = context.shuffle((partial(_counted, batch) for batch in batches), len(batches))
    return context.join(partitions, (partial(_repeated, bucket) for bucket in buckets), _renumbered)


def _counted(batch: Batch) -> Iterator[pa.Table]:
    """Each id of each partition once, so that no id can fill a bucket."""
    for table in batch.tables(["id"]):
        keys, firsts, counts = np.unique(
            id_keys(table["id"]), return_index=True, return_counts=True
        )
        yield pa.table({"key": keys, "number": table["number"].take(firsts), "count": counts})


def _repeated(bucket: Bucket) -> pa.Table:
    """For each id that repeats in or before a partition, how often it came before."""
    keys, numbers, counts = (column.to_numpy() for column in bucket.read().columns)
    order = np.argsort(keys, kind="stable")
    keys, numbers, counts = keys[order], numbers[order], counts[order]
    before = np.cumsum(counts) - counts
    earlier = before - before[keys.searchsorted(keys)]
    return pa.table({"number": numbers, "earlier": earlier}).filter(earlier + counts > 1)


def _renumbered(partition: Partition, repeated: pa.Table) -> Result:
    ids = partition.read(["id"])["id"].to_pylist()
    seen = {ids[row]: earlier for row, earlier in zip(*repeated.to_pydict().values(), strict=True)}
    for row, id in enumerate(ids):
        if id in seen:
            seen[id] += 1
            ids[row] = id if seen[id] == 1 else short_id(id, str(seen[id]))
    return Result({"id": ids})

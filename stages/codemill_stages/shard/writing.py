"""The tasks that write the shards and the index, once every segment has its place."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from codemill import Context, Partition, Shelf
from codemill.dataset import INDEX_FILE, ShardWriting, SplitFiles, deliver_table, shelve_table
from codemill.toolkit import edges, groups_of, starts
from codemill_stages.shard.index import Totals, index_rows, totals
from codemill_stages.shard.shuffling import Gather, Parcel, scatter

_GROUP_TOKENS = 20_000_000  # a task holds them twice


class Written(NamedTuple):
    files: dict[str, Any]
    #: Of the tokens and of the index, as values.
    digests: dict[str, str]
    totals: Sequence[Totals]


def write_all(
    partitions: Sequence[Partition],
    placed: np.ndarray,
    splits: Sequence[SplitFiles],
    formats: Sequence[str],
    index: tuple[bool, pa.Schema],
    context: Context,
) -> Written:
    """`index` says whether that has loss ranges, and which of the user's columns."""
    firsts, shelf = starts(partitions), context.shelf
    bounds = np.searchsorted(placed["document"], firsts)
    groups = groups_of(np.diff(edges(placed["length"])[bounds]), _GROUP_TOKENS, context.workers)

    def sorting(number: int, group: slice) -> Callable[[], Any]:
        own = placed[bounds[group.start] : bounds[group.stop]].copy()
        own["document"] -= np.uint32(firsts[group.start])
        return partial(_sort, partitions[group], own, *index, shelf, number)

    sorted_groups = context.call(sorting(*it) for it in enumerate(groups))
    parcels = defaultdict(list)
    for shard, parcel in (it for own, _ in sorted_groups for it in own.items()):
        parcels[shard].append(parcel)
    shards = [
        [Gather(it, number, parcels[it.name, number], shelf) for number in range(len(it.sizes))]
        for it in splits
    ]
    writing = ShardWriting({name: name for name in formats}, splits, shards, context.outbox)
    parts = [f"index-{number}" for number in range(len(groups))]
    tasks: list[Callable[[], Any]] = [
        *writing.tasks(),
        partial(deliver_table, shelf, parts, context.outbox, INDEX_FILE),
    ]
    results: list[Any] = context.call(tasks)
    index_digest, index_file = results.pop()
    tokens_digest, files = writing.finish(results)
    digests = {"tokens": tokens_digest, "index": index_digest}
    return Written(files | index_file, digests, [it for _, it in sorted_groups])


def _sort(
    partitions: Sequence[Partition],
    placed: np.ndarray,
    has_ranges: bool,
    carried: pa.Schema,
    shelf: Shelf,
    number: int,
) -> tuple[dict[tuple[str, int], Parcel], Totals]:
    index = index_rows(partitions, placed, has_ranges, carried)
    shelve_table(shelf, f"index-{number}", index)
    return scatter(partitions, placed, has_ranges, shelf, f"ids-{number}"), totals(index)

"""Near-copies within a run, in rounds that workers share.

1. Documents meet by the range of their band keys, and those with a key in common are linked.
2. The links make connected components, which are dealt out whole.
3. The documents in components are shingled, and sent to the task that has their component.
4. Each task goes through its documents in order of priority.

No bucket spans two components, so the result is that of one pass over all documents.
"""

from collections.abc import Sequence
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from codemill import Context, Shelf
from codemill.toolkit import Ints, edges
from codemill_stages._shared import shingles
from codemill_stages.dedup import minhash, shuffle
from codemill_stages.dedup.components import Components
from codemill_stages.dedup.matching import ShingleSet, near_duplicates, shingle_sets
from codemill_stages.dedup.shuffle import Batch, Inbox, Numbers, Sent
from codemill_stages.dedup.verdicts import by_priority, joined, names, verdicts

#: In one task, at least and at most.
KEY_SHARE = 200_000, 2_000_000
_CANDIDATE_SHARE = 300, 50_000
#: Shingle sets beyond this wait in a file of the worker's own.
_SPOOL_BYTES = 100_000_000
_FACTS = ("source", "repo", "path", "minhash")


class Likeness(NamedTuple):
    """What makes a near-copy."""

    threshold: float
    ngram: int


def near_copies(
    batches: Sequence[Batch], likeness: Likeness, sources: pa.Array, context: Context
) -> pa.Table:
    """Of documents that have a signature, and among which are no exact copies."""
    if not batches:
        return joined([])
    shelf, width = context.shelf, minhash.band_width(likeness.threshold)
    keys = sum(len(it.numbers) for it in batches) * (minhash.PERMUTATIONS // width)
    shares = shuffle.share_count(keys, context.workers, *KEY_SHARE)
    sent = context.call(partial(_send_keys, it, width, shares, shelf) for it in batches)
    inboxes = shuffle.inboxes(shelf, sent).items()
    links = context.call(partial(_link, inbox, f"links-{share}") for share, inbox in inboxes)

    count = int(batches[-1].numbers[-1]) + 1
    [(candidates, owners)] = context.call([partial(_deal, links, count, context.workers, shelf)])
    sent = context.call(
        partial(_send_sets, it, owners[candidates.searchsorted(it.numbers)], likeness.ngram, shelf)
        for it in shuffle.holding(batches, candidates)
    )
    match = partial(_match, threshold=likeness.threshold, sources=sources)
    return joined(context.call(partial(match, it) for it in shuffle.inboxes(shelf, sent).values()))


def _send_keys(batch: Batch, width: int, shares: int, shelf: Shelf) -> Sent:
    keys, rows = minhash.band_keys(minhash.stored(batch.read(["minhash"])), width)
    table = pa.table({"key": keys, "number": batch.numbers.astype(np.uint32)[rows]})
    return shuffle.send(shelf, f"keys-{batch.name}", table, shuffle.key_range(keys, shares), shares)


def _link(inbox: Inbox, name: str) -> str:
    """Shelve each pair of documents that are next to each other in a bucket, once."""
    keys, numbers = map(np.asarray, inbox.read().columns)
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    pairs = np.sort(np.stack([numbers[order[same]], numbers[order[same + 1]]], axis=1))
    inbox.shelf.put(name, np.unique(pairs.view(np.uint64)).tobytes())
    return name


def _deal(links: Sequence[str], count: int, workers: int, shelf: Shelf) -> tuple[Numbers, Ints]:
    """The documents that are linked to any other, and the share that gets each."""
    components = Components(count)
    for name in links:
        components.join(*np.frombuffer(shelf.get(name), np.uint32).reshape(-1, 2).T)
    roots = components.roots()
    sizes = np.bincount(roots)
    candidates = np.flatnonzero(sizes[roots] > 1)
    before = edges(np.where(sizes > 1, sizes, 0))[roots[candidates]]
    shares = shuffle.share_count(len(candidates), 2 * workers, *_CANDIDATE_SHARE)
    return candidates, before * shares // max(len(candidates), 1)


def _send_sets(batch: Batch, owners: Ints, ngram: int, shelf: Shelf) -> Sent:
    facts, sets = [], list[ShingleSet]()
    for table in batch.tables([*_FACTS, *shingles.COLUMNS]):
        facts.append(table.select(_FACTS))
        sets += shingle_sets(shingles.comparable_rows(table), ngram)
    column = pa.LargeListArray.from_arrays(edges([len(it) for it in sets]), np.concatenate(sets))
    del sets
    table = pa.concat_tables(facts).append_column("number", [batch.numbers])
    table = table.append_column("shingles", column)
    return shuffle.send(shelf, f"sets-{batch.name}", table, owners, int(owners.max()) + 1)


def _match(inbox: Inbox, threshold: float, sources: pa.Array) -> pa.Table:
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        facts, lengths = [], []
        for part in inbox:
            sets = part["shingles"].combine_chunks()
            spool.write(np.asarray(sets.flatten()).data)
            lengths.append(np.diff(sets.offsets))
            facts.append(part.drop_columns("shingles").take(np.arange(len(part))))  # as a copy
        table, bounds = pa.concat_tables(facts), 4 * edges(np.concatenate(lengths))

        def shingles_of(row: int) -> ShingleSet:
            spool.seek(bounds[row])
            return np.frombuffer(spool.read(bounds[row + 1] - bounds[row]), np.uint32)

        signatures, order = minhash.stored(table), by_priority(table, sources)
        buckets = minhash.buckets(signatures, order, minhash.band_width(threshold))
        matches = near_duplicates(order, buckets, signatures, shingles_of, threshold)
        found = np.fromiter(matches, [("removed", int), ("kept", int), ("similarity", np.float32)])
    removed, kept = (table.take(found[it].copy()) for it in ("removed", "kept"))
    return verdicts(removed["number"], kept["number"], names(kept), found["similarity"].copy())

"""Copies of an earlier version's documents.

All of those count as kept, so each new document is judged on its own: its keys are looked up in
the version's index, and it is compared with the few documents that have most of them.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from codemill import Context, Dataset, Shelf
from codemill.toolkit import Ints, counting_up
from codemill_stages._shared import shingles
from codemill_stages.dedup import shuffle
from codemill_stages.dedup.index import EXACT, Documents, Index, Range, Scheme
from codemill_stages.dedup.matching import TRIES, jaccard, shingle_sets
from codemill_stages.dedup.near import KEY_SHARE
from codemill_stages.dedup.shuffle import Batch, Inbox, Sent
from codemill_stages.dedup.verdicts import joined, verdicts

#: A shared band is one vote for a pair, and a shared hash outweighs them all.
_EXACT_VOTES = 1000


def earlier_copies(
    batches: Sequence[Batch], dataset: Dataset, scheme: Scheme, threshold: float, context: Context
) -> pa.Table:
    index, shelf, version = Index.of(dataset, scheme, context), context.shelf, dataset.version
    keys = sum(len(it.numbers) for it in batches) * scheme.keys_each
    per_range = -(-shuffle.share_count(keys, context.workers, *KEY_SHARE) // len(index.ranges))
    sent = context.call(
        partial(
            _send_keys, it, scheme, per_range * len(index.ranges), shelf, f"{version}-{it.name}"
        )
        for it in batches
    )
    firsts = np.array([it.firsts[0] for it in batches])
    sent = context.call(
        partial(
            _look_up, inbox, index.ranges[share // per_range], firsts, f"{version}-hits-{share}"
        )
        for share, inbox in shuffle.inboxes(shelf, sent).items()
    )
    judge = partial(_judge, index.documents, version, scheme.ngram, threshold)
    hits = shuffle.inboxes(shelf, sent).items()
    return joined(context.call(partial(judge, batches[place], inbox) for place, inbox in hits))


def _send_keys(batch: Batch, scheme: Scheme, shares: int, shelf: Shelf, name: str) -> Sent:
    keys, rows = scheme.keys(batch.read(["text_sha256", "source_sha256", "prompt", "minhash"]))
    table = pa.table({"key": keys, "number": batch.numbers.astype(np.uint32)[rows]})
    return shuffle.send(shelf, name, table, shuffle.key_range(keys, shares), shares)


def _look_up(inbox: Inbox, known: Range, firsts: Ints, name: str) -> Sent:
    """Send each batch the pairs of its documents with earlier ones."""
    keys, numbers = map(np.asarray, inbox.read().columns)
    places, addresses = known.find(keys)
    votes = np.where(keys[places] & EXACT, _EXACT_VOTES, 1)
    pairs = _summed(pa.table({"number": numbers[places], "address": addresses, "votes": votes}))
    owners = firsts.searchsorted(np.asarray(pairs["number"]), side="right") - 1
    return shuffle.send(inbox.shelf, name, pairs, owners, len(firsts))


def _summed(pairs: pa.Table) -> pa.Table:
    total = pairs.group_by(["number", "address"], use_threads=False).aggregate([("votes", "sum")])
    return total.rename_columns({"votes_sum": "votes"})


def _likeliest(pairs: pa.Table) -> tuple[Ints, Ints, Ints]:
    """For each document, its one exact match or a few likely ones. They come by address."""
    numbers, addresses, votes = (
        np.asarray(pairs[it], np.int64) for it in ("number", "address", "votes")
    )
    order = np.lexsort((addresses, -votes, numbers))
    _, firsts, counts = np.unique(numbers[order], return_index=True, return_counts=True)
    tries = np.where(votes[order[firsts]] >= _EXACT_VOTES, 1, TRIES)
    order = order[counting_up(counts) < np.repeat(tries, counts)]
    order = order[np.argsort(addresses[order], kind="stable")]
    return numbers[order], addresses[order], votes[order]


def _judge(
    documents: Documents, version: str, ngram: int, threshold: float, batch: Batch, inbox: Inbox
) -> pa.Table:
    numbers, addresses, votes = _likeliest(_summed(inbox.read()))
    is_exact = votes >= _EXACT_VOTES
    doubtful = batch.only(np.unique(numbers[~is_exact]))
    texts = map(shingles.comparable_rows, doubtful.tables(shingles.COLUMNS))
    sets = (it for own in texts for it in shingle_sets(own, ngram))
    own_sets = dict(zip(doubtful.numbers.tolist(), sets, strict=True))

    def compared() -> Iterator[tuple[str, float]]:
        pair = 0
        for block in documents.at(addresses):
            own = slice(pair, pair := pair + len(block))
            theirs = shingle_sets(block["text"].filter(~is_exact[own]).to_pylist(), ngram)
            for name, number in zip(block["name"].to_pylist(), numbers[own].tolist(), strict=True):
                yield (
                    name,
                    jaccard(own_sets[number], next(theirs)) if number in own_sets else np.nan,
                )

    best: dict[int, tuple[str, float]] = {}
    for number, (name, similarity) in zip(numbers.tolist(), compared(), strict=True):
        closer = number not in best or similarity > best[number][1]
        if closer and (np.isnan(similarity) or similarity >= threshold):
            best[number] = f"{name} in version {version}", similarity
    originals, similarities = ([it[n] for it in best.values()] for n in (0, 1))
    return verdicts(list(best), [-1] * len(best), originals, similarities)

"""Copies of an earlier version's documents.

All of those count as kept, so each new document is judged on its own: its keys are looked up in
the version's index, and it is compared with the few documents that have most of them.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Bucket
from codemill_stages.dedup import candidates, index, minhash, samples, similarity
from codemill_stages.dedup.exact import exact_keys
from codemill_stages.dedup.homes import Home, Homes, Rows, Sender, request
from codemill_stages.dedup.index import Index


def earlier_copies(homes: Homes, known: Index, ngram: int, threshold: float) -> Iterator[Sender]:
    """Tasks that give the `MATCHES` of the documents that go."""
    looking = (partial(index.look_up, own) for own in known.ranges)
    leaders = homes.exchange(homes.tasks(_offer), homes.documents * homes.bands, *looking)
    pairs = homes.send(_pair, leaders)
    sending = (partial(index.send_documents, piece) for piece in known.pieces)
    others = homes.exchange(homes.tasks(request, pairs), 0, *sending)
    return homes.tasks(partial(_judge, ngram, threshold), pairs, others)


def _keys(home: Home) -> pa.Table:
    signed = home.batch.partitions[0].columns & {minhash.BANDS}  # not by an earlier `dedup`
    table = home.batch.read(["text_sha256", "source_sha256", "prompt", *signed])
    hashes = table["text_sha256"], pc.coalesce(table["source_sha256"], table["text_sha256"])
    exact = np.column_stack([exact_keys(own, table["prompt"])[:, 0] for own in hashes])
    bands = minhash.stored(table) if signed else None
    return index.keyed(exact, bands, np.asarray(table["number"]))


def _offer(home: Home) -> pa.Table:
    keys = pc.unique(_keys(home)["key"])
    return pa.table({"key": keys, "home": home.column(len(keys))})


def _pair(home: Home, replies: Bucket) -> pa.Table:
    """Pair each document with its exact copies, which are the true `kind`, or else likely ones."""
    keys, numbers = map(np.asarray, _keys(home).columns)
    places, rows = candidates.leaders_of(keys, leaders := replies.read())
    numbers, is_exact = numbers[places], np.asarray(leaders["band"]) & index.EXACT != 0
    is_wanted = is_exact[rows] | ~np.isin(numbers, numbers[is_exact[rows]])
    return home.keep(candidates.likeliest(numbers[is_wanted], rows[is_wanted], leaders, is_exact))


def _judge(ngram: int, threshold: float, home: Home, paired: Bucket, others: Bucket) -> Rows:
    pairs, found = paired.read(), [similarity.MATCHES.empty_table()]
    copies, pairs = pairs.filter(pairs["kind"]), pairs.filter(pc.invert(pairs["kind"]))
    for table in others:
        names = table["name"].take(pc.index_in(copies["other"], table["number"]))
        columns = [copies["number"], copies["other"], names, pa.nulls(len(names))]
        found.append(pa.table(columns, schema=similarity.MATCHES).filter(pc.is_valid(names)))
    if len(pairs):
        own = pa.concat_tables(
            pa.table({"number": table["number"], **similarity.shingle_sets(table, ngram)})
            for table in home.tables(samples.COLUMNS, np.unique(pairs["number"]))
        )
        found.append(similarity.matches(own, pairs, others, threshold))
    return similarity.closest(pa.concat_tables(found))

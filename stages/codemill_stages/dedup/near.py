"""Near-copies within a run.

The documents that share a band with any other are settled in *waves*. In each, a document that
is still *open* is compared with a few leaders of its bands. If it resembles none, it is kept. If it
resembles one that is kept, it is removed. Otherwise it stays open for the next wave, in which the
removed ones no longer lead. So no document goes for resembling one that itself has gone.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Bucket
from codemill.toolkit import Ints, Keys, edges
from codemill_stages.dedup import candidates, minhash, samples, similarity
from codemill_stages.dedup.candidates import PRIORITY, SLOTS
from codemill_stages.dedup.homes import Home, Homes, Rows, among, request, requested

#: After so many waves, documents lead in the order of their ids, which is random. By priority, a
#: chain in which each document resembles the next would take a wave for every link.
_ORDERED_WAVES = 6

Waves = list[list[Bucket]]


def near_copies(homes: Homes, exact: list[Bucket], ngram: int, threshold: float) -> Waves:
    """For each wave and each home, the `MATCHES` of the documents that go."""
    free, removed = homes.context.free, []
    offering = homes.tasks(_offer_bands, exact, always=True)
    shared = homes.exchange(offering, homes.documents * homes.bands // 2, _tell_shared)
    state = homes.send(partial(_prepare, ngram), shared, exact)
    free(shared)
    for wave in count():
        order = ("is_open", *(PRIORITY if wave < _ORDERED_WAVES else ["id"]))
        reply = partial(candidates.tell_leaders, order, SLOTS, ["number", "home", "is_open"])
        offering = homes.tasks(partial(_offer_leaders, order), state)
        leaders = homes.exchange(offering, 2 * homes.bands * sum(map(len, state)), reply)
        pairs = homes.send(_pair, leaders, state)
        free(leaders)
        if not any(map(len, pairs)):
            break
        requests = homes.send(request, pairs)
        others = homes.send(_send_shingles, requests, state)
        matches = homes.send(partial(_compare, threshold), pairs, state, others)
        kept = homes.send(_tell_kept, requests, matches)
        removed.append(homes.send(_remove, matches, kept))
        state, done = homes.send(_next, state, matches, removed[-1], requests), state
        free([*done, *pairs, *requests, *others, *matches, *kept])
    free(state)
    return removed


def _bands(home: Home, exact: Bucket) -> tuple[Ints, Keys]:
    """The numbers and the bands of the documents that have a token, and are no exact copies."""
    table = home.batch.read([minhash.BANDS])
    keys = minhash.stored(table)
    rows = np.flatnonzero((keys[:, 0] != 0) & ~np.asarray(among(table["number"], exact)))
    return home.batch.first + rows, keys[rows]


def _offer_bands(home: Home, exact: Bucket) -> pa.Table:
    keys = np.sort(_bands(home, exact)[1], axis=None)
    keys = np.append(keys[:2], keys[2:][keys[2:] != keys[:-2]])  # twice is as good as more often
    return pa.table({"key": keys, "home": home.column(len(keys))})


def _tell_shared(offers: Bucket) -> pa.Table:
    table = offers.read()
    keys = np.sort(table["key"])
    table = table.filter(pc.is_in(table["key"], pa.array(keys[1:][keys[1:] == keys[:-1]])))
    return table.rename_columns({"key": "band", "home": "key"})


def _prepare(ngram: int, home: Home, shared: Bucket, exact: Bucket) -> Iterator[pa.Table]:
    """The state of the first wave: all that is needed of each document that shares a band."""
    numbers, keys = _bands(home, exact)
    is_shared = np.asarray(pc.is_in(keys.ravel(), shared.read()["band"])).reshape(keys.shape)
    rows, done = np.flatnonzero(counts := is_shared.sum(axis=1)), 0
    bands = pa.LargeListArray.from_arrays(edges(counts[rows]), keys[is_shared])
    for table in home.tables(["id", "source", "repo", *samples.COLUMNS], numbers[rows]):
        columns = {
            **similarity.shingle_sets(table, ngram),
            "id": table["id"],
            "bands": bands[done : (done := done + len(table))],
            "is_open": np.ones(len(table), bool),
        }
        yield home.keep(pa.table(home.priorities(table) | columns))


def _members(state: pa.Table) -> tuple[Ints, Keys]:
    """For each band of each document, the document's row and the band's key."""
    bands = state["bands"].combine_chunks()
    return np.asarray(bands.value_parent_indices()), np.asarray(bands.flatten())


def _offer_leaders(order: Sequence[str], home: Home, state: Bucket) -> pa.Table:
    rows, keys = _members(table := state.read())
    members = table.select([*dict.fromkeys([*order, "number", "home"])]).take(rows)
    return candidates.first_few(members.append_column("key", [keys]), order, SLOTS)


def _pair(home: Home, replies: Bucket, state: Bucket) -> pa.Table:
    """Pair each open document with a few kept leaders, and a few open ones that come before it."""
    leaders, table = replies.read(), state.read().select(["number", "bands", "is_open"])
    owners, keys = _members(table := table.filter(table["is_open"]))
    places, rows = candidates.leaders_of(keys, leaders)
    numbers = np.asarray(table["number"])[owners[places]]
    positions, own = np.asarray(leaders["position"])[rows], np.full(len(keys), SLOTS, np.int8)
    is_itself = np.asarray(leaders["number"])[rows] == numbers
    own[places[is_itself]] = positions[is_itself]
    numbers, rows = numbers[is_before := positions < own[places]], rows[is_before]
    return home.keep(candidates.likeliest(numbers, rows, leaders, leaders["is_open"]))


def _send_shingles(home: Home, requests: Bucket, state: Bucket) -> Iterator[pa.Table]:
    return requested(state.read().select(["number", "name", "shingles"]), requests)


def _compare(threshold: float, home: Home, pairs: Bucket, state: Bucket, others: Bucket) -> Rows:
    return home.keep(similarity.matches(state.read(), pairs.read(), others, threshold))


def _tell_kept(home: Home, requests: Bucket, matches: Bucket) -> Rows:
    numbers = home.batch.first + np.arange(len(home.batch))
    kept = np.setdiff1d(numbers, matches.read()["number"])
    return requested(pa.table({"number": kept}), requests)


def _remove(home: Home, matches: Bucket, kept: Bucket) -> pa.Table:
    table = matches.read()
    return similarity.closest(table.filter(among(table["other"], kept)))


def _next(home: Home, state: Bucket, matches: Bucket, removed: Bucket, requests: Bucket) -> Rows:
    """The next state: the open documents, and the kept ones that any has just been paired with."""
    table = state.read()
    is_open, is_gone, is_wanted = (
        np.asarray(among(table["number"], bucket)) for bucket in (matches, removed, requests)
    )
    table = table.drop_columns("is_open").append_column("is_open", [is_open])
    return table.filter((is_open | is_wanted) & ~is_gone)

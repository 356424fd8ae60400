"""Finds the templates that different documents fill in, so that those count for nothing.

The documents that share a band are a *crowd*, and a few of them, picked at random, are its
*witnesses*. Copies of one text are edited in different places, so each lacks some of the shingles
that all the others have. Documents that fill in a template all differ in the same places, so they
lack none. A template is then treated as a sample's prompt is. What is left of each document gets
bands of its own, by which its near-copies are found, and any further template within the first.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import Bucket
from codemill.syntax import lexemes
from codemill.toolkit import Hashes, Ints, Shingles, edges, is_in, runs_of
from codemill_stages._shared.file_kinds import LICENSE_NAME
from codemill_stages._shared.shingles import without_headers
from codemill_stages.dedup import candidates, minhash, samples
from codemill_stages.dedup.homes import Home, Homes, Sent, among, request
from codemill_stages.dedup.similarity import PARTS, send_shingles, views

#: The fewest documents in a crowd, and the most witnesses.
CROWD, WITNESSES = 3, 8
_LEVELS = 8  # of templates within templates; a common phrase may take up one
_BANDS = 42  # narrower than usual, so that even three documents are likely to share one
#: A few rows that are only code are more likely variants of one file than samples.
_CROWD_OF_CODE = 12
#: What a crowd's documents must have of their own in all. One changed word is five shingles.
_LEAST_OWN = 20
#: One that fills in a template has so many shingles of its own for each that it lacks.
_OWN_FOR_LACKING = 4
HELD_BYTES = 64_000_000  # of witnesses at a time
_LICENCE_FILE = rf"(?i)(?:{LICENSE_NAME})[^/:]*$"  # and no data file's row
#: A line that is no comment, and has six words in a row or a run of letters beyond ASCII.
_SENTENCE = r"(?m)^[^\s/#*].*(?:(?:[a-zA-Z]+,? ){5}[a-zA-Z]|(?:[^\x00-\x7f] ?){8})"


def least_crowds(table: pa.Table, in_crowd: NDArray[np.bool_]) -> NDArray[np.int8]:
    """For each document, the smallest crowd in which a template is sought, or 0 for none.

    A licence, or a file that is mostly code, is a near-copy wherever it differs. Code is looked
    at only if it is `in_crowd` by its first bands.
    """
    is_text = samples.is_row(table) | np.asarray(pc.is_in(table["language"], pa.array(["text"])))
    is_licence = np.asarray(pc.match_substring_regex(samples.files_of(table), _LICENCE_FILE))
    least, rows = np.zeros(len(table), np.int8), np.flatnonzero(is_text & ~is_licence)
    has_prose = pc.match_substring_regex(table["text"].take(rows), _SENTENCE)
    least[rows] = np.where(has_prose, CROWD, _CROWD_OF_CODE * in_crowd[rows])
    files = table.take(rows := np.flatnonzero(in_crowd & ~is_text))
    for row, text, language in zip(rows, without_headers(files), files["language"], strict=True):
        spans = lexemes(text, language.as_py())
        if 2 * sum(end - start for kind, start, end in spans if kind == "comment") > len(text):
            least[row] = CROWD
    return least


def discount_all(homes: Homes, state: Sent) -> list[Sent]:
    """The state with the templates in `parts`, and with more `bands`."""
    return [_searched(_LEVELS, homes, state, homes.send(_eligible, state))]


def discounted(documents: pa.Table, pairs: pa.Table, others: Bucket) -> tuple[pa.Table, Ints]:
    """The documents with their templates made prompts, and the rows that had one.

    `pairs` gives a document's `number` with its `crowd`, that one's `size` and each `other` in it.
    """
    rows = np.asarray(pc.index_in(pairs["number"], documents["number"]))
    least = np.asarray(documents["least_crowd"])[rows]
    pairs = pairs.append_column("row", [rows]).filter((least > 0) & (least <= pairs["size"]))
    sets, parts = views(documents["shingles"]), views(documents["parts"])
    changed: list[int] = []
    for members, template in _templates(pairs.sort_by("crowd"), others):
        changed += members
        for row in members:
            old = parts[row] if len(parts[row]) else np.ones(len(sets[row]), np.int32)
            parts[row] = old - (old & is_in(sets[row], template))
    return _with(documents, "parts", pa.array(parts, PARTS)), np.array(changed, np.int64)


def _templates(pairs: pa.Table, others: Bucket) -> Iterator[tuple[set[int], Hashes]]:
    """The rows in each crowd that has a template, and its shingles."""
    rows, numbers, sizes = (np.asarray(pairs[name]) for name in ("row", "other", "size"))
    crowds = runs_of(np.asarray(pairs["crowd"]))
    for first in range(passes := others.nbytes // HELD_BYTES + 1):
        some = [(crowd, set(numbers[crowd].tolist())) for crowd in crowds[first::passes]]
        sets: dict[int, Hashes] = {}
        wanted = pa.array(chain(*(witnesses for _, witnesses in some)), pa.int64())
        for table in (table.filter(pc.is_in(table["number"], wanted)) for table in others):
            sets |= dict(zip(table["number"].to_pylist(), views(table["shingles"]), strict=True))
        for crowd, witnesses in some:
            if len(template := _template([sets[one] for one in witnesses], sizes[crowd.start])):
                yield set(rows[crowd].tolist()), template


def _template(sets: list[Hashes], crowd_size: int) -> Hashes:
    """What all the witnesses but one have, if half of them fill that in, and else nothing."""
    hashes, counts = np.unique(np.concatenate(sets), return_counts=True)
    common = hashes[counts >= len(sets) - 1]
    held = np.array([np.count_nonzero(is_in(common, one)) for one in sets])
    own, lacking = [*map(len, sets)] - held, len(common) - held
    fills = (own >= _OWN_FOR_LACKING * lacking) & (own * crowd_size >= _LEAST_OWN)
    return common if 2 * fills.sum() >= len(sets) >= CROWD else common[:0]


def _eligible(home: Home, state: Bucket) -> pa.Table:
    table = (table := state.read()).filter(pc.greater(table["least_crowd"], 0))
    return _signed(table, views(table["shingles"]))


def _searched(levels: int, homes: Homes, state: Sent, chosen: Sent) -> Sent:
    """The state, with what a search finds among the chosen part of it."""
    if not levels or not any(map(len, chosen)):
        return state
    (found,) = homes.solve(partial(_search, levels), chosen)
    merged = homes.send(_merge, state, found)
    homes.free([*state, *chosen, *found])
    return merged


def _search(levels: int, homes: Homes, state: Sent) -> list[Sent]:
    """The documents that fill in a template, with only the bands of what is left of them."""
    leaders = candidates.leaders_by(homes, state, ["id"], WITNESSES)
    pairs = homes.send(_pair, leaders, state)
    others = homes.send(send_shingles, requests := homes.send(request, pairs), state)
    found = homes.send(_discount, pairs, state, others)
    homes.free([*leaders, *pairs, *requests, *others])
    return [_searched(levels - 1, homes, found, found)]


def _pair(home: Home, replies: Bucket, state: Bucket) -> pa.Table:
    """Pair each document with the witnesses of its largest crowd."""
    owners, keys = candidates.members(table := state.read().select(["number", "bands"]))
    firsts = (leaders := replies.read()).filter(pc.equal(leaders["position"], 0))
    sizes = np.asarray(firsts["size"].take(pc.index_in(keys, firsts["band"])).fill_null(0))
    places = np.lexsort((keys, -sizes, owners))[np.diff(owners, prepend=-1) > 0]
    places = places[sizes[places] >= CROWD]
    chosen, rows = candidates.leaders_of(keys[places], leaders)
    columns = leaders.select(["number", "home", "band", "size"]).take(rows).columns
    columns.append(table["number"].take(owners[places][chosen]))
    return home.keep(pa.table(columns, ["other", "other_home", "crowd", "size", "number"]))


def _discount(home: Home, pairs: Bucket, state: Bucket, others: Bucket) -> pa.Table:
    table = pa.Table.take(*discounted(state.read(), pairs.read(), others))
    both = zip(views(table["shingles"]), views(table["parts"]), strict=True)
    return _signed(table, [hashes[parts % 2 == 1] for hashes, parts in both])


def _signed(table: pa.Table, sets: list[Hashes]) -> pa.Table:
    """The documents with the `bands` of these shingles."""
    hashes = np.concatenate([np.empty(0, np.uint32), *sets])
    keys = minhash.band_keys(Shingles(hashes, edges([*map(len, sets)])), _BANDS)
    column = pa.LargeListArray.from_arrays(edges((keys != 0).sum(axis=1)), keys[keys != 0])
    return _with(table, "bands", column)


def _merge(home: Home, state: Bucket, found: Bucket) -> list[pa.Table]:
    old, new = state.read(), found.read()
    earlier = old["bands"].take(pc.index_in(new["number"], old["number"]))
    bands = pa.array(map(np.union1d, views(earlier), views(new["bands"])), earlier.type)
    return [old.filter(~among(old["number"], found)), _with(new, "bands", bands)]


def _with(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)

"""Decides which candidates are near-copies, by the exact Jaccard similarity of their shingles."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Bucket, Drop, Partition, Result
from codemill.reasons import copy_of
from codemill.toolkit import Hashes, edges, in_groups, shingles_of
from codemill_stages._shared import shingles
from codemill_stages._shared.shingles import find
from codemill_stages.dedup import samples
from codemill_stages.dedup.homes import Home, requested

#: A document, the other that it is a copy of, and that one's name. The similarity is null if the
#: copy is exact, and the version if the other is in this run.
MATCHES = pa.schema(
    {"number": "int64", "other": "int64", "original": "string"}
    | {"similarity": "float32", "version": "string"}
)
PARTS = pa.large_list(pa.int32())


def shingle_sets(table: pa.Table, ngram: int) -> dict[str, pa.Array]:
    """Two columns: the sorted `shingles`, and for a sample the `parts` where each first occurs."""
    texts = shingles.without_headers(table)
    split = samples.parts_of(table, texts)
    for row, own in split.items():
        texts[row] = b"\n".join(own)
    values, sizes = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for hashes, bounds in in_groups(texts, ngram):
        for start, end in pairwise(bounds.tolist()):
            hashes[start:end].sort()
        is_first = np.append(hashes != np.roll(hashes, 1), True)
        is_first[bounds] = True
        values.append(hashes[is_first[:-1]])
        sizes.append(np.diff(np.flatnonzero(is_first).searchsorted(bounds)))
    column = pa.LargeListArray.from_arrays(edges(np.concatenate(sizes)), np.concatenate(values))

    parts = [None] * len(table)
    counts = map(len, shingles_of([part for own in split.values() for part in own], 1))
    for row, hashes in zip(split, shingles_of([texts[row] for row in split], ngram), strict=True):
        # A shingle belongs to the part that has its last token.
        ends = np.cumsum([next(counts) for _ in split[row]])
        lasts = np.minimum(np.unique(hashes, return_index=True)[1] + ngram, ends[-1])
        parts[row] = ends.searchsorted(lasts)
    return {"shingles": column, "parts": pa.array(parts, PARTS)}


def send_shingles(home: Home, requests: Bucket, state: Bucket) -> Iterator[pa.Table]:
    return requested(state.read().select(["number", "name", "shingles"]), requests)


def matches(
    own: pa.Table, pairs: pa.Table, others: Iterable[pa.Table], threshold: float
) -> pa.Table:
    """Those `pairs` of a `number` in `own` and an `other` in `others` that are near-copies."""
    pairs, found = pairs.sort_by("other"), [MATCHES.empty_table()]
    rows = np.asarray(pc.index_in(pairs["number"], own["number"]))
    sets, parts = views(own["shingles"]), views(own["parts"])

    def similarity(row: int, other: Hashes) -> float:
        (both := np.concatenate([sets[row], other])).sort(kind="stable")
        shared = int(np.count_nonzero(both[1:] == both[:-1]))
        if (jaccard := shared / max(len(both) - shared, 1)) < threshold or not len(parts[row]):
            return jaccard
        return jaccard * samples.repeats(sets[row], parts[row], other, threshold)

    for table in others:
        places, paired = find(np.asarray(pairs["other"]), np.asarray(table["number"]))
        theirs = map(views(table["shingles"]).__getitem__, places.tolist())
        values = np.fromiter(map(similarity, rows[paired].tolist(), theirs), float)
        columns = pairs.select(["number", "other"]).take(paired).columns
        columns += table["name"].take(places), values.astype(np.float32), pa.nulls(len(values))
        found.append(pa.table(columns, schema=MATCHES).filter(values >= threshold))
    return pa.concat_tables(found)


def closest(found: pa.Table) -> pa.Table:
    """For each document, its most similar match."""
    order = [("number", "ascending"), ("similarity", "descending"), ("other", "ascending")]
    found = found.sort_by(order)
    return found.take(np.unique(found["number"], return_index=True)[1])


def as_drops(names_earlier: bool, partition: Partition, matches: pa.Table) -> Result:
    """The ledger's words for matches."""
    drops = {}
    columns = (matches[name].to_pylist() for name in ("row", "original", "similarity", "version"))
    for row, name, similarity, version in zip(*columns, strict=True):
        original = "a document" if version and not names_earlier else name
        reason = "duplicate" if similarity is None else "near duplicate"
        drops[row] = Drop(reason, copy_of(original, version, similarity))
    return Result(drops=drops)


def views(column: pa.ChunkedArray) -> list[Hashes]:
    """A view of each row of a list column. A null is empty."""
    views = []
    for chunk in column.chunks:
        values, bounds = np.asarray(chunk.values), np.asarray(chunk.offsets).tolist()
        views += [values[start:end] for start, end in pairwise(bounds)]
    return views

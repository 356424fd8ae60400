"""Decides which candidates are near-duplicates, by their exact Jaccard similarity."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from codemill_stages._shared import shingles
from codemill_stages.dedup.minhash import PERMUTATIONS, Signatures

ShingleSet = NDArray[np.uint32]

_SLOTS = 4  # kept documents that a bucket remembers; this bound is what makes the time linear
_SLACK = 0.15  # an estimate from signatures is this far too low once in five thousand times
TRIES = 6  # exact comparisons for one document


def shingle_sets(texts: Sequence[bytes], ngram: int) -> Iterator[ShingleSet]:
    """Of texts that have a token."""
    for hashes in shingles.each(texts, ngram):
        (values := (hashes >> np.uint64(32)).astype(np.uint32)).sort()
        yield np.compress(np.append(True, values[1:] != values[:-1]), values)


def jaccard(a: ShingleSet, b: ShingleSet) -> float:
    """Of two sorted sets."""
    (both := np.concatenate([a, b])).sort(kind="stable")
    shared = int(np.count_nonzero(both[1:] == both[:-1]))
    return shared / max(len(both) - shared, 1)


def near_duplicates(
    documents: NDArray[np.intp],
    buckets: NDArray[np.int32],
    signatures: Signatures,
    shingles_of: Callable[[int], ShingleSet],
    threshold: float,
) -> Iterator[tuple[int, int, float]]:
    """Yield (removed, kept, similarity), going through the documents in order of priority.

    A document is compared only with those that are already kept. Unlike a union of clusters, this
    never removes a file for resembling one that merely resembles the survivor.
    """
    # On a few dozen numbers at a time, plain Python is several times as fast as NumPy.
    kept, rows = _Kept(buckets), signatures.ravel().data
    enough = (threshold - _SLACK) * PERMUTATIONS

    def signature(document: int) -> int:
        return int.from_bytes(rows[document * PERMUTATIONS : (document + 1) * PERMUTATIONS])

    def match(document: int, others: Iterable[int]) -> tuple[int, float] | None:
        own = signature(document)
        agreement = {it: (own ^ signature(it)).to_bytes(PERMUTATIONS).count(0) for it in others}
        close = (it for it in agreement if agreement[it] >= enough)
        if not (tries := sorted(close, key=agreement.__getitem__, reverse=True)[:TRIES]):
            return None
        own_set = shingles_of(document)
        similar = ((other, jaccard(own_set, shingles_of(other))) for other in tries)
        return next((it for it in similar if it[1] >= threshold), None)

    for document, row in zip(map(int, documents), buckets, strict=True):
        own = row.tolist()
        pairs, crowds = [-it for it in own if it < 0], [it for it in own if it > 0]
        if found := match(document, kept.within(pairs, crowds)):
            yield document, *found
        else:
            kept.add(document, pairs, crowds)


class _Kept:
    """The kept documents that each bucket remembers."""

    def __init__(self, buckets: NDArray[np.int32]) -> None:
        crowds = int(buckets.max(initial=0)) + 1
        self._members = array("i", [-1]) * (crowds * _SLOTS)
        self._next_slot = bytearray(crowds)
        # Most buckets hold just two documents, and one slot for those saves most of the memory.
        self._partners = array("i", [-1]) * (1 - int(buckets.min(initial=0)))

    def within(self, pairs: Sequence[int], crowds: Sequence[int]) -> Iterable[int]:
        found = [self._partners[it] for it in pairs]
        for crowd in crowds:
            found += self._members[crowd * _SLOTS : (crowd + 1) * _SLOTS]
        return [it for it in dict.fromkeys(found) if it >= 0]

    def add(self, document: int, pairs: Sequence[int], crowds: Sequence[int]) -> None:
        for pair in pairs:
            self._partners[pair] = document
        for crowd in crowds:
            slot = self._next_slot[crowd]
            self._members[crowd * _SLOTS + slot] = document
            # A full bucket keeps its first member, and takes turns with its other slots.
            self._next_slot[crowd] = slot % (_SLOTS - 1) + 1

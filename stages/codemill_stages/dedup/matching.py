"""Decides which candidates are near-duplicates, by their exact Jaccard similarity."""

from collections.abc import Callable, Iterator, Sequence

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
    both = np.sort(np.concatenate([a, b]), kind="stable")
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
    members = np.full((buckets.max(initial=0) + 1, _SLOTS), -1, np.int32)
    filled = np.zeros(len(members), np.uint8)
    # Most buckets hold just two documents, and a single slot for those saves most of the memory.
    partners = np.full(1 - buckets.min(initial=0), -1, np.int32)
    enough = (threshold - _SLACK) * PERMUTATIONS
    for document, row in zip(map(int, documents), buckets, strict=True):
        own, pairs = row[row > 0], -row[row < 0]
        others = np.concatenate([partners[pairs], members[own].ravel()])
        if len(others := others[others >= 0]):
            agreement = (signatures[others] == signatures[document]).sum(axis=1)
            close = np.flatnonzero(agreement >= enough)
            likely = others[close[np.argsort(-agreement[close], kind="stable")]].tolist()
            tries = list(dict.fromkeys(likely))[:TRIES]
            similar = (
                (other, jaccard(shingles_of(document), shingles_of(other))) for other in tries
            )
            if match := next((it for it in similar if it[1] >= threshold), None):
                yield document, *match
                continue
        partners[pairs] = document
        # A full bucket keeps its first member, and takes turns with its other slots.
        members[own, filled[own]] = document
        filled[own] = filled[own] % (_SLOTS - 1) + 1

"""MinHash signatures, and the buckets in which similar ones meet."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from codemill.toolkit import Keys, scramble
from codemill_stages._shared.shingles import shingle_groups

Places = NDArray[np.intp]

PERMUTATIONS = 128
#: One byte of each minimum: enough to compare two documents.
Signatures = NDArray[np.uint8]

#: Odd, so that multiplying by one permutes the 32-bit numbers.
_MULTIPLIERS = scramble(np.arange(1, PERMUTATIONS + 1, dtype=np.uint64)).astype(np.uint32) | 1
_FOUND_AT_THRESHOLD = 0.9  # of the pairs; more similar ones are all but certain


def signatures(texts: Sequence[bytes], width: int) -> Signatures:
    """A row for each text. One without tokens gets zeros."""
    rows = []
    for hashes, bounds in shingle_groups(texts, width):
        values, filled = hashes.astype(np.uint32), np.diff(bounds) > 0
        starts, permuted = bounds[:-1][filled], np.empty_like(values)
        minima = np.empty((PERMUTATIONS, len(starts)), np.uint32)
        for multiplier, least in zip(_MULTIPLIERS, minima, strict=True):
            np.minimum.reduceat(np.multiply(values, multiplier, out=permuted), starts, out=least)
        rows.append(np.zeros((len(filled), PERMUTATIONS), np.uint8))
        rows[-1][filled] = scramble(minima.T.astype(np.uint64)).astype(np.uint8)
    return np.concatenate(rows)


def band_width(threshold: float) -> int:
    """The widest bands, for the fewest false candidates, that still find pairs at `threshold`."""
    for width in range(8, 1, -1):
        if 1 - (1 - threshold**width) ** (PERMUTATIONS // width) >= _FOUND_AT_THRESHOLD:
            return width
    return 2


def _bands(table: Signatures, rows: Places, threshold: float) -> Iterator[Keys]:
    """For each band, its bytes of these rows as numbers."""
    width = band_width(threshold)
    keys = np.zeros((len(rows), 8), np.uint8)
    for start in range(0, PERMUTATIONS - width + 1, width):
        keys[:, :width] = table[rows, start : start + width]
        yield keys.view(np.uint64)[:, 0]


def candidates(table: Signatures, rows: Places, threshold: float) -> Places:
    """Those of `rows` that share a bucket with another, in any band."""
    shared = np.zeros(len(rows), bool)
    for keys in _bands(table, rows, threshold):
        order = np.argsort(keys)
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        shared[order[same]] = shared[order[same + 1]] = True
    return rows[shared]


def buckets(table: Signatures, rows: Places, threshold: float) -> Iterator[NDArray[np.int32]]:
    """For each band, the bucket of each of `rows`.

    That is 0 if it is alone there. Buckets of two count down from -1, and larger ones up from 1.
    """
    lowest, highest = 0, 0
    for keys in _bands(table, rows, threshold):
        _, bucket, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        numbers, pair, crowd = np.zeros(len(sizes), np.int32), sizes == 2, sizes > 2
        numbers[pair] = lowest - 1 - np.arange(pair.sum())
        numbers[crowd] = highest + 1 + np.arange(crowd.sum())
        lowest, highest = numbers.min(initial=lowest), numbers.max(initial=highest)
        yield numbers[bucket]

"""MinHash signatures, and the buckets in which similar ones meet."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill import MapStage, Result
from codemill.toolkit import Keys, scramble
from codemill_stages._shared import shingles

Places = NDArray[np.intp]

PERMUTATIONS = 128
#: One byte of each minimum: enough to compare two documents.
Signatures = NDArray[np.uint8]

_SALTS = scramble(np.arange(1, PERMUTATIONS + 1, dtype=np.uint64))
#: Odd, so that multiplying by one permutes the 32-bit numbers.
_MULTIPLIERS = _SALTS.astype(np.uint32) | 1
#: From each permutation to the next. One array that is multiplied in place stays in the cache.
_STEPS = _MULTIPLIERS.copy()
_STEPS[1:] *= np.array([pow(int(it), -1, 2**32) for it in _MULTIPLIERS[:-1]], np.uint32)
_FOUND_AT_THRESHOLD = 0.9  # of the pairs; more similar ones are all but certain


class Signature(MapStage):
    reads: ClassVar = shingles.COLUMNS
    writes: ClassVar = ("minhash",)

    ngram: int

    def apply(self, table: pa.Table) -> Result:
        return Result({"minhash": column(shingles.comparable_rows(table), self.ngram)})


def column(texts: Sequence[bytes], ngram: int) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(signatures(texts, ngram).ravel(), PERMUTATIONS)


def stored(table: pa.Table) -> Signatures:
    """From the column `minhash`."""
    return np.asarray(table["minhash"].combine_chunks().flatten()).reshape(-1, PERMUTATIONS)


def signatures(texts: Sequence[bytes], width: int) -> Signatures:
    """A row for each text. One without tokens gets zeros."""
    rows = []
    for hashes, bounds in shingles.shingle_groups(texts, width):
        values, filled = hashes.astype(np.uint32), np.diff(bounds) > 0
        starts = bounds[:-1][filled]
        minima = np.empty((PERMUTATIONS, len(starts)), np.uint32)
        for step, least in zip(_STEPS, minima, strict=True):
            values *= step
            np.minimum.reduceat(values, starts, out=least)
        rows.append(np.zeros((len(filled), PERMUTATIONS), np.uint8))
        rows[-1][filled] = scramble(minima.T.astype(np.uint64)).astype(np.uint8)
    return np.concatenate(rows)


def band_width(threshold: float) -> int:
    """The widest bands, for the fewest false candidates, that still find pairs at `threshold`."""
    for width in range(8, 1, -1):
        if 1 - (1 - threshold**width) ** (PERMUTATIONS // width) >= _FOUND_AT_THRESHOLD:
            return width
    return 2


def _bands(table: Signatures, rows: Places, width: int) -> Iterator[Keys]:
    """For each band, its bytes of these rows as numbers."""
    keys = np.zeros((len(rows), 8), np.uint8)
    for start in range(0, PERMUTATIONS - width + 1, width):
        keys[:, :width] = table[rows, start : start + width]
        yield keys.view("<u8")[:, 0]


def band_keys(table: Signatures, width: int) -> tuple[Keys, Places]:
    """An evenly spread key for each band of each signature, and the row that it is of."""
    rows = np.flatnonzero(table.any(axis=1))  # a text without tokens resembles nothing
    bands = zip(_bands(table, rows, width), _SALTS, strict=False)
    keys = [scramble(band ^ salt) for band, salt in bands]
    return np.concatenate(keys), np.tile(rows, len(keys))


def buckets(table: Signatures, rows: Places, width: int) -> NDArray[np.int32]:
    """For each of `rows`, its bucket in each band.

    That is 0 if it is alone there. Buckets of two count down from -1, and larger ones up from 1.
    """
    found = np.empty((len(rows), PERMUTATIONS // width), np.int32)
    lowest, highest = 0, 0
    for band, keys in enumerate(_bands(table, rows, width)):
        _, bucket, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        numbers, pair, crowd = np.zeros(len(sizes), np.int32), sizes == 2, sizes > 2
        numbers[pair] = lowest - 1 - np.arange(pair.sum())
        numbers[crowd] = highest + 1 + np.arange(crowd.sum())
        lowest, highest = numbers.min(initial=lowest), numbers.max(initial=highest)
        found[:, band] = numbers[bucket]
    return found

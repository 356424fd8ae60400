"""Random choices that depend only on the seed and a document's id."""

from binascii import unhexlify
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill._util.hashing import short_id

Keys = NDArray[np.uint64]


def hex_keys(column: pa.Array | pa.ChunkedArray, digits: int) -> Keys:
    """A column of so many hex digits each, as rows of 64-bit numbers."""
    if not len(column):
        return np.empty((0, digits // 16), np.uint64)
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    fixed = whole.cast(pa.binary(digits))
    data = unhexlify(fixed.buffers()[1].slice(fixed.offset * digits, len(fixed) * digits))
    return np.frombuffer(data, ">u8").astype(np.uint64).reshape(len(fixed), -1)


def id_keys(ids: pa.Array | pa.ChunkedArray) -> Keys:
    """A column of ids as 64-bit numbers."""
    return hex_keys(ids, 16)[:, 0]


def name_keys(names: Iterable[str]) -> Keys:
    return np.array([int(short_id(name), 16) for name in names], np.uint64)


def label_keys(labels: pa.Array | pa.ChunkedArray) -> Keys:
    """`name_keys` of a column in which values repeat, such as `repo`. A null has the key 0."""
    names = pc.unique(labels).drop_null()
    places = np.asarray(pc.index_in(labels, names).fill_null(len(names)))
    keys: Keys = np.append(name_keys(names.to_pylist()), np.uint64(0))[places]
    return keys


def key_range(keys: Keys, count: int | NDArray[np.int64]) -> NDArray[np.int64]:
    """In which of `count` equal ranges each key lies."""
    scaled = (keys >> np.uint64(32)) * np.asarray(count, np.uint64)
    return np.asarray(scaled >> np.uint64(32), np.int64)


def scramble(keys: Keys) -> Keys:
    """The SplitMix64 finaliser: a bijection in which every bit in affects every bit out."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def draw(keys: Keys, seed: int, purpose: str) -> Keys:
    """A random number for each key. Draws for different purposes are independent."""
    return scramble(scramble(keys) ^ np.uint64(int(short_id(str(seed), purpose), 16)))


def uniform(keys: Keys, seed: int, purpose: str) -> NDArray[np.float64]:
    """`draw`, scaled to [0, 1)."""
    return (draw(keys, seed, purpose) >> np.uint64(11)) / 2.0**53


def chance(id: str, seed: int, purpose: str) -> float:
    """A number in [0, 1) that depends on a document's id, the seed and the purpose alone."""
    return float(uniform(np.array([int(id, 16)], np.uint64), seed, purpose)[0])

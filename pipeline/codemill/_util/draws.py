"""Random choices that depend only on the seed and a document's id."""

from binascii import unhexlify

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill._util.arrays import for_each_distinct, unchunked
from codemill._util.hashing import short_id

Keys = NDArray[np.uint64]


def hex_keys(column: pa.Array | pa.ChunkedArray, digits: int) -> Keys:
    """A column of so many hex digits each, as rows of 64-bit numbers."""
    if not len(column):
        return np.empty((0, digits // 16), np.uint64)
    fixed = unchunked(column).cast(pa.binary(digits))
    data = unhexlify(fixed.buffers()[1].slice(fixed.offset * digits, len(fixed) * digits))
    return np.frombuffer(data, ">u8").astype(np.uint64).reshape(len(fixed), -1)


def id_keys(ids: pa.Array | pa.ChunkedArray) -> Keys:
    """A column of ids as 64-bit numbers."""
    return hex_keys(ids, 16)[:, 0]


def name_key(name: str | None) -> int:
    """A name as a 64-bit number. None is 0."""
    return 0 if name is None else int(short_id(name), 16)


def label_keys(labels: pa.Array | pa.ChunkedArray) -> Keys:
    """The `name_key` of each row of a column in which values repeat, such as `repo`."""
    return for_each_distinct(labels, name_key, np.uint64)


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


def chances(table: pa.Table, seed: int, purpose: str) -> Keys:
    """A random order of the documents, in which no other document moves one."""
    return draw(id_keys(table["id"]), seed, purpose)


def uniform(keys: Keys, seed: int, purpose: str) -> NDArray[np.float64]:
    """`draw`, scaled to [0, 1)."""
    return (draw(keys, seed, purpose) >> np.uint64(11)) / 2.0**53


def chance(id: str, seed: int, purpose: str) -> float:
    """A number in [0, 1) that depends on a document's id, the seed and the purpose alone."""
    return float(uniform(np.array([int(id, 16)], np.uint64), seed, purpose)[0])

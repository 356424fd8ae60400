"""The index of an earlier version, which is made once and cached by the version's id.

*Pieces* hold the documents' names and texts, in blocks that are read one at a time. *Ranges* hold
all their keys in sorted order, also in blocks, each key with the address of its document. So
finding a document reads a few blocks, whatever the size of the version.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Context, Dataset, Kept
from codemill.dataset import LEDGER_FILE, TextPiece, batches, text_pieces
from codemill.toolkit import Ints, Keys, counting_up, digest, edges, id_keys
from codemill_stages._shared import shingles
from codemill_stages.dedup import minhash
from codemill_stages.dedup.exact import exact_keys
from codemill_stages.dedup.shuffle import Numbers, as_bytes, divided, from_bytes, key_range
from codemill_stages.dedup.verdicts import names

_PIECE_BYTES, _BLOCK_BYTES = 16_000_000, 200_000
_RANGE_KEYS, _RANGE_BLOCKS = 1_000_000, 256
#: Documents that a key remembers, so that boilerplate cannot make a look-up slow.
_SLOTS = 4
#: An address is three numbers in one: a piece, a block in that, and a row in that.
_ADDRESS = 2**30, 2**12, 2**20
#: The last bit of a key says whether it stands for an exact copy.
EXACT = np.uint64(1)

Files = dict[str, memoryview]


class Scheme(NamedTuple):
    """How the keys of a document are made."""

    ngram: int
    #: Of a band, or None for exact copies only.
    width: int | None

    @property
    def keys_each(self) -> int:
        return 2 + (minhash.PERMUTATIONS // self.width if self.width else 0)

    def keys(self, table: pa.Table) -> tuple[Keys, Numbers]:
        """With the row that each is of.

        The bytes that a document was read from count beside its text. So a file is still known if
        it was redacted in another way, or if the tokenizer lost some of it.
        """
        every, text = np.arange(len(table)), table["text_sha256"]
        hashes = text, pc.coalesce(table["source_sha256"], text)
        parts = [(exact_keys(it, table["prompt"])[:, 0] | EXACT, every) for it in hashes]
        if self.width:
            keys, rows = minhash.band_keys(minhash.stored(table), self.width)
            parts.append((keys & ~EXACT, rows))
        return np.concatenate([it[0] for it in parts]), np.concatenate([it[1] for it in parts])


@dataclass(frozen=True)
class Documents:
    pieces: Sequence[Kept]

    def at(self, addresses: Ints) -> Iterator[pa.Table]:
        """The `name` and `text` at these ascending addresses, a block at a time."""
        pieces, blocks, rows = np.unravel_index(addresses, _ADDRESS)
        for start, end in _runs(addresses - rows):
            block = self.pieces[pieces[start]].read(f"documents-{blocks[start]}")
            yield from_bytes(block).take(np.ascontiguousarray(rows[start:end]))


@dataclass(frozen=True)
class Range:
    files: Kept
    #: How many the index has.
    count: int

    def find(self, keys: Keys) -> tuple[Numbers, Ints]:
        """For every document that has one of `keys`, the place of that key and its address."""
        order = np.argsort(keys)
        keys = keys[order]
        blocks, places, addresses = _block_of(keys, self.count), [], []
        for start, end in _runs(blocks):
            block = np.frombuffer(self.files.read(str(blocks[start])), np.uint64)
            known, holders = block.reshape(2, -1)
            firsts = known.searchsorted(keys[start:end])
            counts = known.searchsorted(keys[start:end], side="right") - firsts
            places.append(np.repeat(order[start:end], counts))
            addresses.append(holders[np.repeat(firsts, counts) + counting_up(counts)])
        return np.concatenate(places), np.concatenate(addresses).view(np.int64)


class Index(NamedTuple):
    documents: Documents
    ranges: Sequence[Range]

    @classmethod
    def of(cls, dataset: Dataset, scheme: Scheme, context: Context) -> Self:
        """Once it is cached, nothing of the version is read."""
        key = digest(dataset.version, scheme)
        count = -(-len(dataset) * scheme.keys_each // _RANGE_KEYS)
        pieces = context.keep(f"pieces of {key}", _piece_tasks(dataset, scheme, count))
        sorting = (partial(_sorted_range, pieces, number, count) for number in range(count))
        ranges = context.keep(f"ranges of {key}", sorting)
        return cls(Documents(pieces), [Range(it, count) for it in ranges])


def _runs(values: Ints) -> Iterator[tuple[int, int]]:
    """The start and end of each run of equal values, none of which is negative."""
    return pairwise([*np.flatnonzero(np.diff(values, prepend=-1)).tolist(), len(values)])


def _block_of(keys: Keys, ranges: int) -> Ints:
    return key_range(keys, ranges * _RANGE_BLOCKS) % _RANGE_BLOCKS


def _piece_tasks(dataset: Dataset, scheme: Scheme, ranges: int) -> Iterator[Callable[[], Files]]:
    ids, hashes = _source_hashes(dataset)
    for number, piece in enumerate(text_pieces(dataset, _PIECE_BYTES)):
        own = hashes[ids.searchsorted(id_keys(piece.documents["id"]))]
        yield partial(_indexed_piece, piece, number, own, scheme, ranges)


def _source_hashes(dataset: Dataset) -> tuple[Keys, np.ndarray]:
    """The documents' ids in order, and each one's `source_sha256`, which only the ledger has."""
    ids, hashes = [], bytearray()
    for group in batches(dataset.file(LEDGER_FILE), ["id", "source_sha256", "kept"]):
        kept = group.filter(group["kept"])
        ids.append(id_keys(kept["id"]))
        hashes += bytes.fromhex("".join(pc.fill_null(kept["source_sha256"], "0" * 64).to_pylist()))
    order = np.argsort(keys := np.concatenate(ids))
    return keys[order], np.frombuffer(hashes, np.uint8).reshape(-1, 32)[order]


def _indexed_piece(
    piece: TextPiece, number: int, hashes: np.ndarray, scheme: Scheme, ranges: int
) -> Files:
    table = piece.read().select(["repo", "path", "text_sha256", *shingles.COLUMNS])
    table = table.append_column("source_sha256", [[it.tobytes().hex() for it in hashes]])
    texts = [b""] * len(table)
    if scheme.width:
        texts = shingles.comparable_rows(table)
        table = table.append_column("minhash", minhash.column(texts, scheme.ngram))
    documents = pa.table({"name": names(table), "text": pa.array(texts, pa.large_binary())})
    sizes = np.asarray(pc.binary_length(documents["name"])) + [len(it) for it in texts]
    _, blocks, counts = np.unique(
        edges(sizes)[:-1] // _BLOCK_BYTES, return_inverse=True, return_counts=True
    )
    addresses = np.ravel_multi_index((number, blocks, counting_up(counts)), _ADDRESS)
    keys, rows = scheme.keys(table)
    listed = pa.table({"key": keys, "address": addresses[rows]})
    parts = {
        "documents": divided(documents, blocks, len(counts)),
        "keys": divided(listed, key_range(keys, ranges), ranges),
    }
    return {f"{kind}-{n}": as_bytes(it) for kind in parts for n, it in enumerate(parts[kind])}


def _sorted_range(pieces: Sequence[Kept], number: int, ranges: int) -> Files:
    table = pa.concat_tables(from_bytes(it.read(f"keys-{number}")) for it in pieces)
    keys, addresses = (np.asarray(it).view(np.uint64) for it in table.columns)
    listed = np.stack([keys, addresses])[:, np.lexsort((addresses, keys))]
    _, holders = np.unique(listed[0], return_counts=True)
    listed = listed[:, counting_up(holders) < _SLOTS]
    cuts = _block_of(listed[0], ranges).searchsorted(np.arange(1, _RANGE_BLOCKS))
    return {str(n): memoryview(it.tobytes()) for n, it in enumerate(np.split(listed, cuts, axis=1))}

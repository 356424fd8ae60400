"""A shard in memory: what every file format is written from."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3
from numpy.typing import NDArray

from codemill._util.arrays import Ints, alternating, merged
from codemill.documents import SPLITS as SPLITS

#: The label that PyTorch leaves out of the loss.
IGNORED = -100
#: The name of a file that holds a whole split, as in nanoGPT's `val.bin`.
STEMS = dict(zip(SPLITS, ("train", "val", "test"), strict=True))


def dtype_for(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 2**16 else "<u4"


def shard_name(split: str, number: int) -> str:
    return f"{split}-{number:05d}"


def shards_glob(folder: Path | str, split: str, suffix: str) -> str:
    return f"{glob.escape(str(folder))}/{split}-*{suffix}"


def shard_digest(tokens: np.ndarray) -> str:
    """The BLAKE3 hash of a shard's tokens. A version records one digest of all of these."""
    return blake3(tokens.data.cast("B")).hexdigest()


@dataclass(frozen=True)
class Shape:
    """What all the shards of a version have in common."""

    dtype: str
    vocab_size: int
    pad_id: int
    #: None unless the shards are packed.
    row_length: int | None
    #: Whether any token may be left out of the loss: a prompt, or padding.
    masked: bool


@dataclass(frozen=True)
class ShardData:
    COLUMNS: ClassVar = ("offset", "length", "opens", "document_offset", "loss_start")

    tokens: NDArray[np.unsignedinteger]
    #: Those columns of its rows in the index, sorted by offset, and `loss_edges` if it needs them.
    segments: Mapping[str, np.ndarray]
    shape: Shape

    @classmethod
    def without_tokens(cls, size: int, segments: Mapping[str, np.ndarray], shape: Shape) -> Self:
        """For when only the number of its tokens matters, so that no shard need be read."""
        return cls(np.broadcast_to(np.uint16(0), size), segments, shape)

    def _column(self, name: str) -> Ints:
        return np.asarray(self.segments[name], np.int64)

    def rows(self) -> Ints:
        """Where each row starts, and last the shard's length. Unpacked, a row is a sequence."""
        if self.shape.row_length:
            return np.arange(0, len(self.tokens) + 1, self.shape.row_length)
        return self.boundaries()

    def boundaries(self) -> Ints:
        """Where attention should stop: at each sequence, packed row and run of padding."""
        starts = self._column("offset")
        ends = starts + self._column("length")
        padding = ends[ends < np.append(starts[1:], len(self.tokens))]
        return merged(starts[self._column("opens") > 0], padding, np.array([len(self.tokens)]))

    def sequences(self) -> tuple[Ints, Ints]:
        """Where each sequence, or its piece in a packed row, starts and ends, without padding."""
        opens = np.flatnonzero(self._column("opens"))
        starts = self._column("offset")[opens]
        return starts, starts + np.add.reduceat(self._column("length"), opens)

    def loss_mask(self, start: int = 0, end: int | None = None) -> NDArray[np.bool_]:
        """False on prompts, on all of a conversation but its answers, and on padding."""
        end = len(self.tokens) if end is None else end
        if (turns := self.segments.get("loss_edges")) is not None:
            first, last = turns.searchsorted([start, end])
            return _between(turns[first // 2 * 2 : last], start, end)
        offsets = self.segments["offset"]
        own = slice(
            max(int(offsets.searchsorted(start, "right")) - 1, 0), offsets.searchsorted(end)
        )
        near = {name: self.segments[name][own] for name in self.COLUMNS}
        no_ranges = pa.nulls(len(near["offset"]), pa.list_(pa.int64()))
        return _between(loss_edges(near, no_ranges), start, end)


def _between(edges: Ints, start: int, end: int) -> NDArray[np.bool_]:
    """From `start` to `end`: true from the first edge to the second, the third to the fourth..."""
    return ~alternating(np.diff(np.concatenate([[start], edges.clip(start, end), [end]])))


def document_mask(length: int, loss_start: int, ranges: Sequence[int] | None) -> NDArray[np.bool_]:
    return _between(np.array([loss_start] if ranges is None else ranges, np.int64), 0, length)


def loss_edges(segments: Mapping[str, np.ndarray], ranges: pa.Array | pa.ChunkedArray) -> Ints:
    """Where each run of learned ids starts and ends in a shard, by its segments' `loss_ranges`."""
    offset, length, _, within, loss = (
        np.asarray(segments[name], np.int64) for name in ShardData.COLUMNS
    )
    plain = np.flatnonzero(np.asarray(pc.is_null(ranges)))
    listed = np.repeat(
        np.arange(len(offset)), np.asarray(pc.list_value_length(ranges).fill_null(0))
    )
    owner = np.concatenate([listed, plain, plain])
    edges = np.concatenate(
        [np.asarray(pc.list_flatten(ranges)), loss[plain], (within + length)[plain]]
    )
    return np.sort(offset[owner] + np.clip(edges - within[owner], 0, length[owner]))

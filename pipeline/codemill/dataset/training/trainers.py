"""A version as transformers' `Trainer` and TRL's `SFTTrainer` take it."""

import logging
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from codemill._util.arrays import Ints, groups_of
from codemill.dataset import packing
from codemill.dataset.reader import DatasetLike, opened
from codemill.dataset.shard import IGNORED, ShardData
from codemill.dataset.tables.by_shard import Arrays, on_disk
from codemill.dataset.training.windows import Windows
from codemill.errors import UsageError

log = logging.getLogger(__name__)

#: About how many segments are packed together, in a run of whole shards.
PACKED_SEGMENTS = 2**18


def trainer_data(
    dataset: DatasetLike, length: int | None = None, *, packed: bool = True
) -> dict[str, Any]:
    """The `train_dataset`, `eval_dataset` and `data_collator` of a `Trainer` or an `SFTTrainer`.

    Rows have `length` tokens, by default those of a packed row, and are read from the shards as
    they are needed. Prompts and padding get no label, and attention stops where a document ends.
    No row starts inside a FIM example, a sample or a conversation.
    `eval_dataset` is None if there is no validation split.

    With `packed=False` a row holds one document, for a recurrent or hybrid model that cannot keep
    those of a row apart.
    """
    dataset = opened(dataset)
    length = dataset.shape.row_length if length is None else length
    if length is None or length < 2:
        raise UsageError(
            "give the rows a length of at least 2, such as trainer_data(dataset, 2048), or pack "
            "them with `shard: {row_length: 2048}`."
        )
    rows, validation = _Rows if packed else _UnpackedRows, None
    if "validation" in dataset.splits:
        validation = rows(dataset, length, split="validation").lazily()
    return {
        "train_dataset": rows(dataset, length, split="train").lazily(),
        "eval_dataset": validation,
        "data_collator": _collate if packed else _collate_unpacked,
    }


class _Rows(Windows):
    """Rows with labels. Each is some runs of a split's tokens, and then padding."""

    _MAPPED = ("_segments", "_packed")

    @cached_property
    def _packed(self) -> list[Arrays]:
        """The runs of best-fit packing, if the split has anything that must not be cut."""
        is_cut_anywhere = not any(_whole(segments).any() for segments in self._segments)
        if self.length == self.dataset.shape.row_length or is_cut_anywhere:
            return []
        return on_disk(self._repacked())

    def _repacked(self) -> Iterator[Arrays]:
        """For each group of shards, the `row`, `start` and `end` of its runs, sorted by row."""
        counts, rows, cut = [len(segments["offset"]) for segments in self._segments], 0, 0
        for group in groups_of(counts, PACKED_SEGMENTS, 1):
            shards = self._segments[group]
            offsets, lengths, opens, within, loss = (
                np.concatenate([own[name] for own in shards]) for name in ShardData.COLUMNS
            )
            whole = np.concatenate([*map(_whole, shards)])
            kept = np.flatnonzero((loss == 0) | (within == 0))  # the others have lost their prompts
            cut += int(np.count_nonzero(whole & (lengths > self.length))) + len(whole) - len(kept)
            if not len(kept):
                continue
            starts = (np.repeat(self._starts[group], counts[group]) + offsets)[kept]
            lengths = np.where(whole, np.minimum(lengths, self.length), lengths)[kept]
            opens[kept[0]] = True
            opens = packing.reopened(
                opens[kept], whole[kept], lengths, np.zeros_like(lengths), self.length
            )
            sequences = np.add.reduceat(lengths, np.flatnonzero(opens))
            placement = packing.best_fit(sequences, self.length, seed=0)
            found = packing.segments(lengths, placement)
            starts = (starts[found.item] + found.start)[found.opens]
            ends = starts + np.diff(placement.logical, append=lengths.sum())
            places = self._places(placement)
            runs = {"row": rows + places // self.length, "start": starts, "end": ends}
            order, rows = np.argsort(places), runs["row"].max() + 1
            yield {name: values[order] for name, values in runs.items()}
        if cut:
            log.warning(
                "%s of the samples, conversations and FIM examples in %s do not fit in a row, and "
                "only their starts are learned. Take longer rows, or build with shard.row_length.",
                f"{cut:,}",
                self.split,
            )

    def _places(self, placement: packing.Placement) -> Ints:
        """Where each run goes, in the rows laid end to end."""
        return placement.physical

    def _cut(self, rows: Ints) -> Arrays:
        """The runs of some rows, where the split is simply cut into them."""
        ends = np.minimum((rows + 1) * self.length, self._starts[-1])
        return {"row": rows, "start": rows * self.length, "end": ends}

    def lazily(self) -> Any:
        """Wrap the rows in a `datasets.Dataset`, which TRL needs, that stores only numbers."""
        import datasets

        # A trainer drops the columns whose names the model does not know.
        numbers = datasets.Dataset.from_dict({"input_ids": self._with_labels()})
        return numbers.with_transform(self._look_up)

    def _with_labels(self) -> Ints:
        """Number the rows that have a label. A batch that is all prompt has a loss of NaN."""
        firsts = -(-self._starts // self.length)  # of the rows that start in each shard
        cut = (self._cut(np.arange(*rows)) for rows in pairwise(firsts) if rows[0] < rows[1])
        return np.concatenate([*map(self._labelled, self._packed or cut)])

    def _labelled(self, runs: Arrays) -> Ints:
        order, found = np.argsort(runs["start"]), []
        rows, starts, ends = (runs[name][order] for name in ("row", "start", "end"))
        first, last = self._starts.searchsorted([starts[0], ends[-1] - 1], "right") - 1
        for number in range(first, last + 1):
            base, limit = self._starts[number : number + 2]
            shard = ShardData.without_tokens(
                limit - base, self._segments[number], self.dataset.shape
            )
            learned = np.append(shard.loss_mask(), False)
            learned[shard.segments["boundaries"]] = False
            own = slice(ends.searchsorted(base, "right"), starts.searchsorted(limit))
            # A run's first token has no label, and the run may have begun in the shard before.
            labelled = np.stack([starts[own] + 1, ends[own]], axis=1).clip(base, limit) - base
            has_any = np.logical_or.reduceat(learned, labelled.ravel())[::2]
            found.append(rows[own][has_any & (labelled[:, 0] < labelled[:, 1])])
        return np.unique(np.concatenate(found))

    def _look_up(self, numbers: Mapping[str, Sequence[int]]) -> dict[str, list[Ints]]:
        rows = [self._row(number) for number in numbers["input_ids"]]
        return {
            name: [row[name] for row in rows] for name in ("input_ids", "labels", "position_ids")
        }

    def _row(self, number: int) -> dict[str, Ints]:
        runs = self._cut(np.array([number]))
        if self._packed:
            runs = self._packed[
                bisect_right(self._packed, number, key=lambda own: own["row"][0]) - 1
            ]
        own = slice(*runs["row"].searchsorted([number, number + 1]))
        parts = [*map(self._read, runs["start"][own].tolist(), runs["end"][own].tolist())]
        window = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        ids, positions = window["input_ids"], window["position_ids"]
        # A first token's label would be predicted from the last token of another document.
        labels = np.where(window["loss_mask"] & (positions > 0), ids, IGNORED)
        missing = self.length - len(ids)
        return {
            "input_ids": np.append(ids, np.full(missing, self.dataset.shape.pad_id)),
            "labels": np.append(labels, np.full(missing, IGNORED)),
            "position_ids": np.append(positions, np.arange(missing)),
        }


class _UnpackedRows(_Rows):
    """Rows of one sequence each, or of one piece of a longer sequence."""

    @cached_property
    def _packed(self) -> list[Arrays]:
        return on_disk(self._repacked())

    def _places(self, placement: packing.Placement) -> Ints:
        return np.arange(len(placement.physical)) * self.length


def _whole(segments: Arrays) -> np.ndarray:
    """Which are of a sample, a conversation or a FIM example."""
    whole: np.ndarray = (segments["loss_start"] > 0) | segments.get("fim", False)
    return whole


def _collate(rows: Sequence[Mapping[str, Ints]]) -> dict[str, Any]:
    """A batch in which each document attends only to itself.

    transformers finds the documents by `position_ids`, but only if there is no `attention_mask`
    and no cache. Flash attention needs their edges as well, once a batch has several rows.
    Linear attention takes those edges too, and convolutions and Mamba 2 take `seq_idx`.
    """
    import torch

    batch: dict[str, np.ndarray] = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    positions = batch["position_ids"]
    edges = np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32)
    batch["cu_seq_lens_q"] = batch["cu_seq_lens_k"] = edges
    batch["seq_idx"] = (positions == 0).cumsum(dtype=np.int32).reshape(positions.shape) - 1
    longest = int(positions.max()) + 1
    tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
    return {**tensors, "max_length_q": longest, "max_length_k": longest, "use_cache": False}


def _collate_unpacked(rows: Sequence[Mapping[str, Ints]]) -> dict[str, Any]:
    """A plain batch, padded on the right, that ends with its last label."""
    import torch

    ids, labels = (np.stack([row[name] for row in rows]) for name in ("input_ids", "labels"))
    is_needed = np.logical_or.accumulate(labels[:, ::-1] != IGNORED, axis=1)[:, ::-1]
    batch = {"input_ids": ids, "labels": labels, "attention_mask": is_needed.astype(np.int64)}
    longest = is_needed.sum(axis=1).max()
    return {name: torch.from_numpy(values[:, :longest].copy()) for name, values in batch.items()}

"""A version as transformers' `Trainer` and TRL's `SFTTrainer` take it."""

import logging
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import Ints
from codemill.dataset import packing, tables
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.dataset.shard import ShardData
from codemill.dataset.windows import Windows
from codemill.errors import UsageError

log = logging.getLogger(__name__)

#: The label that PyTorch leaves out of the loss.
_IGNORED = -100


def trainer_data(dataset: DatasetLike, length: int | None = None) -> dict[str, Any]:
    """The `train_dataset`, `eval_dataset` and `data_collator` of a `Trainer` or an `SFTTrainer`.

    Rows have `length` tokens, by default those of a packed row, and are read from the shards as
    they are needed. Prompts and padding get no label, and attention stops where a document ends.
    No row starts inside a FIM example, a sample or a conversation.
    `eval_dataset` is None if there is no validation split.
    """
    dataset = opened(dataset)
    length = dataset.shape.row_length if length is None else length
    if length is None or length < 2:
        raise UsageError(
            "give the rows a length of at least 2, such as trainer_data(dataset, 2048), or pack "
            "them with `shard: {row_length: 2048}`."
        )
    validation = None
    if "validation" in dataset.splits:
        validation = _Rows(dataset, length, "validation").lazily()
    return {
        "train_dataset": _Rows(dataset, length, "train").lazily(),
        "eval_dataset": validation,
        "data_collator": _collate,
    }


class _Rows(Windows):
    """Rows with labels. Each is some runs of a split's tokens, and then padding."""

    def __init__(self, dataset: Dataset, length: int, split: str) -> None:
        super().__init__(dataset, length, split=split)
        runs = None if length == dataset.shape.row_length else self._repacked()
        if runs is None:
            starts = np.arange(0, self._starts[-1], length)
            runs = np.stack(
                [starts // length, starts, np.minimum(starts + length, self._starts[-1])]
            )
        #: Each run's row, start and end, sorted by row.
        self._runs = runs

    def _repacked(self) -> Ints | None:
        """The runs of best-fit packing, if the split has anything that must not be cut."""
        names = ["split", "shard", "fim", *ShardData.COLUMNS]
        groups = tables.batches(self.dataset.file(tables.INDEX_FILE), names)
        index = pa.concat_tables(group.filter(pc.field("split") == self.split) for group in groups)
        index = index.sort_by([("shard", "ascending"), ("offset", "ascending")])
        offsets, lengths, opens, within, loss = (
            np.asarray(index[name]) for name in ShardData.COLUMNS
        )
        whole = (loss > 0) | (np.asarray(index["fim"]) if "fim" in index.column_names else False)
        if not whole.any():
            return None
        kept = np.flatnonzero((loss == 0) | (within == 0))  # the others have lost their prompts
        if cut := np.count_nonzero(whole & (lengths > self.length)) + len(index) - len(kept):
            log.warning(
                "%s of the samples, conversations and FIM examples in %s do not fit in a row, and "
                "only their starts are learned. Take longer rows, or build with shard.row_length.",
                f"{cut:,}",
                self.split,
            )
        starts = (self._starts[np.asarray(index["shard"])] + offsets)[kept]
        lengths = np.where(whole, np.minimum(lengths, self.length), lengths)[kept]
        opens = packing.reopened(
            opens[kept], whole[kept], lengths, np.zeros_like(lengths), self.length
        )
        sequences = np.add.reduceat(lengths, np.flatnonzero(opens))
        layout = packing.best_fit(sequences, self.length, seed=0)
        found = packing.segments(lengths, layout)
        starts = (starts[found.item] + found.start)[found.opens]
        ends = starts + np.diff(layout.logical, append=lengths.sum())
        runs = np.stack([layout.physical // self.length, starts, ends])
        return runs.take(np.argsort(layout.physical), axis=1)

    def lazily(self) -> Any:
        """As a `datasets.Dataset`, the only kind that TRL takes, which stores just row numbers."""
        import datasets

        # A trainer drops the columns whose names the model does not know.
        numbers = datasets.Dataset.from_dict({"input_ids": self._with_labels()})
        return numbers.with_transform(self._look_up)

    def _with_labels(self) -> Ints:
        """Not the rows that are all prompt: a batch of those has a loss of NaN."""
        rows, starts, ends = self._runs[:, np.argsort(self._runs[1])]
        found = []
        for number, (base, limit) in enumerate(pairwise(self._starts)):
            # Only the number of its tokens matters, so no shard is read or downloaded.
            tokens = np.broadcast_to(np.uint16(0), limit - base)
            shard = ShardData(tokens, self._segments[number], self.dataset.shape)
            learned = np.append(shard.loss_mask(), False)
            learned[shard.boundaries()] = False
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
        runs = self._runs[1:, slice(*self._runs[0].searchsorted([number, number + 1]))]
        parts = [self._read(start, end) for start, end in runs.T.tolist()]
        window = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        ids, positions = window["input_ids"], window["position_ids"]
        # A first token's label would be predicted from the last token of another document.
        labels = np.where(window["loss_mask"] & (positions > 0), ids, _IGNORED)
        missing = self.length - len(ids)
        return {
            "input_ids": np.append(ids, np.full(missing, self.dataset.shape.pad_id)),
            "labels": np.append(labels, np.full(missing, _IGNORED)),
            "position_ids": np.append(positions, np.arange(missing)),
        }


def _collate(rows: Sequence[Mapping[str, Ints]]) -> dict[str, Any]:
    """A batch in which each document attends only to itself.

    transformers finds the documents by `position_ids`, but only if there is no `attention_mask`
    and no cache. Flash attention needs their edges as well, once a batch has several rows.
    """
    import torch

    batch: dict[str, np.ndarray] = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    positions = batch["position_ids"]
    edges = np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32)
    batch["cu_seq_lens_q"] = batch["cu_seq_lens_k"] = edges
    longest = int(positions.max()) + 1
    tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
    return {**tensors, "max_length_q": longest, "max_length_k": longest, "use_cache": False}

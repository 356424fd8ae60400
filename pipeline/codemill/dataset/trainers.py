"""A version as transformers' `Trainer` and TRL's `SFTTrainer` take it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codemill._util.arrays import Ints
from codemill.dataset.reader import DatasetLike, opened
from codemill.dataset.shard import ShardData
from codemill.dataset.windows import Windows
from codemill.errors import UsageError

#: The label that PyTorch leaves out of the loss.
_IGNORED = -100


def trainer_data(dataset: DatasetLike, length: int | None = None) -> dict[str, Any]:
    """The `train_dataset`, `eval_dataset` and `data_collator` of a `Trainer` or an `SFTTrainer`.

    Rows have `length` tokens, by default those of a packed row, and are read from the shards as
    they are needed. Prompts and padding get no label, and attention stops where a document ends.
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
        validation = _Rows(dataset, length, split="validation").lazily()
    return {
        "train_dataset": _Rows(dataset, length).lazily(),
        "eval_dataset": validation,
        "data_collator": _collate,
    }


class _Rows(Windows):
    """Windows with labels, and one more, padded, for the tokens that do not fill the last."""

    def lazily(self) -> Any:
        """As a `datasets.Dataset`, the only kind that TRL takes, which stores just row numbers."""
        import datasets

        # A trainer drops the columns whose names the model does not know.
        numbers = datasets.Dataset.from_dict({"input_ids": self._with_labels()})
        return numbers.with_transform(self._look_up)

    def _with_labels(self) -> Ints:
        """Not the rows that are all prompt: a batch of those has a loss of NaN."""
        found = []
        for number, base in enumerate(self._starts[:-1]):
            # Only the number of its tokens matters, so no shard is read or downloaded.
            tokens = np.broadcast_to(np.uint16(0), self._starts[number + 1] - base)
            shard = ShardData(tokens, self._segments[number], self.dataset.shape)
            row_starts = np.arange(-base % self.length, len(shard.tokens), self.length)
            learned = shard.loss_mask()
            learned[shard.boundaries()[:-1]] = learned[row_starts] = False
            pieces = np.union1d([0], row_starts)  # a row may have begun in the shard before
            found.append((base + pieces[np.logical_or.reduceat(learned, pieces)]) // self.length)
        return np.unique(np.concatenate(found))

    def _look_up(self, numbers: Mapping[str, Sequence[int]]) -> dict[str, list[Ints]]:
        rows = [self._row(number) for number in numbers["input_ids"]]
        return {
            name: [row[name] for row in rows] for name in ("input_ids", "labels", "position_ids")
        }

    def _row(self, number: int) -> dict[str, Ints]:
        start = number * self.length
        window = self._read(start, min(start + self.length, int(self._starts[-1])))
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

"""How many bits a model needs for whole documents."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from codemill.comparison.models.transformer import Transformer, rows_at_once


class Window(NamedTuple):
    """The model reads the ids from `start` to `end`, and is scored on those from `scored` on."""

    start: int
    scored: int
    end: int


def windows_over(length: int, context: int) -> Iterator[Window]:
    """Every id but the first is scored once, after all before it or at least half a context."""
    scored, end = 1, min(context + 1, length)
    while scored < length:
        yield Window(max(end - context - 1, 0), scored, end)
        scored, end = end, min(end + context // 2, length)


def bits_of(model: Transformer, documents: Sequence[Sequence[int]]) -> list[float]:
    """For each document, on its own: the cost of all its ids but the first, which is given."""
    context, batch = model.shape.context, model.shape.batch
    windows = [
        (place, window)
        for place, ids in enumerate(documents)
        for window in windows_over(len(ids), context)
    ]
    nats = np.zeros(len(documents))
    for first in range(0, len(windows), batch):
        chosen = windows[first : first + batch]
        ids = np.zeros((len(chosen), context + 1), np.int64)
        owners = np.full(ids.shape, -1)
        for row, (place, (start, scored, end)) in enumerate(chosen):
            ids[row, : end - start] = documents[place][start:end]
            owners[row, scored - start : end - start] = place
        np.add.at(nats, owners[owners >= 0], _losses(model, ids, owners[:, 1:] >= 0))
    return [float(bits) for bits in nats / math.log(2)]


def _losses(model: Transformer, windows: np.ndarray, scored: np.ndarray) -> np.ndarray:
    ids, chosen = (torch.from_numpy(array).to(model.device) for array in (windows, scored))
    with torch.no_grad(), model.autocast():
        hidden, targets, rows = model(ids[:, :-1])[chosen], ids[:, 1:][chosen], rows_at_once(model)
        losses = [
            functional.cross_entropy(model.output(part).float(), wanted, reduction="none")
            for part, wanted in zip(hidden.split(rows), targets.split(rows), strict=True)
        ]
    return np.asarray(torch.cat(losses).cpu())

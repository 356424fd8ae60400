"""Rows of ids made to fit a model's input: truncated, and padded into a rectangle."""

from collections.abc import Sequence

import numpy as np

from codemill._util.arrays import Ints


def truncated(a: list[int], b: list[int], room: int) -> tuple[list[int], list[int]]:
    """A pair cut to `room` ids in all. The longer one gives way first, as in `tokenizers`."""
    half = (room + (len(a) > len(b))) // 2
    a = a[: max(room - len(b), half)]
    return a, b[: room - len(a)]


def padded(rows: Sequence[list[int]], width: int, pad_id: int, *, left: bool) -> dict[str, Ints]:
    """As wide as `width` or the longest row, whichever is more."""
    lengths = np.array([len(row) for row in rows], np.int64)
    mask = np.arange(lengths.max(initial=width)) < lengths[:, None]
    mask = mask[:, ::-1] if left else mask
    ids = np.full(mask.shape, pad_id, np.int64)
    ids[mask] = [id for row in rows for id in row]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}

"""The few numbers for each document from which the main process lays out the shards."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import CodemillError, Context, Partition
from codemill.dataset import LOSS_RANGES, SPLITS
from codemill.toolkit import Ints, gather, in_groups, name_keys
from codemill_stages._shared import sampling
from codemill_stages.fim import FIM_STARTS

MEASURES = np.dtype(
    [
        ("key", "u8"),
        ("sequence", "u8"),  # its repository's key, with repository context, and else its own
        ("tokens", "u4"),
        ("copies", "u4"),
        ("file_start", "u4"),
        ("loss_start", "u4"),
        ("split", "u1"),
        ("has_ranges", "?"),
        ("fim", "?"),
    ]
)


def measure(
    partitions: Sequence[Partition], context: Context
) -> tuple[np.ndarray, pa.Array | None]:
    """Each document's `MEASURES` and, if the recipe has FIM, where its examples start."""
    groups = in_groups(partitions, context.workers)
    measures = np.concatenate(context.call(partial(_measure, partitions[own]) for own in groups))
    if FIM_STARTS.name not in partitions[0].columns:
        return measures, None
    fim_starts = gather(partitions, [FIM_STARTS.name])[0].combine_chunks()
    measures["fim"] = fim_starts.is_valid()
    return measures, fim_starts


def _measure(partitions: Sequence[Partition]) -> np.ndarray:
    measures = np.zeros(sum(map(len, partitions)), MEASURES)
    measures["key"] = measures["sequence"] = sampling.keys(partitions)
    for name, default in (("tokens", 0), ("copies", 1), ("file_start", 0), ("loss_start", 0)):
        measures[name] = sampling.numbers(partitions, name, default)
    names, splits = sampling.labels(partitions, "split", "train")
    if unknown := set(names) - set(SPLITS):
        raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {unknown.pop()!r}.")
    measures["split"] = np.array([*map(SPLITS.index, names)])[splits]
    if (in_repo := measures["file_start"] > 0).any():  # the others, such as samples, stand alone
        names, repos = sampling.labels(partitions, "repo")
        measures["sequence"][in_repo] = name_keys(names)[repos[in_repo]]
    if all(LOSS_RANGES.name in partition.columns for partition in partitions):
        measures["has_ranges"] = pc.is_valid(gather(partitions, [LOSS_RANGES.name])[0])
    return measures


def path_ranks(partitions: Sequence[Partition]) -> Ints:
    return np.asarray(pc.rank(gather(partitions, ["path"])["path"], tiebreaker="first"))

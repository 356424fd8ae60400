"""What can be settled only once every partition is loaded: unique ids, and each source's digest."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import InputContext, Partition, Result
from codemill.documents import utf8
from codemill.toolkit import (
    Ints,
    Keys,
    as_loaded,
    digest,
    history_digest,
    id_keys,
    short_id,
    starts,
)
from codemill_stages.ingest.columns.kept import AS_TEXT

#: All that a source contributes to a document.
_CONTENT = (
    *("repo", "commit", "path", "source_sha256", "language", "license"),
    *("go_version", "vendored", "generated", "prompt", "task"),
)
_BATCH = 4  # partitions in a task
_TEXT = 2_000_000  # bytes of a source that take as long to survey as a partition does

#: The rows of a partition whose id an earlier document has, each with its number among those.
Repeats = list[tuple[int, int]]


def identify(
    partitions: Sequence[Partition], incidental: Collection[str], context: InputContext
) -> tuple[Sequence[Partition], dict[str, str]]:
    """The partitions with ids that are unique, and each source's digest.

    Files that were dropped for a reason in `incidental` are no part of that.
    """
    repeats, digests = context.recall(
        digest(list(map(history_digest, partitions))),
        lambda: _settle(partitions, incidental, context),
    )
    unique = [
        context.amend(partition, _with_unique_ids(partition, own)) if own else partition
        for partition, own in zip(partitions, repeats, strict=True)
    ]
    return unique, digests


def _settle(
    partitions: Sequence[Partition], incidental: Collection[str], context: InputContext
) -> tuple[list[Repeats], dict[str, str]]:
    """A digest is of the files that a source has, and of the content of those that were read."""
    hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    keys = [np.empty(0, np.uint64)]
    batches = (partitions[at : at + _BATCH] for at in range(0, len(partitions), _BATCH))
    surveys = (partial(_extracts, batch, incidental) for batch in batches)
    size = len(partitions) * _TEXT
    for own, lines in chain.from_iterable(context.survey(surveys, size)):
        keys.append(own)
        for source, data in lines:
            hashes[source].update(data)
    digests = {source: running.hexdigest() for source, running in hashes.items()}
    return _repeats(np.concatenate(keys), starts(partitions)), digests


def _extracts(
    partitions: Sequence[Partition], incidental: Collection[str]
) -> list[tuple[Keys, list[tuple[str, bytes]]]]:
    return [(id_keys(it.read(["id"])["id"]), _lines(it, incidental)) for it in partitions]


def _lines(partition: Partition, incidental: Collection[str]) -> list[tuple[str, bytes]]:
    """For each source in it, what that adds to its digest."""
    column = partial(as_loaded, partition)  # with the rows that ingest dropped
    fields = [column(name).cast(pa.string()) for name in _CONTENT]
    lines = pc.binary_join_element_wise(*fields, "\n", "\0", null_handling="replace")
    for name in sorted(it for it in partition.columns if it.startswith(AS_TEXT)):
        # A null adds nothing, as in a partition where no row has the column.
        value = pc.binary_join_element_wise(name, column(name).cast(pa.string()), "", "\0")
        lines = pc.binary_join_element_wise(lines, value, "", null_handling="replace")
    left_out = {
        it["row"] for it in partition.layers[0].remarks().to_pylist() if it["reason"] in incidental
    }
    rows = enumerate(zip(column("source").to_pylist(), utf8(lines), strict=True))
    counted = (it for row, it in rows if row not in left_out)
    return [
        (source, b"".join(line for _, line in own))
        for source, own in groupby(counted, itemgetter(0))
    ]


def _repeats(keys: Keys, bounds: Ints) -> list[Repeats]:
    """For each partition, given the ids of all documents and where each partition starts."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    later = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    occurrences = later - np.searchsorted(ordered, ordered[later]) + 1
    owners = np.searchsorted(bounds, order[later], side="right") - 1
    found: list[Repeats] = [[] for _ in bounds[1:]]
    for owner, row, number in np.c_[owners, order[later] - bounds[owners], occurrences].tolist():
        found[owner].append((row, number))
    return found


def _with_unique_ids(partition: Partition, repeats: Repeats) -> Result:
    """The second and later documents with one id get an occurrence number hashed into theirs."""
    ids = partition.read(["id"])["id"].to_pylist()
    for row, number in repeats:
        ids[row] = short_id(ids[row], str(number))
    return Result({"id": ids})

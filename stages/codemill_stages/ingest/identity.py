"""What can be settled only once every partition is loaded: unique ids, and each source's digest."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import InputContext, Partition, Result
from codemill.documents import utf8
from codemill.toolkit import Keys, as_loaded, digest, history_digest, id_keys, short_id

#: All that a source contributes to a document.
_CONTENT = (
    *("repo", "commit", "path", "source_sha256", "language", "license"),
    *("go_version", "vendored", "generated", "prompt", "task"),
)


def identify(
    partitions: Sequence[Partition], incidental: Collection[str], context: InputContext
) -> tuple[Sequence[Partition], dict[str, str]]:
    """The partitions with ids that are unique, and each source's digest.

    Files that were dropped for a reason in `incidental` are no part of that.
    """
    clashing, digests = context.recall(
        digest(list(map(history_digest, partitions))),
        lambda: (len(_clashing_ids(partitions)), _source_digests(partitions, incidental)),
    )
    return _with_unique_ids(partitions, context) if clashing else partitions, digests


def _keys(partition: Partition) -> Keys:
    return id_keys(partition.read(["id"])["id"])


def _clashing_ids(partitions: Sequence[Partition]) -> Keys:
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *map(_keys, partitions)]))
    return np.compress(ordered[1:] == ordered[:-1], ordered[1:])


def _with_unique_ids(partitions: Sequence[Partition], context: InputContext) -> list[Partition]:
    """The second and later documents with one id get an occurrence number hashed into theirs."""
    clashing = _clashing_ids(partitions)
    seen: Counter[str] = Counter()
    unique = []
    for partition in partitions:
        own = _keys(partition)
        rows = np.flatnonzero(clashing[np.searchsorted(clashing, own) % len(clashing)] == own)
        ids = partition.read(["id"])["id"].to_pylist() if len(rows) else []
        for row in rows.tolist():
            seen[id := ids[row]] += 1
            ids[row] = id if seen[id] == 1 else short_id(id, str(seen[id]))
        unique.append(context.amend(partition, Result({"id": ids})) if ids else partition)
    return unique


def _source_digests(partitions: Sequence[Partition], incidental: Collection[str]) -> dict[str, str]:
    """Of the files that each source has, and of the content of those that were read."""
    hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    for partition in partitions:
        column = partial(as_loaded, partition)  # with the rows that ingest dropped
        fields = [column(name).cast(pa.string()) for name in _CONTENT]
        lines = pc.binary_join_element_wise(*fields, "\n", "\0", null_handling="replace")
        left_out = {it["row"] for it in partition.layers[0].remarks() if it["reason"] in incidental}
        rows = zip(column("source").to_pylist(), utf8(lines), strict=True)
        for row, (source, line) in enumerate(rows):
            if row not in left_out:
                hashes[source].update(line)
    return {source: running.hexdigest() for source, running in hashes.items()}

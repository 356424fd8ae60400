"""What can be settled only once every partition is loaded: unique ids, and each source's digest."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.documents import Result
from codemill.hashing import id_keys, short_id
from codemill.stage import Context
from codemill.store.partition import Partition

#: All that a source contributes to a document.
_CONTENT = (
    *("repo", "commit", "path", "source_sha256", "language", "license"),
    *("go_version", "vendored", "generated", "prompt", "task"),
)


def with_unique_ids(partitions: Sequence[Partition], context: Context) -> list[Partition]:
    """The second and later documents with one id get an occurrence number hashed into theirs."""
    keys = [id_keys(partition.read(["id"])["id"]) for partition in partitions]
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *keys]))
    clashing = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(clashing):
        return list(partitions)
    seen: Counter[str] = Counter()
    unique = []
    for partition, own in zip(partitions, keys, strict=True):
        rows = np.flatnonzero(clashing[np.searchsorted(clashing, own) % len(clashing)] == own)
        ids = partition.read(["id"])["id"].to_pylist() if len(rows) else []
        for row in rows.tolist():
            seen[id := ids[row]] += 1
            ids[row] = id if seen[id] == 1 else short_id(id, str(seen[id]))
        unique.append(context.amend(partition, Result({"id": ids})) if ids else partition)
    return unique


def source_digests(partitions: Sequence[Partition]) -> dict[str, str]:
    """Of the files that each source has, and of the content of those that were read."""
    hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    for partition in partitions:
        column = partition.layers[0].column  # with the rows that ingest dropped
        fields = [column(name).cast(pa.string()) for name in _CONTENT]
        lines = pc.binary_join_element_wise(*fields, "\n", "\0", null_handling="replace")
        for source, line in zip(
            column("source").to_pylist(), lines.cast(pa.binary()).to_pylist(), strict=True
        ):
            hashes[source].update(line)
    return {source: running.hexdigest() for source, running in hashes.items()}

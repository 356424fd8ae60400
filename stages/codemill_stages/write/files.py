"""Which documents go into which file, from their sizes alone, and the task that writes one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from codemill import CodemillError, Outbox, Partition
from codemill.dataset import BODY, SPLITS, TEXT_FORMATS, table_digest, text_file
from codemill.toolkit import Ints, counting_up, edges, read_carried, starts
from codemill_stages._shared import sampling

#: The column with the bytes of a document's whole body.
SIZE = "_body_bytes"

#: A reader holds a row group whole. Each row counts as a little, for its other columns.
_GROUP_BYTES, _ROW_BYTES = 8_000_000, 256


class TextFile(NamedTuple):
    split: str
    number: int
    #: For each row: its number among all documents, and which copy of that it is.
    document: Ints
    copy: Ints
    #: The rows at which its row groups start, and last their number.
    groups: Sequence[int]
    #: Those that it draws on, by the number of their first document.
    partitions: dict[int, Partition]


class Written(NamedTuple):
    entries: dict[str, Any]
    offsets: Ints
    #: A digest of the values that the index has no hash of: prompts, tasks and conversations.
    prompts: str


def plan_files(partitions: Sequence[Partition], copies: Ints, limit: int) -> list[TextFile]:
    """The documents stay in order. Repeats come in further passes, so no two copies adjoin."""
    names, splits = sampling.labels(partitions, "split", "train")
    if unknown := set(names) - set(SPLITS):
        raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {min(unknown)!r}.")
    if copies.min() < 1:
        raise CodemillError("a document needs 1 or more `copies`. To leave it out, drop it.")
    sizes, firsts, files = sampling.numbers(partitions, SIZE), starts(partitions), []
    for split in filter(names.__contains__, SPLITS):
        own = np.flatnonzero(splits == names.index(split))
        document, copy = np.repeat(own, copies[own]), counting_up(copies[own])
        order = np.argsort(copy, kind="stable")
        document, copy = document[order], copy[order]
        for number, (start, end) in enumerate(pairwise(_cuts(sizes[document], limit))):
            rows = document[start:end]
            groups = _cuts(sizes[rows] + _ROW_BYTES, _GROUP_BYTES)
            needed = np.unique(np.searchsorted(firsts, rows, side="right") - 1)
            drawn_on = {int(firsts[it]): partitions[it] for it in needed}
            files.append(TextFile(split, number, rows, copy[start:end], groups, drawn_on))
    return files


def _cuts(sizes: Ints, limit: int) -> list[int]:
    """The edges of runs that are as long as fits, and hold at least one item."""
    bounds, cuts = edges(sizes), [0]
    while (at := cuts[-1]) < len(sizes):
        cuts.append(max(int(np.searchsorted(bounds, bounds[at] + limit, side="right")) - 1, at + 1))
    return cuts


def write_file(
    file: TextFile, format: str, schema: pa.Schema, carried: pa.Schema, outbox: Outbox
) -> Written:
    unhashed = [name for name in BODY.names[1:] if name in schema.names]
    offsets, digests = [], []

    def groups() -> Iterator[pa.Table]:
        for group in _regrouped(_runs(file, schema, carried), np.diff(file.groups)):
            prompts = group.select(unhashed)
            digests.append(table_digest(prompts.schema, [prompts]) if unhashed else "")
            yield group

    def write(folder: Path) -> None:
        (path := folder / text_file(format, file.split, file.number)).parent.mkdir()
        offsets.append(TEXT_FORMATS[format].write(path, schema, groups()))

    return Written(outbox.deliver(write), offsets[0], "".join(digests))


def _runs(file: TextFile, schema: pa.Schema, carried: pa.Schema) -> Iterator[pa.Table]:
    """Its rows, with one partition in memory at a time."""
    firsts = np.array(list(file.partitions))
    first = firsts[np.searchsorted(firsts, file.document, side="right") - 1]
    own = schema.names[: len(schema) - len(carried)]
    cuts = np.flatnonzero(np.diff(first) | np.diff(file.copy)) + 1
    for start, end in pairwise([0, *cuts, len(first)]):
        partition, rows = file.partitions[first[start]], file.document[start:end] - first[start]
        given = {"split": pa.repeat(file.split, len(rows)), "copy": file.copy[start:end]}
        stored = partition.read(name for name in own if name not in given).take(rows)
        columns = [given[name] if name in given else stored[name] for name in own]
        columns += [it.take(rows) for it in read_carried(partition, carried).values()]
        yield pa.table(columns, names=schema.names).cast(schema)


def _regrouped(runs: Iterator[pa.Table], lengths: Iterable[int]) -> Iterator[pa.Table]:
    pending = next(runs)
    for length in lengths:
        while len(pending) < length:
            pending = pa.concat_tables([pending, next(runs)])
        yield pending.slice(0, length)
        pending = pending.slice(length)

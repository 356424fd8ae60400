"""Applies a stage that takes one repository at a time.

A first shuffle weighs each repository's folders, and finds the few repositories that outgrow a
worker. A second brings the documents of each repository, or of each part of one, together.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import runs_of
from codemill._util.draws import Keys, id_keys, key_range, label_keys, scramble
from codemill.documents import Drop, Result, as_array, folders_of, serialize
from codemill.runner import tasks
from codemill.runner.making import partitions_of
from codemill.stage import Context, RepositoryStage, columns_given_to, writes_of
from codemill.store.cache import Entry
from codemill.store.exchange import Shelf
from codemill.store.layer import remarks_by_row
from codemill.store.partition import NUMBER, Batch, Partition, columns_digest, text_size
from codemill.store.shuffle import KEY, Bucket, Sender, shelved_table

#: What a document counts for beside its bytes, so that very many small ones are a large repository.
_ROW_BYTES = 500
_BUCKET_BYTES = 32_000_000
_PART, _REASON, _DETAIL = "/part", "/reason", "/detail"


class Parts(NamedTuple):
    """How one repository is taken apart: in runs of folders, by their sorted paths."""

    first_folders: list[str]
    #: For each run, 1. A single folder that is too large is dealt out to more, by its ids.
    ways: list[int]


def apply_to_all(
    job: tasks.Job[RepositoryStage], partitions: Sequence[Partition], context: Context, name: str
) -> tuple[list[Sender], list[Entry]]:
    """Return functions that give the rows for `as_result`, and the partitions that were made."""
    given = columns_given_to(job.stage)
    for partition in partitions:
        columns_digest(partition, given)  # which refuses a column that was not declared
    batches = context.batches([Partition(partition.layers) for partition in partitions])
    large = _large_repositories(batches, job.stage.max_repository_bytes, context)

    columns = [
        *dict.fromkeys(["id", "repo", "path", *given, *(job.maker.inherited if job.maker else ())])
    ]
    size = _ROW_BYTES * sum(map(len, partitions))
    size += sum(map(text_size, partitions)) if "text" in columns else 0
    count = max(size // _BUCKET_BYTES, 4 * context.workers)
    senders = (partial(_documents, batch, columns, large, count) for batch in batches)
    buckets = context.shuffle(senders, count)
    named = {f"{name}-{number}": bucket for number, bucket in enumerate(buckets) if len(bucket)}
    shelf = context.shelf
    outcomes = context.call(partial(_apply, job, own, shelf, blob) for blob, own in named.items())
    context.free(buckets)

    counts = sum((counts for _, counts in outcomes), Counter(repositories_in_parts=len(large)))
    context.record(**dict(sorted(counts.items())))
    made = [entry for entries, _ in outcomes for entry in entries]
    return [partial(shelved_table, shelf, blob) for blob in named], made


def _large_repositories(batches: Sequence[Batch], limit: int, context: Context) -> dict[str, Parts]:
    buckets = context.shuffle((partial(_folder_sizes, batch) for batch in batches), len(batches))
    found = context.call(partial(_oversized, bucket, limit) for bucket in buckets if len(bucket))
    context.free(buckets)
    return {repo: parts for some in found for repo, parts in some.items()}


def _folder_sizes(batch: Batch) -> pa.Table:
    table = batch.read(["repo", "path", "size"])
    sizes = pc.add(table["size"], _ROW_BYTES)
    summed = _by_folder(
        pa.table({"repo": table["repo"], "folder": folders_of(table["path"]), "size": sizes})
    )
    return summed.append_column(KEY, [label_keys(summed["repo"])])


def _oversized(bucket: Bucket, limit: int) -> dict[str, Parts]:
    folders = _by_folder(bucket.read()).sort_by([("repo", "ascending"), ("folder", "ascending")])
    sizes, found = folders["size"].to_numpy(), {}
    for run in runs_of(label_keys(folders["repo"])):
        if sizes[run].sum() > limit:
            names = folders["folder"][run].to_pylist()
            found[folders["repo"][run.start].as_py()] = _parts(names, sizes[run].tolist(), limit)
    return found


def _by_folder(table: pa.Table) -> pa.Table:
    summed = table.group_by(["repo", "folder"], use_threads=False).aggregate([("size", "sum")])
    return summed.rename_columns({"size_sum": "size"})


def _parts(folders: Sequence[str], sizes: Sequence[int], limit: int) -> Parts:
    parts, held = Parts([], []), limit
    for folder, size in zip(folders, sizes, strict=True):
        if (held := held + size) > limit:
            parts.first_folders.append(folder)
            parts.ways.append(-(-size // limit))
            held = size
    return parts


def _documents(
    batch: Batch, columns: Sequence[str], large: Mapping[str, Parts], buckets: int
) -> Iterator[pa.Table]:
    """A bucket takes a range of keys, so the order of all parts is the same for any number."""
    for table in batch.tables(columns):
        keys = _part_keys(table, large)
        yield table.append_column(_PART, [keys]).append_column(KEY, [key_range(keys, buckets)])


def _part_keys(table: pa.Table, large: Mapping[str, Parts]) -> Keys:
    keys = label_keys(table["repo"])
    for repo in large.keys() & pc.unique(table["repo"]).to_pylist():
        own, (firsts, ways) = table.filter(mask := pc.equal(table["repo"], repo)), large[repo]
        runs = np.array(
            [bisect_right(firsts, name) - 1 for name in folders_of(own["path"]).to_pylist()]
        )
        way = id_keys(own["id"]) % np.array(ways, np.uint64)[runs]
        keys[np.asarray(mask)] += scramble(runs.astype(np.uint64) << np.uint64(32) | way)
    return keys


def _apply(
    job: tasks.Job[RepositoryStage], bucket: Bucket, shelf: Shelf, name: str
) -> tuple[list[Entry], Counter[str]]:
    """Shelve a row for each document with what the stage said of it.

    Return the partitions of the documents that it made, and its counts.
    """
    stage = tasks.ready_for(job)
    table = bucket.read().sort_by([(name, "ascending") for name in (_PART, "path", NUMBER)])
    columns = [name for name in columns_given_to(stage) if name in table.column_names]
    outcomes, made, counts = [], [], Counter[str]()
    for run in runs_of(table[_PART].to_numpy()):
        files = table[run]
        with tasks.blaming(job.label, lambda: f" on {files['repo'][0]}"):  # noqa: B023
            result = tasks.checked(job, stage.apply(files.select(columns)))
            outcomes.append(_outcomes(result, files[NUMBER], stage))
            if job.maker and result.made:
                made.append(job.maker.table(result.made, files.select(job.maker.inherited)))
        counts.update(result.counts)
    shelf.put(name, serialize(pa.concat_tables(outcomes, promote_options="permissive")))
    layers = partitions_of(pa.concat_tables(made, promote_options="permissive")) if made else ()
    return [layer.store_once(job.cache) for layer in layers], counts


def _outcomes(result: Result, numbers: pa.ChunkedArray, stage: RepositoryStage) -> pa.Table:
    remarks = remarks_by_row(result, len(numbers))
    reasons, details = zip(
        *(remarks.get(row, (None, None)) for row in range(len(numbers))), strict=True
    )
    columns = {
        name: as_array(name, result.columns[name], stage.column_types.get(name))
        for name in writes_of(stage)
    }
    said = {_REASON: pa.array(reasons, pa.string()), _DETAIL: pa.array(details, pa.string())}
    return pa.table({NUMBER: numbers, **said, **columns})


def as_result(partition: Partition, outcomes: pa.Table) -> Result:
    """From the rows that were shelved for the documents of one partition."""
    said = outcomes.filter(pc.field(_REASON).is_valid() | pc.field(_DETAIL).is_valid()).select(
        ["row", _REASON, _DETAIL]
    )
    remarks = list(zip(*said.to_pydict().values(), strict=True))
    columns = outcomes.drop_columns(["row", _REASON, _DETAIL])
    return Result(
        dict(zip(columns.column_names, columns.columns, strict=True)),
        drops={row: Drop(reason, detail) for row, reason, detail in remarks if reason is not None},
        notes={row: detail for row, reason, detail in remarks if reason is None},
    )

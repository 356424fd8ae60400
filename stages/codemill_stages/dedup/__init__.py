"""The `dedup` stage: exact duplicates by hash, then near ones by MinHash and exact Jaccard."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import Field

from codemill import Context, Drop, GlobalStage, MapStage, Partition, Result
from codemill.toolkit import rows_by_partition, sha256, starts
from codemill_stages._shared import shingles
from codemill_stages.dedup import minhash
from codemill_stages.dedup.matching import near_duplicates
from codemill_stages.dedup.minhash import Places
from codemill_stages.dedup.spool import on_disk, spool_shingles


class Dedup(GlobalStage):
    """Remove copies and near-copies. The one from the earlier source, then path, stays."""

    reads: ClassVar = ("source", "repo", "path", "text_sha256", *shingles.COLUMNS)

    near: bool = Field(True, description="Off removes exact copies only.")
    threshold: float = Field(
        0.7, ge=0.3, le=1, description="The Jaccard similarity of a near-copy."
    )
    ngram: int = Field(5, ge=1, le=50, description="Tokens in a shingle.")

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        # For each document, the one that stands for it, and how alike they are if not the same.
        match = _exact_matches(partitions)
        similarity = np.full(len(match), np.nan, np.float32)
        if self.near:
            distinct = np.flatnonzero(match == np.arange(len(match)))
            nearest = match.copy()
            for removed, kept, value in self._near(partitions, distinct, context):
                nearest[removed], similarity[removed] = kept, value
            match, similarity = nearest[match], similarity[match]
        return _with_drops(partitions, match, similarity, context)

    def _near(
        self, partitions: Sequence[Partition], distinct: Places, context: Context
    ) -> Iterator[tuple[int, int, float]]:
        signed = context.map(Signature(ngram=self.ngram), partitions)
        rows = (it.read(["minhash"])["minhash"].combine_chunks().flatten() for it in signed)
        table = on_disk(context.scratch / "signatures", rows).reshape(-1, minhash.PERMUTATIONS)
        # A file without tokens resembles nothing.
        distinct = distinct[table.max(axis=1)[distinct] > 0]
        if not len(candidates := minhash.candidates(table, distinct, self.threshold)):
            return iter(())
        sets = spool_shingles(partitions, candidates, self.ngram, context)
        ordered = _by_priority(partitions, candidates)
        bands = minhash.buckets(table, ordered, self.threshold)
        buckets = on_disk(context.scratch / "buckets", bands).reshape(-1, len(ordered)).T
        return near_duplicates(ordered, buckets, table, sets, self.threshold)


class Signature(MapStage):
    reads: ClassVar = shingles.COLUMNS
    writes: ClassVar = ("minhash",)

    ngram: int

    def apply(self, table: pa.Table) -> Result:
        rows = minhash.signatures(shingles.comparable_rows(table), self.ngram)
        return Result({"minhash": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})


def _exact_matches(partitions: Sequence[Partition]) -> Places:
    """For each document, the first by priority that has the same text and prompt."""
    hashes = bytearray()
    for partition in partitions:
        table = partition.read(["text_sha256", "prompt"])
        for text, prompt in zip(*(column.to_pylist() for column in table.columns), strict=True):
            both = text if prompt is None else sha256((text + prompt).encode())
            hashes += bytes.fromhex(both[:32])
    keys = np.frombuffer(hashes, "S16")
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    copies = _by_priority(partitions, np.flatnonzero(np.bincount(groups)[groups] > 1))
    _, winners = np.unique(groups[copies], return_index=True)
    firsts[groups[copies[winners]]] = copies[winners]
    return firsts[groups]


def _take(partitions: Sequence[Partition], rows: Places, columns: Sequence[str]) -> pa.Table:
    """Of the documents with these ascending numbers."""
    parts = [it.read(columns).take(own) for it, own in rows_by_partition(partitions, rows)]
    return pa.concat_tables(parts or [partitions[0].read(columns).slice(0, 0)])


def _by_priority(partitions: Sequence[Partition], rows: Places) -> Places:
    """Earlier source, then path. Rows that are known by their line stay in the file's order."""
    table = _take(partitions, rows, ["source", "path"])
    source = pc.index_in(table["source"], pc.unique(table["source"]))  # in order of appearance
    path = pc.replace_substring_regex(table["path"], r":\d+$", "")
    keys = pa.table({"source": source, "path": path})
    order = pc.sort_indices(keys, [("source", "ascending"), ("path", "ascending")])
    return rows[np.asarray(order, np.intp)]


def _with_drops(
    partitions: Sequence[Partition],
    match: Places,
    similarity: NDArray[np.float32],
    context: Context,
) -> list[Partition]:
    removed = match != np.arange(len(match))
    kept = np.unique(match[removed])
    parts = _take(partitions, kept, ["repo", "path"]).columns
    repo, path, slash = (it.cast(pa.large_string()) for it in (*parts, pa.scalar("/")))
    names = pc.binary_join_element_wise(repo, path, slash).combine_chunks()
    amended = []
    for partition, start in zip(partitions, starts(partitions), strict=False):
        rows = np.flatnonzero(removed[start : start + len(partition)])
        originals = names.take(kept.searchsorted(match[start + rows])).to_pylist()
        reasons = map(_drop, originals, similarity[start + rows])
        drops = dict(zip(rows.tolist(), reasons, strict=True))
        amended.append(context.amend(partition, Result(drops=drops)) if drops else partition)
    return amended


def _drop(original: str, similarity: float) -> Drop:
    if np.isnan(similarity):
        return Drop("duplicate", f"of {original}")
    return Drop("near duplicate", f"of {original} (Jaccard {similarity:.2f})")

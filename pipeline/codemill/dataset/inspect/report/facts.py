"""What the report says, gathered in one pass over the ledger and one over the index."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.manifest import TOKENS
from codemill.dataset.reader import Dataset, Document, documents_in, index_rows

_EXAMPLES = 3
_ORIGINAL = re.compile(r"of (.*?)(?: \(Jaccard [\d.]+\))?", re.S)
_SAMPLE_TOKENS = range(120, 1200)  # long enough to show some structure, short enough to read
_SAMPLES = 6


@dataclass
class Facts:
    #: A few files and their details, by stage and reason.
    examples: dict[tuple[str, str], list[tuple[str, str]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    #: How many copies each kept file had.
    clusters: Counter[str] = field(default_factory=Counter)
    repos: Counter[str] = field(default_factory=Counter)
    licenses: Counter[str] = field(default_factory=Counter)
    #: Of each document, in tokens.
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0))
    samples: list[Document] = field(default_factory=list)


def gather(dataset: Dataset) -> Facts:
    facts = Facts()
    _add_ledger(dataset, facts)
    if dataset.kind == TOKENS:
        _add_index(dataset, facts)
    return facts


def _add_ledger(dataset: Dataset, facts: Facts) -> None:
    columns = ["repo", "path", "stage", "reason", "detail"]
    for batch in tables.batches(dataset.path / tables.LEDGER_FILE, columns):
        for row in batch.filter(pc.is_valid(batch["stage"])).to_pylist():
            if len(examples := facts.examples[row["stage"], row["reason"]]) < _EXAMPLES:
                examples.append((f"{row['repo']}/{row['path']}", row["detail"]))
            if row["stage"] == "dedup" and (original := _ORIGINAL.fullmatch(row["detail"])):
                facts.clusters[original[1]] += 1


def _add_index(dataset: Dataset, facts: Facts) -> None:
    columns = ["id", "repo", "language", "license", "copy", "length", "document_offset"]
    lengths, starts = [], []
    candidates: dict[str, tuple[bool, str]] = {}  # for each language, the best sample so far
    for batch in tables.batches(dataset.path / tables.INDEX_FILE, columns):
        rows = zip(*batch.to_pydict().values(), strict=True)
        for id, repo, language, license, copy, length, within in rows:
            facts.repos[repo] += length
            facts.licenses[license or "unknown"] += length
            rank = (bool(copy or within) or length not in _SAMPLE_TOKENS, id)
            candidates[language] = min(candidates.get(language, rank), rank)
        first_copies = batch.filter(pc.equal(batch["copy"], 0))
        lengths.append(np.asarray(first_copies["length"]))
        starts.append(np.asarray(first_copies["document_offset"]) == 0)
    facts.lengths = np.add.reduceat(np.concatenate(lengths), np.flatnonzero(np.concatenate(starts)))

    chosen = pa.array([id for _, id in sorted(candidates.values())[:_SAMPLES]])
    index = index_rows(
        dataset, lambda it: pc.and_(pc.is_in(it["id"], chosen), pc.equal(it["copy"], 0))
    )
    facts.samples = sorted(documents_in(dataset, index), key=lambda doc: doc.language or "~")

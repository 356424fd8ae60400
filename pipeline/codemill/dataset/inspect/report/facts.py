"""What the report says beyond the manifest, from a pass over the ledger and one over the index."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.reader import Dataset, documents_in, index_of, ledger_of
from codemill.dataset.tables.regrouping import amounts, ranked
from codemill.dataset.tables.scanning import first_rows, whole_documents
from codemill.dataset.tables.schemas import ORIGINAL

_EXAMPLES, _SAMPLES = 3, 6
_SHORTEST, _LONGEST = 120, 1200  # tokens of a sample: enough to show some structure, and to read


def drops_of(dataset: Dataset) -> dict[str, Any]:
    """A few `examples` for each stage and reason, and the `clusters` of copies of one document."""
    dropped = ledger_of(dataset).where(kept=False)
    examples: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)

    def copies() -> Iterator[pa.Table]:
        for rows in dropped.select("repo", "path", "stage", "reason", "detail"):
            for fate in rows.group_by(["stage", "reason"]).aggregate([]).to_pylist():
                if missing := _EXAMPLES - len(own := examples[fate["stage"], fate["reason"]]):
                    has_fate = pc.and_(*(pc.equal(rows[name], fate[name]) for name in fate))
                    own += rows.filter(has_fate)[:missing].to_pylist()
            details = rows["detail"].filter(pc.equal(rows["stage"], "dedup"))
            names = pc.struct_field(pc.extract_regex(details, ORIGINAL.pattern).drop_null(), "name")
            yield amounts(names, np.ones(len(names), np.int64))

    return {"clusters": ranked(copies, dropped.estimated_rows()), "examples": examples}


def tokens_of(dataset: Dataset) -> dict[str, Any]:
    """Tokens by repository and by licence, the documents' lengths, and a few `samples`."""
    index, licenses, lengths = index_of(dataset), Counter[str](), Counter[int]()
    candidates: dict[str, str] = {}  # for each language, the best sample so far

    def repos() -> Iterator[pa.Table]:
        columns = "id", "repo", "language", "license", "copy", "length", "document_offset"
        for rows in whole_documents(index.select(*columns)):
            for row in amounts(rows["license"], rows["length"]).to_pylist():
                licenses[row["name"] or "unknown"] += row["amount"]
            documents = rows.take(firsts := first_rows(rows))
            sizes = np.add.reduceat(np.asarray(rows["length"]), firsts)
            lengths.update(sizes[np.asarray(documents["copy"]) == 0].tolist())
            marks = pc.if_else((sizes >= _SHORTEST) & (sizes < _LONGEST), "0", "1")
            ranks = [documents["language"], pc.binary_join_element_wise(marks, documents["id"], "")]
            best = pa.table(ranks, ["name", "rank"]).group_by("name").aggregate([("rank", "min")])
            for language, rank in zip(*best.to_pydict().values(), strict=True):
                candidates[language] = min(candidates.get(language, rank), rank)
            yield amounts(rows["repo"], rows["length"])

    by_repo = ranked(repos, index.estimated_rows())
    chosen = [rank[1:] for rank in sorted(candidates.values())[:_SAMPLES]]
    samples = documents_in(dataset, index.where(id=chosen, copy=0).read())
    sizes, counts = np.array(list(lengths.items())).T
    by_power = np.bincount(np.ceil(np.log2(np.maximum(sizes, 64))).astype(int), counts)
    first = int(np.flatnonzero(by_power)[0])
    return {
        "repos": by_repo,
        "licenses": licenses,
        "lengths": [(f"up to {2**n:,}", int(by_power[n])) for n in range(first, len(by_power))],
        "median": int(np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")),
        "samples": sorted(samples, key=lambda doc: doc.language or "~"),
    }

"""What the report says beyond the manifest, from passes over the ledger and the index."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.inspect.funnels import NOUN_COLUMNS, REVISION, Fate, nouns
from codemill.dataset.manifest import by_language
from codemill.dataset.reader import Dataset, documents_with_rows, index_of, ledger_of
from codemill.dataset.tables.regrouping import Ranking, amounts, by_license, ranked
from codemill.dataset.tables.scanning import Scan, first_rows, whole_documents
from codemill.documents import KIND
from codemill.reasons import ORIGINAL
from codemill.repos import UNNAMED
from codemill.version_files import TOKENS

#: Of the kept files, and again of the dropped ones. Together they make a page of about 2 MB.
MOST_LISTED = 5000
_EXAMPLES, _SAMPLES = 3, 6
_SHORTEST, _LONGEST = 120, 1200  # tokens of a sample: enough to show some structure, and to read


def drops_of(dataset: Dataset) -> dict[str, Any]:
    """A few `examples` of each fate, and the `clusters` of copies of one document."""
    dropped = ledger_of(dataset).where(kept=False)
    examples: defaultdict[Fate, list[dict[str, Any]]] = defaultdict(list)

    def copies() -> Iterator[pa.Table]:
        for rows in _with_nouns(dropped, "repo", "path", "stage", "reason", "detail"):
            for fate in rows.group_by(Fate._fields).aggregate([]).to_pylist():
                if missing := _EXAMPLES - len(own := examples[Fate(**fate)]):
                    has_fate = reduce(pc.and_, (pc.equal(rows[name], fate[name]) for name in fate))
                    own += rows.filter(has_fate)[:missing].to_pylist()
            details = rows["detail"].filter(pc.equal(rows["stage"], "dedup"))
            names = pc.struct_field(pc.extract_regex(details, ORIGINAL.pattern).drop_null(), "name")
            yield amounts(names, np.ones(len(names), np.int64))

    return {"clusters": ranked(copies, dropped.estimated_rows()), "examples": examples}


def listed_files(dataset: Dataset, *, kept: bool) -> pa.Table:
    """Give the ledger's rows for the list. Of too many, those with the lowest ids are a sample."""
    named = ledger_of(dataset).where(kept=kept).passing(partial(pc.not_equal, UNNAMED), "repo")
    columns = ["id", "repo", "path", "language", "license", "size", "stage", "reason", "detail"]
    chosen = (
        named.schema.empty_table().select(columns).append_column("noun", pa.array([], "string"))
    )
    for rows in _with_nouns(named, *columns):
        chosen = pa.concat_tables([chosen, rows]).sort_by("id")[:MOST_LISTED]
    return chosen


def _with_nouns(ledger: Scan, *columns: str) -> Iterator[pa.Table]:
    """Give those columns and `noun`, for all rows but the revisions."""
    for rows in ledger.select(*{*columns, *NOUN_COLUMNS}):
        named = rows.select(columns).append_column("noun", nouns(rows))
        yield named.filter(pc.not_equal(named["noun"], REVISION))


def repos_of(dataset: Dataset) -> Ranking:
    """Rank the repositories by their tokens, or by their bytes if the version has no tokens."""
    has_tokens = dataset.kind == TOKENS
    table = index_of(dataset) if has_tokens else ledger_of(dataset).where(kept=True)
    rows = table.select("repo", "length" if has_tokens else "size")
    return ranked(lambda: (amounts(*own.columns) for own in rows), table.estimated_rows())


def tokens_of(dataset: Dataset) -> dict[str, Any]:
    """Tokens by licence, the documents' lengths, and a few `samples` with their index rows."""
    index, licenses, lengths = index_of(dataset), Counter[str](), Counter[int]()
    candidates: dict[tuple[str, str], str] = {}  # for each kind and language, the best so far
    columns = "id", KIND, "language", "license", "copy", "length", "document_offset"
    for rows in whole_documents(index.select(*columns)):
        licenses.update(by_license(rows))
        documents = rows.take(firsts := first_rows(rows))
        sizes = np.add.reduceat(np.asarray(rows["length"]), firsts)
        lengths.update(sizes[np.asarray(documents["copy"]) == 0].tolist())
        marks = pc.if_else((sizes >= _SHORTEST) & (sizes < _LONGEST), "0", "1")
        ranks = pc.binary_join_element_wise(marks, documents["id"], "")
        has_kinds = KIND in rows.column_names and pa.types.is_string(rows[KIND].type)
        groups = documents.append_column("rank", ranks).group_by(["language", *[KIND] * has_kinds])
        for row in groups.aggregate([("rank", "min")]).to_pylist():
            group = row.get(KIND) or "", row["language"] or "other"
            candidates[group] = min(candidates.get(group, row["rank_min"]), row["rank_min"])

    chosen = index.where(id=(ids := _sample_ids(dataset, candidates)), copy=0).read()
    described = documents_with_rows(dataset, chosen)
    sizes, counts = np.array(list(lengths.items())).T
    by_power = np.bincount(np.ceil(np.log2(np.maximum(sizes, 64))).astype(int), counts)
    first = int(np.flatnonzero(by_power)[0])
    return {
        "licenses": licenses,
        "lengths": [(f"up to {2**n:,}", int(by_power[n])) for n in range(first, len(by_power))],
        "median": int(np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")),
        "samples": sorted(described, key=lambda sample: ids.index(sample[0].id)),
    }


def _sample_ids(dataset: Dataset, candidates: dict[tuple[str, str], str]) -> list[str]:
    """Take from each kind in turn, starting with the largest languages."""
    languages, by_kind = by_language(dataset.manifest), defaultdict(list)
    for kind, language in sorted(
        candidates, key=lambda group: (-languages.get(group[1], Counter())["tokens"], group)
    ):
        by_kind[kind].append(candidates[kind, language][1:])
    return [*filter(None, chain.from_iterable(zip_longest(*by_kind.values())))][:_SAMPLES]

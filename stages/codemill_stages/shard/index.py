"""The index of a version, and the counts that follow from it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from codemill import Partition
from codemill.dataset import INDEX, INDEX_FACTS, INDEX_PLACES, LOSS_RANGES, SPLITS, with_carried
from codemill.toolkit import gather, read_carried

#: By split, language and measure. Tokens by licence have `_LICENSES` for a split.
Totals = Counter[tuple[str, str, str]]
_LICENSES = "licenses"
_MEASURES = ("documents", "tokens", "bytes")


def index_rows(
    partitions: Sequence[Partition], placed: np.ndarray, has_ranges: bool, carried: pa.Schema
) -> pa.Table:
    """`placed` numbers the documents of these partitions alone."""
    documents = np.ascontiguousarray(placed["document"])
    places = {name: np.ascontiguousarray(placed[name]) for name in INDEX_PLACES}
    places["split"] = pa.array(SPLITS).take(places["split"])
    columns = [*gather(partitions, INDEX_FACTS).take(documents).columns, *places.values()]
    if has_ranges:
        columns.append(gather(partitions, [LOSS_RANGES.name])[0].take(documents))
    if carried:
        users = pa.concat_tables(pa.table(read_carried(it, carried)) for it in partitions)
        columns += users.take(documents).columns
    schema = with_carried(INDEX.append(LOSS_RANGES) if has_ranges else INDEX, carried)
    return pa.table(columns, names=schema.names).cast(schema)


def totals(index: pa.Table) -> Totals:
    starts_copy = np.asarray(index["document_offset"]) == 0
    measures = (
        starts_copy & (np.asarray(index["copy"]) == 0),
        np.asarray(index["length"]),
        starts_copy * np.asarray(index["text_bytes"]),
    )
    splits, languages = (
        index[name].fill_null("other").combine_chunks().dictionary_encode()
        for name in ("split", "language")
    )
    groups = np.asarray(languages.indices) * len(SPLITS) + np.asarray(splits.indices)
    found = Totals()
    for group in np.unique(groups).tolist():
        language, split = divmod(group, len(SPLITS))
        names = splits.dictionary[split].as_py(), languages.dictionary[language].as_py() or "other"
        for measure, values in zip(_MEASURES, measures, strict=True):
            found[*names, measure] += int(values[groups == group].sum())
    by_license = index.group_by("license", use_threads=False).aggregate([("length", "sum")])
    for row in by_license.to_pylist():
        found[_LICENSES, row["license"] or "unknown", "tokens"] += row["length_sum"]
    return found


def counts(parts: Iterable[Totals], sizes: dict[str, list[int]]) -> dict[str, Any]:
    """The manifest's `tokens`, `splits` and `licenses`."""
    found, splits = Totals(), {}
    for part in parts:
        found.update(part)
    for split, shards in sizes.items():
        names = sorted({language for own, language, _ in found if own == split})
        languages = {name: {key: found[split, name, key] for key in _MEASURES} for name in names}
        total = {key: sum(sums[key] for sums in languages.values()) for key in _MEASURES}
        padding = sum(shards) - total["tokens"]
        splits[split] = total | {"padding": padding, "shards": shards, "languages": languages}
    licenses = {name: n for (kind, name, _), n in sorted(found.items()) if kind == _LICENSES}
    return {"tokens": sum(licenses.values()), "splits": splits, "licenses": licenses}

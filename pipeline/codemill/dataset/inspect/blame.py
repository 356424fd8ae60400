"""Which stages gave other results in one version than in another of the same recipe."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.reader import Dataset, ledger_of
from codemill.dataset.tables import lineage
from codemill.dataset.tables.comparing import differing_rows
from codemill.dataset.tables.regrouping import call_here
from codemill.documents import LEDGER, LEDGER_FACTS
from codemill.reasons import AFTER_STAGE, BETWEEN_NOTES
from codemill.repos import OPTED_OUT

Row = dict[str, Any]


def stages_at_odds(
    old: Dataset, new: Dataset, rewritten: list[str], edited: list[str]
) -> dict[str, list[str]]:
    """Give, in the recipe's order, the documents that each stage was first to treat differently.

    `rewritten` are the documents whose text differs, and `edited` the stages whose code does.
    A stage that only passes a difference on is left out.
    """
    names = [stage["name"] for stage in new.manifest["stages"]]
    found: defaultdict[str, list[str]] = defaultdict(list)
    for before, after in _differing_rows(old, new):
        found[_first_to_differ(before, after, names)] += lineage.names([after or before])
    if unexplained := sorted(set(rewritten).difference(*found.values())):
        rewriters = new.provenance.get("rewriters") or names[:1]
        for name in [stage for stage in rewriters if stage in edited] or rewriters:
            found[name] += unexplained
    if not found and (name := _by_content(old, new, names)):
        return {name: []}
    return {name: found[name] for name in names if name in found}


def sources_edited(old: Dataset, new: Dataset) -> set[str]:
    """Name the sources whose files differ. Their digests also depend on the release."""
    edited = set()
    for before, after in _differing_rows(old, new):
        hashes = {row.get("source_sha256") for row in (before, after)} - {None}
        if not (before and after) or len(hashes) > 1 or before["commit"] != after["commit"]:
            edited.add((after or before)["source"])
    return edited


def _differing_rows(old: Dataset, new: Dataset) -> Iterator[tuple[Row, Row]]:
    """Pair the rows in which two ledgers differ. A row that one side lacks is empty there."""
    was, now = (ledger_of(side).passing(_is_named, "reason") for side in (old, new))
    before, after = differing_rows(was, now, LEDGER.names, LEDGER.names, call_here)
    by_id = {row["id"]: row for row in before.to_pylist()}
    yield from ((by_id.pop(row["id"], {}), row) for row in after.to_pylist())
    yield from ((row, {}) for row in by_id.values())


def _is_named(reasons: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(reasons.fill_null(""), OPTED_OUT)


def _first_to_differ(before: Row, after: Row, names: list[str]) -> str:
    if any(before.get(fact) != after.get(fact) for fact in LEDGER_FACTS):
        return names[0]
    if dropped := [row["stage"] for row in (before, after) if row["stage"] in names]:
        return str(min(dropped, key=names.index))
    details = ((row["detail"] or "").split(BETWEEN_NOTES) for row in (before, after))
    notes = zip_longest(*details, fillvalue="")
    authors = [
        note.partition(AFTER_STAGE)[0] for pair in notes if pair[0] != pair[1] for note in pair
    ]
    return next((name for name in names if name in authors), names[0])


def _by_content(old: Dataset, new: Dataset, names: list[str]) -> str | None:
    """Guess the stage that made two versions differ although their documents are equal."""
    before, after = old.manifest["content"], new.manifest["content"]
    if before == after:
        return None
    for a, b in zip(old.manifest["stages"], new.manifest["stages"], strict=False):
        if {**a["facts"], "notes": None} != {**b["facts"], "notes": None} and b["name"] != names[0]:
            return str(b["name"])
    if before.get("tokenizer") != after.get("tokenizer") and "train" in names:
        return "train"
    same_lengths = old.manifest.get("tokens") == new.manifest.get("tokens")
    same_tokenizer = before.get("tokenizer") == after.get("tokenizer")
    return names[-1] if (same_lengths and same_tokenizer) or "encode" not in names else "encode"

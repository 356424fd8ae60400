"""What changed between two versions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.inspect.blame import Row, sources_edited
from codemill.dataset.manifest import by_language, commits_of, stages_of
from codemill.dataset.reader import Dataset, documents_of, ledger_of
from codemill.dataset.tables import lineage
from codemill.dataset.tables.comparing import differing_rows
from codemill.dataset.tables.scanning import is_among
from codemill.documents import full_names
from codemill.options import changed_keys
from codemill.repos import OPT_OUTS, OPTED_OUT, UNNAMED, excluded_in, hashed, opt_outs_in
from codemill.store.routing import Call

#: Gives a stage's options with their defaults, or None for a stage that is not installed.
Defaults = Callable[[str], dict[str, Any] | None]


@dataclass(frozen=True)
class Cause:
    """Why a document that both versions saw is in only one of them."""

    #: As `repo/path`.
    document: str
    #: "added" if the old version dropped it, and "removed" if the new one does.
    change: str
    stage: str
    reason: str
    detail: str


@dataclass(frozen=True)
class Diff:
    versions: tuple[str, str]
    #: The old and the new value by a name such as `dedup.threshold`. None stands for absent.
    recipe: dict[str, tuple[Any, Any]]
    #: "added", "removed" or "changed", by the source's name.
    sources: dict[str, str]
    #: The old and the new commit of each repository whose commit differs. None stands for absent.
    commits: dict[str, tuple[str | None, str | None]]
    #: Documents, as `repo/path`. A changed one has another text.
    added: list[str]
    removed: list[str]
    changed: list[str]
    #: The old and the new name of each that has the same text elsewhere. It is in no other list.
    moved: list[tuple[str, str]]
    #: Old and new, by language.
    tokens: dict[str, tuple[int, int]]
    tokenizer_changed: bool
    #: The stages whose code differs, or just "codemill" if that of all does.
    code: list[str]
    #: For the added and removed documents that the other version dropped: by what, and why.
    causes: list[Cause]
    #: For the added and removed documents that a stage made: those that they came from.
    made_from: dict[str, list[str]]


def compare_versions(old: Dataset, new: Dataset, defaults: Defaults, call: Call) -> Diff:
    """Find what changed. An option that one of the versions lacks counts as its default."""
    was, now, columns = documents_of(old), documents_of(new), ["id", "repo", "path", "text_sha256"]
    before, after = differing_rows(was, now, columns, ["text_sha256"], call)
    is_edited = is_among(before["id"])(after["id"])
    added = after.filter(pc.invert(is_edited))
    removed = before.filter(pc.invert(is_among(after["id"])(before["id"])))
    causes = [*_causes("added", added, old), *_causes("removed", removed, new)]
    moved = _moves(removed, added, {cause.document for cause in causes})
    has_moved = is_among([row["id"] for pair in moved for row in pair])
    removed, added = (own.filter(pc.invert(has_moved(own["id"]))) for own in (removed, added))
    tokens, commits = (_tokens(old), _tokens(new)), (_commits(old), _commits(new))
    tokenizers = {side.manifest["content"].get("tokenizer") for side in (old, new)}
    return Diff(
        versions=(old.version, new.version),
        recipe=_recipe_changes(old, new, defaults),
        sources=_source_changes(old, new),
        commits={
            repo: (commits[0].get(repo), commits[1].get(repo)) for repo in changed_keys(*commits)
        },
        added=_names(added),
        removed=_names(removed),
        changed=_names(after.filter(is_edited)),
        moved=sorted((before["name"], after["name"]) for before, after in moved),
        tokens={name: (tokens[0][name], tokens[1][name]) for name in sorted(tokens[0] | tokens[1])},
        tokenizer_changed=len(tokenizers) > 1,
        code=_code_changes(old, new),
        causes=causes,
        made_from=_made_from(old, removed) | _made_from(new, added),
    )


def _names(documents: pa.Table) -> list[str]:
    return list(full_names(documents).to_pylist())


def _moves(removed: pa.Table, added: pa.Table, dropped: Collection[str]) -> list[tuple[Row, Row]]:
    """Pair the documents that have one text and two names. One that was dropped has not moved."""
    by_text = defaultdict[str, tuple[list[Row], list[Row]]](lambda: ([], []))
    for side, (own, other) in enumerate([(removed, added), (added, removed)]):
        shared = own.filter(pc.is_in(own["text_sha256"], other["text_sha256"].combine_chunks()))
        rows = shared.append_column("name", full_names(shared)).to_pylist()
        # Among several copies, an order from the end pairs those whose paths end alike.
        for row in sorted(rows, key=lambda row: row["name"][::-1]):
            if row["name"] not in dropped:
                by_text[row["text_sha256"]][side].append(row)
    pairs = (pair for sides in by_text.values() for pair in zip(*sides, strict=False))
    return [(before, after) for before, after in pairs if before["name"] != after["name"]]


def _commits(dataset: Dataset) -> dict[str, str]:
    sources = dataset.manifest["recipe"]["sources"]
    return {name: commit for source in sources for name, commit in commits_of(source).items()}


def _made_from(dataset: Dataset, documents: pa.Table) -> dict[str, list[str]]:
    if not lineage.has_made_documents(ledger := ledger_of(dataset)):
        return {}
    names = dict(zip(documents["id"].to_pylist(), _names(documents), strict=True))
    return {names[id]: lineage.names(own) for id, own in lineage.ancestors(ledger, names).items()}


def _causes(change: str, documents: pa.Table, lacking: Dataset) -> Iterator[Cause]:
    """Say why a version lacks documents, by its ledger or by the repositories that it excludes."""
    dropped = ledger_of(lacking).where(kept=False, id=documents["id"])
    for rows in dropped.select("repo", "path", "stage", "reason", "detail") if documents else ():
        for name, row in zip(_names(rows), rows.to_pylist(), strict=True):
            yield Cause(name, change, row["stage"], row["reason"], row["detail"] or "")
    if excluded := set(excluded_in(lacking.provenance)):
        for name, repo in zip(_names(documents), documents["repo"].to_pylist(), strict=True):
            if hashed(repo) in excluded:
                yield Cause(name, change, "ingest", OPTED_OUT, "")


def _code_changes(old: Dataset, new: Dataset) -> list[str]:
    def code(dataset: Dataset) -> dict[str, str]:
        names = (stage["name"] for stage in dataset.manifest["stages"])
        return dict(zip(names, dataset.provenance.get("code", ()), strict=False))

    before, after = code(old), code(new)
    edited = [name for name in after if before.get(name, after[name]) != after[name]]
    return ["codemill"] if edited and edited == list(after) else edited


def _source_changes(old: Dataset, new: Dataset) -> dict[str, str]:
    before, after = (
        {source["name"]: source for source in side.manifest["recipe"]["sources"]}
        for side in (old, new)
    )
    words = {(False, True): "added", (True, False): "removed", (True, True): "changed"}
    found = {name: words[name in before, name in after] for name in changed_keys(before, after)}
    provenances = filter(None, [old.provenance, new.provenance])
    readers = [(provenance["code"][0], provenance["libraries"]) for provenance in provenances]
    if "changed" not in found.values() or (readers[1:] and readers[0] == readers[1]):
        return found
    edited = sources_edited(old, new)  # another release may make something else of the same files
    return {name: how for name, how in found.items() if how != "changed" or name in edited}


def _tokens(dataset: Dataset) -> Counter[str]:
    return Counter(
        {name: counts["tokens"] for name, counts in by_language(dataset.manifest).items()}
    )


def _recipe_changes(old: Dataset, new: Dataset, defaults: Defaults) -> dict[str, tuple[Any, Any]]:
    before, after = _stages(old, new), _stages(new, old)
    seeds = old.manifest["recipe"]["seed"], new.manifest["recipe"]["seed"]
    changes: dict[str, tuple[Any, Any]] = {}
    if list(before) != list(after):
        changes["stages"] = list(before), list(after)
    if seeds[0] != seeds[1]:
        changes["seed"] = seeds
    for name in filter(after.__contains__, before):
        was, now = before[name], after[name]
        if was.keys() != now.keys() and (known := defaults(name.rstrip("'"))) is not None:
            shared = was.keys() & now.keys()  # any other is no option today, or never was one
            was, now = (
                {key: value for key, value in (known | side).items() if key in {*known, *shared}}
                for side in ({"seed": seeds[0]} | was, {"seed": seeds[1]} | now)
            )
        for option in changed_keys(was, now):
            values = was.get(option), now.get(option)
            if option != "seed" or values != seeds:
                changes[f"{name}.{option}"] = values
    return changes


def _stages(dataset: Dataset, other: Dataset) -> dict[str, dict[str, Any]]:
    """The options of each stage, in the form in which they compare with those of `other`."""
    stages: dict[str, dict[str, Any]] = {}
    for name, options in stages_of(dataset.manifest):
        while name in stages:
            name += "'"
        if options.get(OPT_OUTS) and opt_outs_in(other.manifest):
            if excluded_in(dataset.provenance) and excluded_in(other.provenance):
                options = options | {OPT_OUTS: excluded_in(dataset.provenance)}
            elif opt_outs_in(other.manifest) == [UNNAMED]:
                options = options | {OPT_OUTS: [UNNAMED]}
        stages[name] = options
    return stages

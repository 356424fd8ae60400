"""What changed between two versions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from codemill.dataset.inspect.blame import sources_edited
from codemill.dataset.inspect.changes import Cause, document_changes
from codemill.dataset.manifest import by_language
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.dataset.workers import THIS_PROCESS, Workers
from codemill.options import changed_keys


@dataclass(frozen=True)
class Diff:
    versions: tuple[str, str]
    #: The old and the new value by a name such as `dedup.threshold`. None stands for absent.
    recipe: dict[str, tuple[Any, Any]]
    #: "added", "removed" or "changed", by the source's name.
    sources: dict[str, str]
    #: Documents, as `repo/path`. A changed one has another text.
    added: list[str]
    removed: list[str]
    changed: list[str]
    #: Old and new, by language.
    tokens: dict[str, tuple[int, int]]
    tokenizer_changed: bool
    #: The stages whose code differs, or just "codemill" if that of all does.
    code: list[str]
    #: For the added and removed documents that the other version dropped: by what, and why.
    causes: list[Cause] = field(default_factory=list)


def diff(old: DatasetLike, new: DatasetLike, *, workers: Workers = THIS_PROCESS) -> Diff:
    """What changed from one version to another."""
    old, new = opened(old), opened(new)
    documents = document_changes(old, new, workers)
    tokens = _tokens(old), _tokens(new)
    tokenizers = {side.manifest["content"].get("tokenizer") for side in (old, new)}
    return Diff(
        versions=(old.version, new.version),
        recipe=_recipe_changes(old.manifest["recipe"], new.manifest["recipe"]),
        sources=_source_changes(old, new),
        added=documents.added,
        removed=documents.removed,
        changed=documents.changed,
        tokens={name: (tokens[0][name], tokens[1][name]) for name in sorted(tokens[0] | tokens[1])},
        tokenizer_changed=len(tokenizers) > 1,
        code=_code_changes(old, new),
        causes=documents.causes,
    )


def _code_changes(old: Dataset, new: Dataset) -> list[str]:
    def code(dataset: Dataset) -> dict[str, str]:
        names = (stage["name"] for stage in dataset.manifest["stages"])
        return dict(zip(names, dataset.provenance["code"], strict=True))

    before, after = code(old), code(new)
    edited = [name for name in after if before.get(name, after[name]) != after[name]]
    return ["codemill"] if edited == list(after) else edited


def _source_changes(old: Dataset, new: Dataset) -> dict[str, str]:
    before, after = (
        {it["name"]: it for it in side.manifest["recipe"]["sources"]} for side in (old, new)
    )
    words = {(False, True): "added", (True, False): "removed", (True, True): "changed"}
    found = {name: words[name in before, name in after] for name in changed_keys(before, after)}
    readers = [(it.provenance["code"][0], it.provenance["libraries"]) for it in (old, new)]
    if "changed" not in found.values() or readers[0] == readers[1]:
        return found
    edited = sources_edited(old, new)  # another release may make something else of the same files
    return {name: how for name, how in found.items() if how != "changed" or name in edited}


def _tokens(dataset: Dataset) -> Counter[str]:
    return Counter(
        {name: counts["tokens"] for name, counts in by_language(dataset.manifest).items()}
    )


def _recipe_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    before, after = _stages(old), _stages(new)
    changes: dict[str, tuple[Any, Any]] = {}
    if list(before) != list(after):
        changes["stages"] = list(before), list(after)
    if old["seed"] != new["seed"]:
        changes["seed"] = old["seed"], new["seed"]
    for name in filter(after.__contains__, before):
        for option in changed_keys(before[name], after[name]):
            values = before[name].get(option), after[name].get(option)
            if option != "seed" or values != changes.get("seed"):
                changes[f"{name}.{option}"] = values
    return changes


def _stages(recipe: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    stages: dict[str, dict[str, Any]] = {}
    for stage in recipe["stages"]:
        ((name, options),) = stage.items()
        while name in stages:
            name += "'"
        stages[name] = options
    return stages

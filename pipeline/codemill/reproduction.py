"""Builds a version again from what it recorded, and says whether that gave the same one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from codemill.dataset.diff import diff
from codemill.dataset.reader import Dataset
from codemill.errors import UsageError, suggest
from codemill.execute import RunOptions, execute
from codemill.options import changed_keys
from codemill.plan import Plan
from codemill.publish import libraries
from codemill.recipe import Origin, Recipe

_LOCATIONS = ("path", "git", "dataset")


class Reproduction(NamedTuple):
    same: bool
    dataset: Dataset
    #: The sources, options, libraries and stage code that are not as they were.
    differences: list[str]


def pinned_recipe(dataset: Dataset, moved: Mapping[str, str | Path] | None = None) -> Recipe:
    """A version's recipe at its commits. `moved` has new places by source name or old folder."""
    recorded, unused = dataset.provenance["recipe"], dict(moved or {})
    sources = []
    for source in recorded["sources"]:
        kind = next(filter(source.get, _LOCATIONS))
        location = source[kind]
        for old, new in (moved or {}).items():
            new = str(new) if ":" in str(new) else str(Path(new).absolute())
            if old == source["name"]:
                location = new
            elif Path(source[kind]).is_relative_to(folder := Path(old).absolute()):
                location = str(new / Path(source[kind]).relative_to(folder))
            else:
                continue
            unused.pop(old, None)
        if Path(location).is_absolute() and not Path(location).exists():
            raise UsageError(
                f"the source {source['name']} is no longer at {location}. Say where it is with "
                f"--source {source['name']}=PATH, or --source OLD_FOLDER=NEW_FOLDER for many."
            )
        sources.append(source | {kind: location})
    for old in unused:
        raise UsageError(
            f"no source is called {old!r} or lay there. "
            + suggest(old, [it["name"] for it in sources[:20]])
        )
    origin = Origin(f"version {dataset.version}", Path(dataset.provenance["folder"]))
    return Recipe(sources, recorded["stages"], dataset.path.parent, recorded["seed"], origin)


def reproduce(
    dataset: Dataset,
    output: str | Path | None = None,
    *,
    moved: Mapping[str, str | Path] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Reproduction:
    """A different result is published beside the original, for `diff`; `latest` does not move."""
    plan, rebuilt = execute(pinned_recipe(dataset, moved), output, overrides, options, rebuild=True)
    return Reproduction(
        rebuilt.version == dataset.version, rebuilt, list(_differences(dataset, rebuilt, plan))
    )


def _differences(old: Dataset, new: Dataset, plan: Plan) -> Iterator[str]:
    before, now = old.provenance["libraries"], libraries(plan)
    for name in changed_keys(before, now):
        yield f"{name} was {before.get(name)} and is {now.get(name)}"
    if old.version == new.version:
        return
    changes = diff(old, new)
    yield from (f"the source {name} has {how}" for name, how in changes.sources.items())
    yield from (f"{name} was {a} and is {b}" for name, (a, b) in changes.recipe.items())
    edited = [
        it.stage.name
        for it, code in zip(plan.steps, old.provenance["code"], strict=False)
        if it.fingerprint.code != code
    ]
    if edited:
        yield f"the code of {'codemill' if 'ingest' in edited else ', '.join(edited)} has changed"

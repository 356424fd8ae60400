"""Builds a version again from what it recorded, and says whether that gave the same one."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Unpack

from codemill._util.text import counted
from codemill.dataset.inspect.blame import stages_at_odds
from codemill.dataset.inspect.diff import diff
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.driver.execute import RunOptions, execute
from codemill.driver.publish import libraries
from codemill.errors import UsageError
from codemill.options import changed_keys
from codemill.recipe.model import Origin, Recipe
from codemill.recipe.plan import Plan
from codemill.urls import is_url

_LOCATIONS = ("path", "git", "dataset")


@dataclass(frozen=True)
class Reproduction:
    #: Whether it is the same version.
    reproduced: bool
    dataset: Dataset
    #: The sources, options, libraries and stage code that are not as they were.
    differences: list[str]


def _absolute(path: str | Path) -> str:
    return str(path) if is_url(str(path)) else os.path.abspath(os.path.expanduser(path))


def pinned_recipe(dataset: Dataset, moved: Mapping[str, str | Path] | None = None) -> Recipe:
    """A version's recipe at its commits. `moved` has new places by source name or old folder."""
    recorded, moved = dataset.provenance["recipe"], moved or {}
    places = {old: str(new) if ":" in str(new) else _absolute(new) for old, new in moved.items()}
    unused = set(places)

    def relocated(value: Any) -> Any:
        """Any path in it that lay in a folder that has moved."""
        if isinstance(value, dict):
            return {key: relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(relocated, value))
        for old, new in places.items() if isinstance(value, str) else ():
            if Path(value).is_relative_to(folder := _absolute(old)):
                unused.discard(old)
                return "/".join([new.rstrip("/"), *Path(value).relative_to(folder).parts]) or new
        return value

    sources, stages = relocated(recorded["sources"]), relocated(recorded["stages"])
    for source in sources:
        kind, name = next(filter(source.get, _LOCATIONS), None), source["name"]
        if kind is None:  # only its reader knows where it is
            continue
        source[kind] = places.get(name, source[kind])
        unused.discard(name)
        if os.path.isabs(source[kind]) and not os.path.exists(source[kind]):
            raise UsageError(
                f"the source {name} is no longer at {source[kind]}. Say where it is with "
                f"--moved {name}=PATH, or --moved OLD_FOLDER=NEW_FOLDER for many."
            )
    if unused:
        names = [source["name"] for source in sources]
        close = get_close_matches(wrong := unused.pop(), names)
        hint = f"Did you mean {close[0]!r}?" if close else "Its provenance.json lists them."
        raise UsageError(f"no source of this version is called {wrong!r} or lay there. {hint}")
    origin = Origin(f"version {dataset.version}", Path(relocated(dataset.provenance["folder"])))
    return Recipe(sources, stages, str(dataset.location.parent), recorded["seed"], origin)


def reproduce(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    moved: Mapping[str, str | Path] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Reproduction:
    """Build a version again. A different result is published beside it; `latest` stays."""
    dataset = opened(dataset)
    plan, rebuilt = execute(pinned_recipe(dataset, moved), output, overrides, options, rebuild=True)
    return Reproduction(
        rebuilt.version == dataset.version, rebuilt, list(_differences(dataset, rebuilt, plan))
    )


def _differences(old: Dataset, new: Dataset, plan: Plan) -> Iterator[str]:
    before, now = old.provenance["libraries"], libraries(plan)
    for name in changed_keys(before, now):
        if name in before and name in now:  # one that only a later release uses says nothing
            yield f"{name} was {before[name]} and is {now[name]}"
    if old.version == new.version:
        return
    changes = diff(old, new)
    yield from (f"the source {name} has {how}" for name, how in changes.sources.items())
    yield from (f"{name} was {a} and is {b}" for name, (a, b) in changes.recipe.items())
    yield from (f"the code of {name} has changed" for name in changes.code)
    if not (changes.sources or changes.recipe):
        for name, documents in stages_at_odds(old, new, changes.changed, changes.code).items():
            if documents:
                some = f"{counted(len(documents), 'file')}, such as {documents[0]}"
                yield f"the stage {name} gives another result for {some}"
            else:
                yield f"the stage {name} gives another result"
    tokens = {it.manifest["content"].get("tokens") for it in (old, new)}
    if len(tokens) == 1 and None not in tokens:
        yield "the tokens are the same, and only what is recorded beside them differs"

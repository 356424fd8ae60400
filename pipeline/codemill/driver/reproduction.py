"""Builds a version again from what it recorded, and says whether that gave the same one."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Unpack

from codemill._util.text import counted
from codemill.dataset.inspect.blame import stages_at_odds
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.driver.execute import RunOptions, execute
from codemill.driver.inspecting import diff
from codemill.driver.provenance import libraries
from codemill.errors import UsageError
from codemill.options import map_strings
from codemill.recipe.model import Origin, Recipe
from codemill.repos import OPT_OUTS, excluded_in
from codemill.runner.fingerprint import library_version
from codemill.store.outputs.private import is_concealed, noted_location, reveal
from codemill.store.paths import StorePath, store_path
from codemill.urls import is_url

log = logging.getLogger(__name__)

_LOCATIONS = ("path", "git", "dataset")
_OPT_OUTS = f"ingest.{OPT_OUTS}"


@dataclass(frozen=True)
class Reproduction:
    #: Whether it is the same version.
    reproduced: bool
    dataset: Dataset
    #: The sources, options, libraries and code that are not as they were, and what to install.
    differences: list[str]


def _absolute(path: str | Path) -> str:
    is_relative = not (is_url(str(path)) or str(path).startswith("@"))
    return os.path.abspath(os.path.expanduser(path)) if is_relative else str(path)


def pinned_recipe(dataset: Dataset, moved: Mapping[str, str | Path] | None = None) -> Recipe:
    """A version's recipe at its commits. `moved` has new places by source name or old folder."""
    if not dataset.provenance:
        raise UsageError(
            f"{dataset.location} has no provenance.json, which says where its sources are. "
            "Get that from whoever built it, or run its recipe."
        )
    if _release(dataset) != f"release {library_version('codemill')}":
        log.warning("Another release made this version. %s", _what_to_install(dataset))
    anchor, moved = _anchor(dataset), moved or {}
    places = {old: str(new) if ":" in str(new) else _absolute(new) for old, new in moved.items()}
    folders, unused = {Path(_absolute(old)): old for old in places}, set(places)

    def located(text: str) -> str:
        """A recorded path as it is on this machine, in its new folder if that has moved."""
        path = Path(text := reveal(text, anchor))
        if folder := next(filter(folders.__contains__, (path, *path.parents)), None):
            unused.discard(old := folders[folder])
            return "/".join([places[old].rstrip("/"), *path.relative_to(folder).parts]) or "/"
        return text

    recipe = map_strings(located, dataset.provenance["recipe"])
    for source in recipe["sources"]:
        kind, name = next(filter(source.get, _LOCATIONS), None), source["name"]
        if kind is None:  # only its reader knows where it is
            continue
        source[kind] = path = places.get(name, source[kind])
        unused.discard(name)
        if is_concealed(path) or (os.path.isabs(path) and not os.path.exists(path)):
            raise UsageError(
                f"the source {name} is no longer at {path}. Say where it is with "
                f"--moved {name}=PATH, or --moved {os.path.dirname(path)}=FOLDER for many."
            )
    origin = Origin(f"version {dataset.version}", Path(located(dataset.provenance["folder"])))
    if unused:
        close = get_close_matches(
            wrong := unused.pop(), [source["name"] for source in recipe["sources"]]
        )
        hint = f"Did you mean {close[0]!r}?" if close else "Its provenance.json lists them."
        raise UsageError(f"no source of this version is called {wrong!r} or lay there. {hint}")
    output = str(dataset.location.parent)
    return Recipe(recipe["sources"], recipe["stages"], output, recipe["seed"], origin)


def _anchor(dataset: Dataset) -> StorePath:
    """Find the output that recorded paths start from: this one if the sources came along."""
    here, sources = store_path(dataset.location).parent, dataset.provenance["recipe"]["sources"]
    paths = (reveal(source.get("path") or source.get("git") or "", here) for source in sources)
    if any(os.path.exists(path.removeprefix("file://")) for path in paths):
        return here
    return store_path(noted_location(dataset.provenance.get("output", "")) or here)


def reproduce(
    dataset: DatasetLike,
    output: str | Path | None = None,
    *,
    moved: Mapping[str, str | Path] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Reproduction:
    """Build a version again. A different result is published beside it; `latest` stays."""
    dataset, overrides = opened(dataset), dict(overrides or {})
    if (more := overrides.get(_OPT_OUTS)) is not None:  # what the version excludes stays out
        more = [more] if isinstance(more, str | Path) else more
        overrides[_OPT_OUTS] = [*excluded_in(dataset.provenance), *more]
    plan, rebuilt = execute(pinned_recipe(dataset, moved), output, overrides, options, rebuild=True)
    is_same, before, now = rebuilt.version == dataset.version, dataset.provenance, libraries(plan)
    differences = [
        f"{name} was {version} and is {now[name]}"
        for name, version in before["libraries"].items()
        if now.get(name, version) != version
    ]
    is_mendable = (differences or "release" not in dataset.manifest) and not (is_same or overrides)
    advice = [_what_to_install(dataset)] if is_mendable else []
    return Reproduction(is_same, rebuilt, [*differences, *_differences(dataset, rebuilt), *advice])


def _release(dataset: Dataset) -> str:
    """Name what made a version. Two commits wrote no `release`, and both were called 0.1.0."""
    if "release" in dataset.manifest:
        return f"release {dataset.provenance['libraries']['codemill']}"
    return f"commit {'349348c' if 'edition' in dataset.provenance else 'e5b99ad'}"


def _what_to_install(dataset: Dataset) -> str:
    versions = dataset.provenance["libraries"].items()
    pins = " ".join(f"{name}=={version}" for name, version in versions if name != "codemill")
    return (
        f"To get the same bytes, check out {_release(dataset)} of codemill, and there run with "
        f"Python {dataset.provenance['python']}: pip install . {pins}"
    )


def _differences(old: Dataset, new: Dataset) -> Iterator[str]:
    if old.version == new.version:
        return
    changes = diff(old, new, workers=0)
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
    tokens = {side.manifest["content"].get("tokens") for side in (old, new)}
    if len(tokens) == 1 and None not in tokens:
        yield "the tokens are the same, and only what is recorded beside them differs"

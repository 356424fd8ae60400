"""Recipes: what to read, which stages to run and where to write, as YAML, a dict or objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from codemill._util.plugins import built_in
from codemill.errors import UsageError, suggest
from codemill.options import Trail
from codemill.store.paths import StorePath, store_path

if TYPE_CHECKING:  # the command reads a recipe before it imports Arrow
    from codemill.stage import Stage

#: The first stage of every recipe that does not start with an `InputStage`.
DEFAULT_INPUT = "ingest"
DEFAULT_STAGES = ("filter", "redact", "dedup", "split", "tag", "indent", "train", "encode", "shard")

HISTORY_STAGES = (*DEFAULT_STAGES[:4], "edits", *DEFAULT_STAGES[4:])

KEYS = ("sources", "stages", "output", "seed")


@dataclass(frozen=True)
class Origin:
    """Where a recipe came from, so that an error can point at a line."""

    name: str = "recipe"
    folder: Path = field(default_factory=Path)
    lines: Mapping[Trail, int] = field(default_factory=dict)

    def where(self, *trail: str | int) -> str:
        while trail and trail not in self.lines:
            trail = trail[:-1]
        return f"{self.name}:{self.lines[trail]}" if trail in self.lines else self.name

    def check_keys(self, given: Iterable[str], known: Sequence[str]) -> None:
        for key in given:
            if key not in known:
                hint = suggest(key, known)
                raise UsageError(f"{self.where(key)}: a recipe has no key {key!r}. {hint}")


@dataclass(frozen=True)
class Recipe:
    """Sources, stages, an output folder and a seed.

    A stage is a name, `module:Class`, a mapping from one of those to options, or an object.
    """

    sources: Sequence[str | Path | Mapping[str, Any]]
    #: None for the default recipe.
    stages: Sequence[str | Mapping[str, Any] | Stage] | None = None
    output: str | Path | None = None
    seed: int = 0
    origin: Origin = field(default_factory=Origin, repr=False, compare=False)

    @classmethod
    def from_dict(cls, data: Any, origin: Origin | None = None) -> Self:
        origin = origin or Origin()
        if not isinstance(data, Mapping) or not data:
            raise UsageError(
                f"{origin.where()}: a recipe is a mapping with at least `sources`. "
                "`codemill init` writes one to start from."
            )
        origin.check_keys(data, KEYS)
        if not data.get("sources"):
            raise UsageError(f"{origin.where('sources')}: no sources. Add some: sources: [repos/*]")
        return cls(
            **{key: value for key, value in data.items() if value is not None}, origin=origin
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_dict(*read_recipe(path))


def read_recipe(path: str | Path) -> tuple[Any, Origin]:
    """The values in a recipe's file, not yet checked."""
    from codemill.recipe.yaml_file import read_yaml

    values, lines = read_yaml(path := Path(path).expanduser())
    return values, Origin(str(path), path.absolute().parent, lines)


def default_stages(sources: Any) -> Sequence[str]:
    """With `edits` if a source has `history`."""
    listed = sources if isinstance(sources, list | tuple) else [sources]
    given = (own if isinstance(own, Mapping) else getattr(own, "__dict__", {}) for own in listed)
    has_history = any(options.get("history") not in (None, False) for options in given)
    return HISTORY_STAGES if has_history else DEFAULT_STAGES


def plain_stages(recipe: Recipe, overrides: Iterable[str]) -> list[str] | None:
    """The names of a recipe's stages, or None if the run may need pandas.

    A user's code may, and `datasets`, and a kept column of nanoseconds. Nothing is imported or
    checked here, so the answer for a wrong recipe means nothing.
    """
    names = [DEFAULT_INPUT, *_names(recipe.stages or DEFAULT_STAGES)]
    is_foreign = set(names) - set(built_in()) or {"reader", "dataset"} & {*_names(recipe.sources)}
    return None if is_foreign or "keep" in repr([recipe.stages, *overrides]) else names


def _names(items: object) -> Iterator[str]:
    """The strings in a list, and the keys of the mappings in it."""
    for item in items if isinstance(items, list | tuple) else [items]:
        yield from map(str, item if isinstance(item, Mapping) else [item])


def output_folder(recipe: Recipe, instead: str | Path | None = None) -> StorePath:
    if instead is not None:
        return store_path(instead)
    if not isinstance(recipe.output, str | Path):
        where = recipe.origin.where("output")
        raise UsageError(f"{where}: no output folder. Add `output: out`, or give -o.")
    return store_path(recipe.output, recipe.origin.folder)

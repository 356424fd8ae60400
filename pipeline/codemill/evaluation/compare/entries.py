"""What is compared: recipes, or a recipe's variants, each under a name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codemill.api import RecipeLike
from codemill.errors import UsageError
from codemill.recipe.model import KEYS, Origin, Recipe, read_recipe

_NAME = re.compile(r"\w[\w.+%-]*")  # it names a folder
_KEYS = (*KEYS, "validation", "test", "variants")

Recipes = RecipeLike | Sequence[RecipeLike]


@dataclass(frozen=True)
class Entry:
    name: str
    recipe: Recipe
    #: As for `--set`.
    overrides: Mapping[str, Any] = field(default_factory=dict)
    #: What its file says of `validation` and `test`.
    held_out: Mapping[str, Any] = field(default_factory=dict)


def entries_of(recipes: Recipes) -> list[Entry]:
    listed = [recipes] if isinstance(recipes, str | Path | Mapping | Recipe) else recipes
    entries = [entry for place, recipe in enumerate(listed, 1) for entry in _read(recipe, place)]
    names = [entry.name for entry in entries]
    if not names:
        raise UsageError("there is nothing to compare. Give recipes, or one with `variants`.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two recipes or variants are named {twice[0]!r}. Rename one.")
    return entries


def _read(given: RecipeLike, place: int) -> Iterator[Entry]:
    name, origin = f"recipe-{place}", Origin(f"recipe {place}")
    if isinstance(given, Recipe):
        yield Entry(name, given)
        return
    values: Any = given
    if isinstance(given, str | Path):
        values, origin = read_recipe(given)
        name = re.sub(r"[^\w.+%-]|^\W", "_", Path(given).stem)
    values = dict(values) if isinstance(values, Mapping) else {}
    origin.check_keys(values, _KEYS)
    held_out = {key: values.pop(key) for key in ("validation", "test") if key in values}
    variants = values.pop("variants", {name: None})
    recipe = Recipe.from_dict(values, origin)
    if not isinstance(variants, Mapping) or not variants:
        raise UsageError(
            f"{origin.where('variants')}: variants maps names to what `--set` takes: "
            "`variants: {tagged: {}, untagged: {tag: off}}`."
        )
    for key, overrides in variants.items():
        where = origin.where("variants", str(key))
        if not _NAME.fullmatch(str(key)):
            raise UsageError(f"{where}: name {key!r} with letters, digits and . + % - _ alone.")
        if not isinstance(overrides, Mapping | None):
            raise UsageError(f"{where}: a variant goes in braces: `{key}: {{tag.share: 0.9}}`.")
        changes = {str(option): value for option, value in (overrides or {}).items()}
        yield Entry(str(key), recipe, changes, held_out)

"""Finds a stage's class by entry point or by `module:Class`."""

import sys
from functools import cache
from importlib import import_module, metadata, reload
from inspect import isabstract
from pathlib import Path

from codemill.errors import UsageError, suggest
from codemill.stage import GlobalStage, MapStage, Stage
from codemill.stage_code import is_outdated

#: The built-in stages in the order in which data flows through them.
FLOW = (
    *("ingest", "filter", "redact", "decontaminate", "dedup", "split"),
    *("tag", "fim", "indent", "train", "encode", "mix", "shard"),
)


@cache
def installed() -> dict[str, str]:
    """`module:Class` by stage name: the built-in stages, then anyone else's."""
    found = {point.name: point.value for point in metadata.entry_points(group="codemill.stages")}
    return {name: found[name] for name in (*FLOW, *sorted(found)) if name in found}


def find(recipe_name: str, folder: Path | None = None) -> type[Stage]:
    """The class that a recipe in `folder` means. Modules beside the recipe can be imported."""
    if ":" not in recipe_name and recipe_name not in installed():
        raise UsageError(f"there is no stage {recipe_name!r}. {suggest(recipe_name, installed())}")
    module, _, name = installed().get(recipe_name, recipe_name).partition(":")
    if module in installed():
        raise UsageError(f"put a space after the colon: {module}: {name}")
    if ":" in recipe_name and folder and str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))
    try:
        found = getattr(loaded := import_module(module), name)
        if ":" in recipe_name and isinstance(found, type) and is_outdated(found):
            found = getattr(reload(loaded), name)
    except Exception as error:
        raise UsageError(
            f"cannot load {recipe_name!r}: {type(error).__name__}: {error}. "
            "The module must be installed or lie beside the recipe."
        ) from error
    beside = folder and folder / f"{module}.py"
    if beside and beside.is_file() and not beside.samefile(loaded.__file__ or beside):
        raise UsageError(f"{beside} is hidden by {loaded.__file__}. Give it another name.")
    if not (isinstance(found, type) and issubclass(found, MapStage | GlobalStage)):
        raise UsageError(f"{recipe_name!r} must subclass DocumentStage, MapStage or GlobalStage.")
    if isabstract(found):
        raise UsageError(f"{recipe_name!r} must define {', '.join(found.__abstractmethods__)}().")
    return found


def recipe_name_of(cls: type[Stage]) -> str:
    """How a recipe names a class."""
    if cls.name in installed() and find(cls.name) is cls:
        return cls.name
    return f"{cls.__module__}:{cls.__qualname__}"

"""Recipes: what to read, which stages to run and where to write, as YAML, a dict or objects."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from codemill.errors import UsageError, suggest
from codemill.options import Trail
from codemill.stage import Stage
from codemill.text import decode

DEFAULT_STAGES = ("filter", "redact", "dedup", "split", "tag", "indent", "train", "encode", "shard")

_KEYS = ("sources", "stages", "output", "seed")
_MAX_BYTES = 16_000_000  # a list of sources this long belongs in a file of its own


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
        for key in data:
            if key not in _KEYS:
                raise UsageError(
                    f"{origin.where(key)}: a recipe has no key {key!r}. {suggest(key, _KEYS)}"
                )
        if not data.get("sources"):
            raise UsageError(f"{origin.where('sources')}: no sources. Add some: sources: [repos/*]")
        return cls(
            **{key: value for key, value in data.items() if value is not None}, origin=origin
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        path = Path(path)
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(
                f"cannot read the recipe {path} ({error.strerror}). `codemill init` writes one; "
                "`codemill build` takes sources without one."
            ) from None
        if len(data) > _MAX_BYTES:
            raise UsageError(
                f"{path} is over 16 MB. Move its sources to a file: {{list: repos.txt}}"
            )
        try:
            text = decode(data).text.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
            lines = _lines(yaml.compose(text, yaml.SafeLoader), (), path)
            values = yaml.safe_load(text)
        except yaml.MarkedYAMLError as error:
            raise UsageError(_explain(error, path)) from None
        except (ValueError, yaml.YAMLError) as error:  # not text, or a date such as 2024-13-01
            raise UsageError(f"{path} is no YAML recipe: {error}") from None
        return cls.from_dict(values, Origin(str(path), path.absolute().parent, lines))


def output_folder(recipe: Recipe, instead: str | Path | None = None) -> Path:
    if instead is not None:
        return Path(instead)
    if not isinstance(recipe.output, str | Path):
        place = recipe.origin.where("output")
        raise UsageError(f"{place}: no output folder. Add `output: out`, or give -o.")
    return recipe.origin.folder / os.path.expanduser(recipe.output)


def _lines(node: yaml.Node | None, trail: Trail, path: Path) -> dict[Trail, int]:
    """The line of every key and list item. A key given twice would be lost, so it is refused."""
    lines: dict[Trail, int] = {}
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(place, item, item) for place, item in enumerate(node.value)]
    for step, marker, child in children if len(trail) < 6 else ():
        line = marker.start_mark.line + 1
        if (*trail, step) in lines:
            raise UsageError(f"{path}:{line}: {step!r} is given twice. Merge the two.")
        lines |= {(*trail, step): line} | _lines(child, (*trail, step), path)
    return lines


def _explain(error: yaml.MarkedYAMLError, path: Path) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = error.problem or ""
    if "'\\t'" in problem:
        fix = "Indent with spaces, not tabs."
    elif re.search("alias|alphabetic", problem):
        fix = "Put a pattern that starts with * in quotes."
    else:
        fix = "Check the indentation, brackets and quotes here and just above."
    return f"{path}:{line}: not valid YAML: {problem}. {fix}"

"""Everything about a stage, other than its input, that decides what it makes."""

import os
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from codemill._util.globs import files_at, fixed_part, matches
from codemill._util.hashing import digest, sha256
from codemill._util.imports import used_by
from codemill._util.modules import Modules, edited, imported_by, modules_of, script_of
from codemill.errors import CodemillError, UsageError
from codemill.options import changed_keys, locations, plain
from codemill.stage import Component

#: It, and what it imports, turns whatever a stage returns into cache entries.
_RUNNER = "codemill.runner.stage_run"


@dataclass(frozen=True)
class Fingerprint:
    name: str
    #: With each option that names files replaced by a digest of their content.
    options: dict[str, Any]
    code: str
    libraries: dict[str, str]
    #: Of the files that its options' globs match, which their digests leave out.
    names: list[list[str]] = field(default_factory=list)
    #: What `check` looks at: the modules in `code`, and the files in `options` on this machine.
    modules: Modules = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> list[Any]:
        return [self.name, self.options, self.code, self.libraries]

    @property
    def key(self) -> str:
        return digest(self.values, self.names)

    @classmethod
    def of(cls, stage: Component) -> "Fingerprint":
        files = _file_states(stage)  # first, so that no edit can come between it and the digests
        inputs = {name: {"sha256": value} for name, value in stage.input_digests().items()}
        options = plain(stage.model_dump(exclude=set(inputs))) | inputs
        libraries = {name: library_version(name) for name in stage.libraries}
        modules = imported_by([_RUNNER]) | modules_of(kind := type(stage))
        if module := edited(modules):
            raise UsageError(f"{module} has been edited since it was imported. Reload it.")
        unnamed = [*map(_definition, filter(_is_in_no_module, kind.__mro__))]
        code = digest(modules, kind.__qualname__, kind.version, unnamed, stage.depends_on())
        return cls(stage.name, options, code, libraries, _matched_names(stage), modules, files)

    def check(self, stage: Component) -> None:
        """Before a result is stored under this key: was it made from what the key says?"""
        changed = edited(self.modules), *changed_keys(self.files, _file_states(stage))
        if name := next(filter(None, changed), None):
            raise CodemillError(f"{name} changed during the run. Run the same command again.")

    def change_since(self, old: "Fingerprint") -> str | None:
        """In words, why work done as `old` is of no use."""
        if names := changed_keys(old.options, self.options):
            return f"changed {', '.join(names)}"
        if names := changed_keys(old.libraries, self.libraries):
            return f"another version of {', '.join(names)}"
        return "its code changed" if old.code != self.code else None


@cache
def library_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        raise UsageError(f"a stage needs {name}. Install it: pip install {name}") from None


def _is_in_no_module(cls: type) -> bool:
    return cls.__module__ == "__main__" or "<locals>" in cls.__qualname__


def _definition(cls: type) -> str:
    """Of a class from a script, by its file and the values that it uses. Else by its pickle."""
    if "<locals>" in cls.__qualname__ or not (script := script_of(cls)):
        return sha256(cloudpickle.dumps(cls))
    return digest(script, {name: _stable(it) for name, it in used_by(cls)[1].items()})


def _stable(value: Any) -> Any:
    """Equal only for equal values, and where it can be, the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(_stable, value), key=repr)
    if type(value) in (list, tuple, dict):
        return [
            type(value).__name__,
            *map(_stable, value.items() if type(value) is dict else value),
        ]
    if isinstance(value, str | bytes | int | float | Path | None):
        return repr(value)
    try:
        return sha256(cloudpickle.dumps(value))
    except Exception:  # such as an open file, which only a run without workers can use
        return os.urandom(8).hex()


def _matched_names(stage: Component) -> list[list[str]]:
    patterns = (it for paths in locations(stage).values() for it in paths if not Path(it).exists())
    return [
        [os.path.relpath(it, fixed_part(pattern)) for it in matches(pattern)]
        for pattern in patterns
    ]


def _file_states(stage: Component) -> dict[str, str]:
    """What any write to the files that its options name would change. Cheap to take."""
    states = {}
    for location in (it for paths in locations(stage).values() for it in paths):
        stats = ((name, file.stat()) for name, file in files_at(location))
        states[location] = digest([(name, it.st_size, it.st_ctime_ns) for name, it in stats])
    return states

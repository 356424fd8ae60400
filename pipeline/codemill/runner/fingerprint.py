"""Everything about a stage, other than its input, that decides what it makes."""

import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from codemill._util.code.classes import code_of, modules_of
from codemill._util.code.users import Modules, edited
from codemill._util.globs import files_at, fixed_part, matches
from codemill._util.hashing import digest
from codemill.errors import CodemillError, UsageError
from codemill.options import changed_keys, locations, plain
from codemill.stage import Component


@dataclass(frozen=True)
class Fingerprint:
    name: str
    #: With each option that names files replaced by a digest of their content.
    options: dict[str, Any]
    code: str
    libraries: dict[str, str]
    #: Of the files that its options' globs match, which their digests leave out.
    names: list[list[str]] = field(default_factory=list)
    #: What `check` looks at: the user's modules, and the files in `options` on this machine.
    modules: Modules = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> list[Any]:
        return [self.name, self.options, self.code, self.libraries]

    @cached_property
    def key(self) -> str:
        return digest(self.values, self.names)

    @classmethod
    def of(cls, stage: Component) -> "Fingerprint":
        files = _file_states(stage)  # first, so that no edit can come between it and the digests
        inputs = {name: {"sha256": value} for name, value in stage.input_digests().items()}
        options = plain(stage.model_dump(exclude=set(inputs))) | inputs
        libraries = {name: library_version(name) for name in stage.libraries}
        if module := edited(modules := modules_of(type(stage))):
            raise UsageError(f"{module} has been edited since it was imported. Reload it.")
        code = digest(modules, code_of(type(stage)), stage.version, stage.depends_on())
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


def _locations(stage: Component) -> list[str]:
    return [location for own in locations(stage).values() for location in own]


def _matched_names(stage: Component) -> list[list[str]]:
    return [
        [os.path.relpath(path, fixed_part(pattern)) for path in matches(pattern)]
        for pattern in _locations(stage)
        if not Path(pattern).exists()
    ]


def _file_states(stage: Component) -> dict[str, str]:
    """What any write to the files that its options name would change. Cheap to take."""
    states = {}
    for location in _locations(stage):
        stats = ((name, file.stat()) for name, file in files_at(location))
        states[location] = digest([(name, stat.st_size, stat.st_ctime_ns) for name, stat in stats])
    return states

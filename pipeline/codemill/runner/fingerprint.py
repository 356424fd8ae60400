"""Everything about a stage, other than its input, that decides what it makes."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, metadata
from typing import Any

import cloudpickle
from pydantic_core import to_jsonable_python

from codemill._util.globs import files_at
from codemill._util.hashing import digest, sha256
from codemill.errors import CodemillError, UsageError
from codemill.options import changed_keys, locations
from codemill.stage import Stage
from codemill.stage_code import AT_IMPORT, OWN_PACKAGES, is_outdated


@dataclass(frozen=True)
class Fingerprint:
    name: str
    #: With each option that names files replaced by a digest of their content.
    options: dict[str, Any]
    code: str
    libraries: dict[str, str]
    #: For noticing a change while the run lasts. It is this machine's, and so no part of `key`.
    state: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> list[Any]:
        return [self.name, self.options, self.code, self.libraries]

    @property
    def key(self) -> str:
        return digest(self.values)

    @classmethod
    def of(cls, stage: Stage) -> "Fingerprint":
        state = _state(stage)  # first, so that no edit can come between it and the digests
        inputs = {name: {"sha256": value} for name, value in stage.input_digests().items()}
        options = plain(stage.model_dump(exclude=set(inputs))) | inputs
        libraries = {name: library_version(name) for name in stage.libraries}
        return cls(stage.name, options, _code_digest(type(stage)), libraries, state)

    def check(self, stage: Stage) -> None:
        """Before a result is stored under this key: was it made from what the key says?"""
        now = _state(stage)
        for name, state in self.state.items():
            if now.get(name) != state:
                raise CodemillError(f"{name} changed during the run. Run the same command again.")

    def change_since(self, old: "Fingerprint") -> str | None:
        """In words, why work done as `old` is of no use."""
        if names := changed_keys(old.options, self.options):
            return f"changed {', '.join(names)}"
        if names := changed_keys(old.libraries, self.libraries):
            return f"another version of {', '.join(names)}"
        return "its code changed" if old.code != self.code else None


def plain(value: Any) -> Any:
    """`value` as JSON values, with sets sorted so that every process gets the same."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, re.Pattern):
        flags = "".join(it for it in "aimsx" if value.flags & re.RegexFlag[it.upper()])
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    return to_jsonable_python(value)


@cache
def library_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        raise UsageError(f"a stage needs {name}. Install it: pip install {name}") from None


@cache
def own_code_digest() -> str:
    """Of codemill itself, so that no upgrade meets a result that it would not have made."""
    digests = []
    for package in OWN_PACKAGES:
        for folder, _, names in os.walk(import_module(package).__path__[0]):
            for name in filter(lambda it: it.endswith((".py", ".scm", ".toml")), names):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    digests.append(sha256(file.read()))
    return digest(sorted(digests))


def _code_digest(stage: type[Stage]) -> str:
    sources = []
    for cls in filter(AT_IMPORT.__contains__, stage.__mro__):
        if is_outdated(cls):
            raise UsageError(f"{cls.__module__} has been edited since it was imported. Reload it.")
        sources.append(AT_IMPORT[cls] or sha256(cloudpickle.dumps(cls)))
    return digest(own_code_digest(), stage.__qualname__, stage.version, sources)


def _state(stage: Stage) -> dict[str, str]:
    """Of the modules and files that it depends on, as this process sees them. Cheap to take."""
    state = {
        f"the module {cls.__module__}": source
        for cls in type(stage).__mro__
        if cls.__module__ != "__main__" and (source := AT_IMPORT.get(cls))
    }
    for location in (it for paths in locations(stage).values() for it in paths):
        stats = ((name, file.stat()) for name, file in files_at(location))
        state[location] = digest([(name, it.st_size, it.st_ctime_ns) for name, it in stats])
    return state

"""Everything about a stage, other than its input, that decides what it makes."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from pydantic_core import to_jsonable_python

from codemill.errors import UsageError
from codemill.hashing import digest, file_sha256, sha256, source_digest
from codemill.options import changed_keys
from codemill.stage import SOURCE_AT_IMPORT, Stage

_OWN_PACKAGES = ("codemill", "codemill_stages")


class Fingerprint(NamedTuple):
    name: str
    #: With each option that names files replaced by a digest of their content.
    options: dict[str, Any]
    code: str
    libraries: dict[str, str]

    @classmethod
    def of(cls, stage: Stage) -> "Fingerprint":
        inputs = {name: {"sha256": value} for name, value in stage.input_digests().items()}
        options = plain(stage.model_dump(exclude=set(inputs))) | inputs
        libraries = {name: library_version(name) for name in stage.libraries}
        return cls(stage.name, options, _code_digest(type(stage)), libraries)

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
    roots = [Path(import_module(package).__path__[0]) for package in _OWN_PACKAGES]
    files = [path for root in roots for glob in ("*.py", "*.scm") for path in root.rglob(glob)]
    return digest(sorted(map(file_sha256, files)))


def _code_digest(stage: type[Stage]) -> str:
    classes = [
        cls
        for cls in stage.__mro__
        if issubclass(cls, Stage) and cls.__module__.partition(".")[0] not in _OWN_PACKAGES
    ]
    return digest(own_code_digest(), stage.__qualname__, stage.version, [*map(_source, classes)])


def is_outdated(cls: type) -> bool:
    """Whether its file has been edited since it was imported. Workers would import the new one."""
    return cls.__module__ != "__main__" and SOURCE_AT_IMPORT.get(cls) != source_digest(cls)


def _source(cls: type) -> str:
    if is_outdated(cls):
        raise UsageError(f"{cls.__module__} has been edited since it was imported. Reload it.")
    return SOURCE_AT_IMPORT[cls] or sha256(cloudpickle.dumps(cls))

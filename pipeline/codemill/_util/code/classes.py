"""The code behind a class, whether codemill, a module, a script or a notebook defined it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from codemill._util.code.own import all_code, code_behind, is_own
from codemill._util.code.users import Modules, imported_by, is_users
from codemill._util.hashing import digest, sha256

_when_defined: WeakKeyDictionary[type, Modules] = WeakKeyDictionary()
_scripts: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def note_definition(cls: type) -> None:
    """A class keeps the code that it was defined with, whatever is edited or reloaded later."""
    if cls.__module__ == "__main__":
        modules_of(cls)  # which notes the modules as they are now
        with suppress(OSError, AttributeError):
            _scripts[cls] = sha256(Path(sys.modules["__main__"].__file__ or "").read_bytes())
    elif not is_own(cls.__module__):
        _when_defined[cls] = imported_by([cls.__module__])


def modules_of(cls: type) -> Modules:
    """The user's modules behind a class and its bases, as this process runs them."""
    found = Modules()
    for base in reversed(cls.__mro__):
        own = _when_defined.get(base, {})
        if base.__module__ == "__main__":
            own = imported_by(filter(is_users, _Uses(base).modules))
        for name, source in own.items():
            found[name] = source if found.get(name, source) == source else "two versions"
    return found


def code_of(cls: type) -> list[str]:
    """Digests of all the code that `modules_of` leaves out."""
    own = code_behind(cls.__module__) if is_own(cls.__module__) else all_code()
    unnamed = (base for base in cls.__mro__ if base.__module__ == "__main__" or _is_local(base))
    return [own, cls.__qualname__, *map(_definition, unnamed)]


def _is_local(cls: type) -> bool:
    return "<locals>" in cls.__qualname__


def _definition(cls: type) -> str:
    """Of a class from a script, by its file and the values that it uses. Else by its pickle."""
    if _is_local(cls) or cls not in _scripts:
        return sha256(cloudpickle.dumps(cls))
    return digest(_scripts[cls], {name: _stable(own) for name, own in _Uses(cls).values.items()})


def _stable(value: Any) -> Any:
    """Equal only for equal values, and where it can be, the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(_stable, value), key=repr)
    if (kind := type(value)) in (list, tuple, dict):
        return [kind.__name__, *map(_stable, value.items() if kind is dict else value)]
    if isinstance(value, str | bytes | int | float | Path | None):
        return repr(value)
    try:
        return sha256(cloudpickle.dumps(value))
    except Exception:  # such as an open file, which only a run without workers can use
        return os.urandom(8).hex()


class _Uses:
    """What a class of a script or a notebook refers to, through all that was defined beside it."""

    def __init__(self, cls: type) -> None:
        #: Every name that may be a module's.
        self.modules: set[str] = set()
        self.values: dict[str, Any] = {}
        self._seen: set[int] = set()
        self._visit("", cls, set())

    def _visit(self, label: str, value: Any, attributes: set[str]) -> None:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            for name in attributes:
                if sys.modules.get(f"{value.__name__}.{name}") is vars(value).get(name, False):
                    self._visit(name, vars(value)[name], attributes)
        elif isinstance(value, property):
            self._visit(label, value.fget, set())
        elif not isinstance(value, type) and callable(inner := getattr(value, "__wrapped__", None)):
            self._visit(label, inner, set())
        elif not isinstance(value, type | FunctionType):
            self.values[label] = value
            self._visit(label, type(value), set())
        elif value.__module__ != "__main__":
            self.modules.add(value.__module__ or "")
        elif id(value) not in self._seen:
            self._seen.add(id(value))
            names = set() if isinstance(value, type) else set(_names(value.__code__))
            self._note_imports(names)
            for name, inner in _members(value) if isinstance(value, type) else _refers_to(value):
                self._visit(f"{value.__qualname__}.{name}", inner, names)

    def _note_imports(self, names: set[str]) -> None:
        """An import inside a function leaves the module among its names, and what it took."""
        package = sys.modules["__main__"].__package__  # with `python -m`, it may be relative
        for module in filter(is_users, {*names, *(f"{package}.{name}" for name in names)}):
            self.modules |= {module, *(f"{module}.{name}" for name in names)}


def _members(cls: type) -> Iterator[tuple[str, Any]]:
    yield from ((base.__name__, base) for base in cls.__bases__)
    for name, member in vars(cls).items():
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_", "model_")):
            yield name, member


def _refers_to(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name in sorted(function.__globals__.keys() & _names(function.__code__)):
        yield name, function.__globals__[name]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            yield name, cell.cell_contents
    yield "defaults", (function.__defaults__, function.__kwdefaults__)


def _names(code: CodeType) -> Iterator[str]:
    """Of the globals, attributes and modules that it and the functions inside it use."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()

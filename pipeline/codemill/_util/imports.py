"""Which modules a piece of code may import, found by reading it. Nothing is imported here."""

import ast
import dis
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

OWN_PACKAGES = ("codemill", "codemill_stages")

# To parse all of codemill would take longer than a rerun does. Its formatter keeps imports plain.
_OWN_IMPORT = re.compile(
    rb"(?m)^ *((?:from (?:codemill|\.)[\w.]* import|import codemill) ?(?:\([^)]*\)|.*))"
)


def top(name: str) -> str:
    return name.partition(".")[0]


@cache
def is_own(name: str) -> bool:
    return name.startswith("codemill") and top(name) in OWN_PACKAGES


def is_library(name: str) -> bool:
    """Whether it is part of Python or an installed package other than codemill, or is nowhere."""
    if is_own(name):
        return False
    if top(name) in (*sys.stdlib_module_names, "__main__") or not (path := path_of(top(name))):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def path_of(name: str) -> Path | None:
    """A module's file, or the folder of a package that has none."""
    return _own_path(name) if is_own(name) else _search(name)


def imports_of(name: str) -> frozenset[str]:
    """What importing a module or calling into it may import. Not all the names are modules."""
    return _own_imports(name) if is_own(name) else _imports(name)


def used_by(cls: type) -> tuple[set[str], dict[str, Any]]:
    """For a class of a script or a notebook: the modules that it uses, and its other values.

    Its methods are followed into the functions and classes that were defined beside it.
    """
    modules, values = set[str](), dict[str, Any]()
    seen: set[int] = set()

    def visit(label: str, value: Any, names: Collection[str] = ()) -> None:
        if isinstance(value, ModuleType):
            modules.update([value.__name__], _lazy_homes(value.__name__, names))
            for name in names:
                if (
                    getattr(inner := vars(value).get(name), "__name__", "")
                    == f"{value.__name__}.{name}"
                ):
                    visit(name, inner, names)
        elif isinstance(value, property):
            visit(label, value.fget)
        elif not isinstance(value, type) and callable(inner := getattr(value, "__wrapped__", None)):
            visit(label, inner)
        elif not isinstance(value, type | FunctionType):
            values[label] = value
            visit(label, type(value))
        elif value.__module__ != "__main__":
            modules.add(value.__module__ or "")
        elif id(value) not in seen:
            seen.add(id(value))
            for name, inner, used in _parts(value, modules):
                visit(f"{value.__qualname__}.{name}", inner, used)

    visit("", cls)
    return modules, values


def _parts(value: type | FunctionType, modules: set[str]) -> Iterator[tuple[str, Any, set[str]]]:
    """What it holds or refers to. The imports inside a function are added to `modules`."""
    if isinstance(value, type):
        yield from ((it.__name__, it, set()) for it in value.__bases__)
        for name, member in vars(value).items():
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_", "model_")):
                yield name, member, set()
        return
    steps = list(_instructions(value.__code__))
    names = {it.argval for it in steps if isinstance(it.argval, str)}
    for module in (it.argval for it in steps if it.opname == "IMPORT_NAME"):
        for found in filter(
            None, [module, *(f"{it}.{module}".rstrip(".") for it in _main_package())]
        ):
            modules.update([found], _lazy_homes(found, names), (f"{found}.{it}" for it in names))
    for name in sorted({it.argval for it in steps if it.opname in ("LOAD_GLOBAL", "LOAD_NAME")}):
        if name in value.__globals__:
            yield name, value.__globals__[name], names
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            yield name, cell.cell_contents, names
    yield "defaults", (value.__defaults__, value.__kwdefaults__), names


def _main_package() -> list[str]:
    """Of a script that was started with `python -m`, whose imports may be relative."""
    return [package] if (package := sys.modules["__main__"].__package__) else []


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


@cache
def _own_path(name: str) -> Path | None:
    return _search(name)


def _search(name: str) -> Path | None:
    package, _, last = name.rpartition(".")
    if not last.isidentifier():
        return None
    if not package:
        with suppress(ImportError, ValueError):
            if spec := find_spec(name):
                places = [spec.origin] if spec.has_location else spec.submodule_search_locations
                return next((Path(it) for it in places or () if it), None)
        return None
    if not (above := path_of(package)) or (above.suffix and above.stem != "__init__"):
        return None
    folder = (above.parent if above.suffix else above) / last
    candidates = (folder / "__init__.py", folder.with_name(f"{last}.py"), folder)
    return next((it for it in candidates if os.path.exists(it)), None)


@cache
def _own_imports(name: str) -> frozenset[str]:
    return frozenset(it for it in _imports(name) if is_own(it) and path_of(it))


def _imports(name: str) -> frozenset[str]:
    found, path = {name.rpartition(".")[0]}, path_of(name)
    if not (path and path.suffix == ".py"):
        return frozenset(found)
    source = path.read_bytes()
    for origin, names in _statements(name, source, path):
        if origin:
            lazy = _lazy_names(origin)
            found.update([origin], (lazy.get(it, f"{origin}.{it}") for it in names))
            found.update(lazy.values() if "*" in names else ())
        for package in () if origin else names:
            attributes = map(bytes.decode, re.findall(rb"\.\s*([A-Za-z_]\w*)", source))
            found.update(
                [package], _lazy_homes(package, set(attributes)) if is_own(package) else ()
            )
    return frozenset(found)


def _statements(name: str, source: bytes, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Of each import in a module: what it is from, if anything, and the names."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    try:
        tree = ast.parse(b"\n".join(_OWN_IMPORT.findall(source)) if is_own(name) else source)
    except (SyntaxError, ValueError):  # then importing it fails too
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield "", [it.name for it in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                yield origin, [it.name for it in node.names]


def _lazy_homes(package: str, attributes: Collection[str]) -> list[str]:
    lazy = _lazy_names(top(package)) | _lazy_names(package)
    return [home for name, home in lazy.items() if name in attributes]


@cache
def _lazy_names(package: str) -> dict[str, str]:
    """The module behind each name that one of codemill's packages imports on first use."""
    path = path_of(package) if is_own(package) else None
    if not (path and (stub := path.with_suffix(".pyi")).is_file()):
        return {}
    statements = _statements(package, stub.read_bytes(), stub)
    return {name: origin for origin, names in statements for name in names if origin != package}

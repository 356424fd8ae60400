"""The code behind a class: the modules that it imports, directly or not, each with a digest.

Those are codemill's own modules, those of the class's package, and any that are not installed as a
library, such as a helper beside a recipe. They are found by reading `import` statements, wherever
in a file they stand, so the list does not depend on what this process happens to have imported.

One rule keeps a cached result true to its key: the source that the key names, the source that this
process runs and the source on disk must be the same. `edited` checks it.
"""

import marshal
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from codemill._util.hashing import digest, sha256

#: A digest by the name of each module.
Modules = dict[str, str]

_OWN_PACKAGES = ("codemill", "codemill_stages")
# It also matches in comments and strings, which can only add a module that was not needed.
_IMPORT = re.compile(rb"import[ \t\\\n]*(\((?:#.*|[^)#])*+|(?:\\\r?\n|[^\n#;])*)")
_FROM = re.compile(rb"\bfrom[ \t\\\r\n]*([\w.]+)[ \t\\\r\n]*\Z")

#: What each module's source was when it was first seen loaded. A reload gives it a new spec.
_loaded: dict[str, tuple[ModuleSpec, str]] = {}
_when_defined: WeakKeyDictionary[type, Modules] = WeakKeyDictionary()
_scripts: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def note_definition(cls: type) -> None:
    """A class keeps the code that it was defined with, whatever is edited or reloaded later."""
    if _is_own(cls.__module__):
        return
    if cls.__module__ == "__main__":  # a script or a notebook: follow what it has imported
        values = list(vars(main := sys.modules["__main__"]).values())
        names = (it.__name__ if type(it) is ModuleType else _home(it) for it in values)
        found = imported_by(filter(_is_followed, names))
        with suppress(OSError, AttributeError):
            source = (script := Path(main.__file__ or "")).read_bytes()
            _scripts[cls] = sha256(source)
            found |= imported_by(filter(_is_followed, _imports_in("__main__", source, script)))
        _when_defined[cls] = found
    else:
        _when_defined[cls] = imported_by([cls.__module__])


def script_of(cls: type) -> str | None:
    """A digest of the script that has defined a class, if one has. No worker imports that."""
    return _scripts.get(cls)


def modules_of(cls: type) -> Modules:
    """Those behind a class and its bases, as this process runs them."""
    found = imported_by(it.__module__ for it in cls.__mro__ if _is_own(it.__module__))
    for base in reversed(cls.__mro__):
        for name, source in _when_defined.get(base, {}).items():
            found[name] = source if found.get(name, source) == source else "two versions"
    return found


def imported_by(roots: Iterable[str]) -> Modules:
    """These modules and all that they import, as this process runs them."""
    pending, found = list(roots), Modules()
    packages, seen = {*_OWN_PACKAGES, *map(_top, pending)}, set(pending)
    while pending:
        if _is_own(name := pending.pop()):
            found[name], imports = _own_source(name), _own_imports(name)
        else:
            imports = _imports(name)
            if (path := _path(name)) and path.is_file():
                found[name] = _running(name)
        new = {it for it in imports - seen if _top(it) in packages or _is_followed(it)}
        pending += (it for it in new if not _is_own(it) or _own_path(it))
        seen |= new
    return found


def edited(modules: Mapping[str, str]) -> str | None:
    """The first module for which this process, or the disk, has another source than that."""
    for name, source in sorted(modules.items()):
        if not source == _running(name) == _on_disk(name):
            return name
    return None


def forget(modules: Iterable[str]) -> None:
    """Make the next import of the user's modules among these read their source again."""
    paths = {name: _path(name) for name in modules if not _is_own(name)}
    for name, path in paths.items():
        with suppress(OSError):  # Python misses an edit that keeps a file's size and time
            os.unlink(cache_from_source(path or ""))
        while name:  # a package holds on to its modules
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]
    invalidate_caches()


def _top(name: str) -> str:
    return name.partition(".")[0]


def _home(value: object) -> str:
    return str(getattr(value if callable(value) else type(value), "__module__", None))


def _is_own(name: str) -> bool:
    return name.startswith("codemill") and _top(name) in _OWN_PACKAGES


def _is_followed(name: str) -> bool:
    if _is_own(name):
        return True
    if _top(name) in (*sys.stdlib_module_names, "__main__") or not (path := _path(_top(name))):
        return False
    return not {"site-packages", "dist-packages"} & set(path.parts)


def _path(name: str) -> Path | None:
    """A module's file, or the folder of a package that has none. Nothing is imported."""
    return _own_path(name) if _is_own(name) else _search(name)


@cache
def _own_path(name: str) -> Path | None:
    return _search(name)


def _search(name: str) -> Path | None:
    package, _, last = name.rpartition(".")
    if not package:
        with suppress(ImportError, ValueError):
            if spec := find_spec(name):
                places = [spec.origin] if spec.has_location else spec.submodule_search_locations
                return next((Path(it) for it in places or () if it), None)
        return None
    if not (above := _path(package)) or (above.is_file() and above.stem != "__init__"):
        return None
    folder = (above if above.is_dir() else above.parent) / last
    candidates = (folder / "__init__.py", folder.with_name(f"{last}.py"), folder)
    return next((it for it in candidates if os.path.exists(it)), None)


def _statements(name: str, source: bytes, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Of each import in a module: what it is from, if anything, and the names."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    for found in _IMPORT.finditer(source):
        names = re.findall(r"[A-Za-z_][\w.]*\w|\w|\*", found[1].decode("ascii", "ignore"))
        origin = _FROM.search(source, max(found.start() - 200, 0), found.start())
        with suppress(ImportError):
            yield resolve_name(origin[1].decode(), package) if origin else "", names


def _imports(name: str) -> frozenset[str]:
    path = _path(name)
    return _imports_in(name, path.read_bytes() if path and path.suffix == ".py" else b"", path)


def _imports_in(name: str, source: bytes, path: Path | None) -> frozenset[str]:
    """What importing or calling into a module may import. Not all the names are modules."""
    found = {name.rpartition(".")[0]}
    for origin, names in _statements(name, source, path) if path else ():
        if origin:
            lazy = _lazy_names(origin)
            found.update([origin], (lazy.get(it, f"{origin}.{it}") for it in names))
            found.update(lazy.values() if "*" in names else ())
        for package in () if origin else names:
            lazy = _lazy_names(_top(package)) | _lazy_names(package)
            found.update([package], (lazy[it] for it in lazy if f".{it}".encode() in source))
    return frozenset(it for it in found if all(map(str.isidentifier, it.split("."))))


@cache
def _own_imports(name: str) -> frozenset[str]:
    return frozenset(it for it in _imports(name) if _is_own(it) and _path(it))


@cache
def _lazy_names(package: str) -> dict[str, str]:
    """The module behind each name that one of codemill's packages imports on first use."""
    path = _path(package) if _is_own(package) else None
    if not (path and (stub := path.with_suffix(".pyi")).is_file()):
        return {}
    statements = _statements(package, stub.read_bytes(), stub)
    return {name: origin for origin, (name, *_) in statements if origin and origin != package}


def _on_disk(name: str) -> str:
    if _is_own(name):
        return _own_source(name)
    return sha256(path.read_bytes()) if (path := _path(name)) and path.is_file() else "gone"


@cache
def _own_source(name: str) -> str:
    """With a package go its data files, such as queries."""
    if not (path := _path(name)):
        return "gone"
    beside = sorted(path.parent.glob("[!.]*.*")) if path.stem == "__init__" else []
    files = [path, *(it for it in beside if it.suffix not in (".py", ".pyi"))]
    return digest([(it.name, sha256(it.read_bytes())) for it in files])


def _running(name: str) -> str:
    if _is_own(name) or not (spec := getattr(sys.modules.get(name), "__spec__", None)):
        return _on_disk(name)
    if name not in _loaded or _loaded[name][0] is not spec:
        _loaded[name] = spec, _on_disk(name) if _ran_its_source(spec) else "an older version"
    return _loaded[name][1]


def _ran_its_source(spec: ModuleSpec) -> bool:
    """Where Python keeps bytecode, that tells what an earlier import has run."""
    if type(loader := spec.loader) is not SourceFileLoader or not spec.cached:
        return True
    try:
        renewed = not sys.dont_write_bytecode and os.access(spec.cached, os.W_OK)
        ran = (
            marshal.loads(loader.get_data(spec.cached)[16:])
            if renewed
            else loader.get_code(spec.name)
        )
        return bool(ran == loader.source_to_code(loader.get_data(loader.path), loader.path))
    except (OSError, SyntaxError, ValueError, EOFError):
        return False

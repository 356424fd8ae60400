"""The code behind a class: the modules that it imports, directly or not, each with a digest.

Those are codemill's own modules, those of the class's package, and any that are not installed as a
library, such as a helper beside a recipe. They are found by reading `import` statements, wherever
in a file they stand, so the list does not depend on what this process happens to have imported.

One rule keeps a cached result true to its key: the source that the key names, the source that this
process runs and the source on disk must be the same. `edited` checks it.
"""

import marshal
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from weakref import WeakKeyDictionary

from codemill._util.hashing import digest, sha256
from codemill._util.imports import (
    OWN_PACKAGES,
    imports_of,
    is_library,
    is_own,
    path_of,
    top,
    used_by,
)

#: A digest by the name of each module.
Modules = dict[str, str]

#: What each module's source was when it was first seen loaded. A reload gives it a new spec.
_loaded: dict[str, tuple[ModuleSpec, str]] = {}
_when_defined: WeakKeyDictionary[type, Modules] = WeakKeyDictionary()
_scripts: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def note_definition(cls: type) -> None:
    """A class keeps the code that it was defined with, whatever is edited or reloaded later."""
    if cls.__module__ == "__main__":
        _used_in_main(cls)  # which notes the modules as they are now
        with suppress(OSError, AttributeError):
            _scripts[cls] = sha256(Path(sys.modules["__main__"].__file__ or "").read_bytes())
    elif not is_own(cls.__module__):
        _when_defined[cls] = imported_by([cls.__module__])


def _used_in_main(cls: type) -> Modules:
    return imported_by(it for it in used_by(cls)[0] if not is_library(it) and path_of(it))


def script_of(cls: type) -> str | None:
    """A digest of the script that has defined a class, if one has. No worker imports that."""
    return _scripts.get(cls)


def modules_of(cls: type) -> Modules:
    """Those behind a class and its bases, as this process runs them."""
    found = imported_by(it.__module__ for it in cls.__mro__ if is_own(it.__module__))
    for base in reversed(cls.__mro__):
        own = _used_in_main(base) if base.__module__ == "__main__" else _when_defined.get(base, {})
        for name, source in own.items():
            found[name] = source if found.get(name, source) == source else "two versions"
    return found


def imported_by(roots: Iterable[str]) -> Modules:
    """These modules and all that they import, as this process runs them."""
    pending, found = list(roots), Modules()
    packages, seen = {*OWN_PACKAGES, *map(top, pending)}, set(pending)
    while pending:
        if is_own(name := pending.pop()):
            found[name] = _own_source(name)
        elif (path := path_of(name)) and path.is_file():
            found[name] = _running(name)
            if name not in sys.modules and not _runs_its_source(
                spec_from_file_location(name, path)
            ):
                _remove_bytecode(path)
        new = {it for it in imports_of(name) - seen if top(it) in packages or not is_library(it)}
        pending += filter(path_of, new)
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
    paths = {name: path_of(name) for name in modules if not is_own(name)}
    for name, path in paths.items():
        _remove_bytecode(path)
        while name:  # a package holds on to its modules
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]
    invalidate_caches()


def _remove_bytecode(source: Path | None) -> None:
    """Python misses an edit that keeps a file's size and time."""
    with suppress(OSError):
        os.unlink(cache_from_source(source or ""))


def _on_disk(name: str) -> str:
    if is_own(name):
        return _own_source(name)
    return sha256(path.read_bytes()) if (path := path_of(name)) and path.is_file() else "gone"


@cache
def _own_source(name: str) -> str:
    """With a package go its data files, such as queries."""
    if not (path := path_of(name)):
        return "gone"
    beside = sorted(path.parent.glob("[!.]*.*")) if path.stem == "__init__" else []
    files = [path, *(it for it in beside if it.suffix not in (".py", ".pyi"))]
    return digest([(it.name, sha256(it.read_bytes())) for it in files])


def _running(name: str) -> str:
    if is_own(name) or not (spec := getattr(sys.modules.get(name), "__spec__", None)):
        return _on_disk(name)
    if name not in _loaded or _loaded[name][0] is not spec:
        _loaded[name] = spec, _on_disk(name) if _runs_its_source(spec) else "an older version"
    return _loaded[name][1]


def _runs_its_source(spec: ModuleSpec | None) -> bool:
    """Where Python keeps bytecode, that tells what an earlier import has run."""
    if not spec or type(loader := spec.loader) is not SourceFileLoader or not spec.cached:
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

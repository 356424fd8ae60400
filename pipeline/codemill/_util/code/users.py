"""Digests of the user's modules: a class's own, and those that it imports, directly or not.

They are found by reading `import` statements, wherever in a file those stand, so the list does not
depend on what this process happens to have imported. Installed libraries are left out.

One rule keeps a cached result true to its key: the source that the key names, the source that this
process runs and the source on disk must be the same. `edited` checks it.
"""

import ast
import marshal
import py_compile
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path

from codemill._util.code.own import is_own
from codemill._util.hashing import sha256

#: A digest by the name of each module.
Modules = dict[str, str]

#: What each module's source was when it was first seen loaded. A reload gives it a new spec.
_loaded: dict[str, tuple[ModuleSpec, str]] = {}


def imported_by(roots: Iterable[str]) -> Modules:
    """These modules and all that they import, as this process runs them."""
    pending, found = list(roots), Modules()
    packages, seen = {name.partition(".")[0] for name in pending}, set(pending)
    while pending:
        if (path := path_of(name := pending.pop())) and path.is_file():
            found[name] = _running(name)
            if name not in sys.modules:
                _refresh_bytecode(path)
        new = set(_imports(name, path)) - seen
        pending += (own for own in new if own.partition(".")[0] in packages or is_users(own))
        seen |= new
    return found


def edited(modules: Mapping[str, str]) -> str | None:
    """The first module for which this process, or the disk, has another source than that."""
    for name, source in sorted(modules.items()):
        if not source == _running(name) == _on_disk(name):
            return name
    return None


def forget(modules: Iterable[str]) -> None:
    """Make the next import of these modules read their source again."""
    for name, path in {name: path_of(name) for name in modules}.items():
        if path and path.is_file():
            _refresh_bytecode(path)
        while name:  # a package holds on to its modules
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]
    invalidate_caches()


def is_users(name: str) -> bool:
    """Whether it is a module that is neither Python's, nor codemill's, nor installed."""
    if name.partition(".")[0] in (*sys.stdlib_module_names, "__main__") or is_own(name):
        return False
    path = path_of(name)
    return bool(path and {"site-packages", "dist-packages"}.isdisjoint(path.parts))


def path_of(name: str) -> Path | None:
    """A module's file, or the folder of a package that has none. Nothing is imported."""
    package, _, last = name.rpartition(".")
    if not last.isidentifier():
        return None
    if not package:
        with suppress(ImportError, ValueError):
            if spec := find_spec(name):
                places = [spec.origin] if spec.has_location else spec.submodule_search_locations
                return next(map(Path, filter(None, places or ())), None)
        return None
    if not (above := path_of(package)) or (above.suffix and above.stem != "__init__"):
        return None
    folder = (above.parent if above.suffix else above) / last
    candidates = (folder / "__init__.py", folder.with_name(f"{last}.py"), folder)
    return next(filter(Path.exists, candidates), None)


def _imports(name: str, path: Path | None) -> Iterator[str]:
    """What importing a module or calling into it may import. Not all the names are modules."""
    yield (parent := name.rpartition(".")[0])
    with suppress(SyntaxError, ValueError):  # then importing it fails too
        for node in ast.walk(ast.parse(path.read_bytes())) if path and path.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    package = name if path and path.stem == "__init__" else parent
                    yield (origin := resolve_name("." * node.level + (node.module or ""), package))
                    yield from (f"{origin}.{alias.name}" for alias in node.names)


def _on_disk(name: str) -> str:
    return sha256(path.read_bytes()) if (path := path_of(name)) and path.is_file() else "gone"


def _running(name: str) -> str:
    if not (spec := getattr(sys.modules.get(name), "__spec__", None)):
        return _on_disk(name)
    if name not in _loaded or _loaded[name][0] is not spec:
        is_stale = type(spec.loader) is SourceFileLoader and _has_stale_bytecode(Path(spec.origin))
        _loaded[name] = spec, "an older version" if is_stale else _on_disk(name)
    return _loaded[name][1]


def _has_stale_bytecode(source: Path) -> bool:
    """Python misses an edit that keeps a file's size and time. Bytecode also tells what has run."""
    loader, cached = SourceFileLoader("", str(source)), Path(cache_from_source(source))
    try:
        is_renewed = not sys.dont_write_bytecode and cached.exists()
        ran = marshal.loads(cached.read_bytes()[16:]) if is_renewed else loader.get_code("")
        return bool(ran != loader.source_to_code(source.read_bytes(), str(source)))
    except (OSError, SyntaxError, ValueError, EOFError):
        return True


def _refresh_bytecode(source: Path) -> None:
    if source.suffix == ".py" and _has_stale_bytecode(source):
        with suppress(OSError):
            py_compile.compile(str(source), quiet=2)

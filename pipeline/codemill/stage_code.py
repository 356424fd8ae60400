"""Which code a user's stage runs: what its file held at import, whatever it holds now."""

import inspect
import py_compile
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from weakref import WeakKeyDictionary

from codemill._util.hashing import file_sha256

OWN_PACKAGES = ("codemill", "codemill_stages")

#: A digest of the file of each class, or None for one from a notebook or a function.
AT_IMPORT: WeakKeyDictionary[type, str | None] = WeakKeyDictionary()


def note_import(cls: type) -> None:
    if cls.__module__.partition(".")[0] not in OWN_PACKAGES:
        AT_IMPORT[cls] = "old bytecode" if _ran_old_bytecode(cls.__module__) else _file_digest(cls)


def is_outdated(cls: type) -> bool:
    """Whether its file has been edited since it was imported. Workers would import the new one."""
    return cls.__module__ != "__main__" and cls in AT_IMPORT and AT_IMPORT[cls] != _file_digest(cls)


def _file_digest(cls: type) -> str | None:
    try:
        return None if "<locals>" in cls.__qualname__ else file_sha256(Path(inspect.getfile(cls)))
    except (TypeError, OSError):
        return None


def _ran_old_bytecode(module: str) -> bool:
    """Python misses an edit that keeps size and time. If so, renew the bytecode for a reload."""
    loader = getattr(sys.modules.get(module), "__loader__", None)
    if module == "__main__" or type(loader) is not SourceFileLoader:
        return False
    old = False
    with suppress(OSError, SyntaxError, py_compile.PyCompileError):
        current = loader.source_to_code(loader.get_data(loader.path), loader.path)
        if old := loader.get_code(loader.name) != current:
            py_compile.compile(loader.path, doraise=True)
    return old

"""What GitHub's Linguist says about a name or a file. go-enry, a port of it, holds the rules.

The library takes 0.07 seconds to load, so it is loaded on first use. It has no wheel for Linux on
Arm, but each package that has one would lose something. PyGitLinguist has the rules of 2023 and no
working classifier. Magika knows 83 kinds of code, and takes 23 ms for a file where go-enry takes
0.2. `identify` goes by names and shebangs alone. Neither knows vendored or generated files.
"""

from __future__ import annotations

from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

#: The distribution whose version decides every answer here.
LINGUIST = "enry-python"
#: Linguist looks at no more of a file to tell languages apart.
TELLING_BYTES = 50_000

_SHORT_HEAD = 1_000
# The classifier orders equal scores at random, and each order has a chance of at least 1/8. So
# many draws miss one of them about once in a billion times.
_DRAWS = 160
# Hardly two languages use these equally often, so they settle a tie. A short text is repeated to
# this many bytes, so that whatever it does say outweighs them.
_SIGNS, _WEIGHTY = b", ( ) = ;\n", 4_000
# Of a text with no name, Linguist reads five lines at each end for a mode line or XML.
_MARK = r"(?i:-\*-|<\?xml|(?:filetype|ft|syntax)\s*(?:=|(?m:$)))"
_DECLARES = (rf"\A(?:#!|(?:.*\n){{0,5}}.*{_MARK})", rf"{_MARK}.*(?:\n.*){{0,6}}\z")


@cache
def _enry() -> ModuleType:
    return import_module("enry")


def _plain(path: str) -> str:
    """Make a path valid UTF-8, which is all that the library takes."""
    return path if path.isascii() else path.encode(errors="replace").decode()


@lru_cache(maxsize=4096)
def _spelling(alias: str) -> str:
    """Linguist's name for an alias, or empty. The library looks them up only for a mode line."""
    if not alias.isascii() or any(mark in alias for mark in ",:;\n"):
        return ""
    return str(_enry().get_language_by_emacs_modeline(f"-*- {alias} -*-".encode()).language)


def named(alias: str) -> str | None:
    return _spelling(alias).lower() or None


@lru_cache(maxsize=4096)
def type_of(language: str) -> str | None:
    spelling = _spelling(language)
    return str(_enry().get_language_type(spelling)).lower() if spelling else None


@lru_cache(maxsize=4096)
def by_file_name(name: str) -> tuple[str, ...]:
    """The languages of a file with exactly this name, such as `Makefile`."""
    return tuple(map(str.lower, _enry().get_languages_by_filename(_plain(name))))


@lru_cache(maxsize=4096)
def by_extension(name: str) -> tuple[str, ...]:
    """Every language that has the name's extension. The library's own function gives only one."""
    enry = _enry()
    library, null = enry.definitions.lib, enry.definitions.ffi.NULL
    found = library.GetLanguagesByExtension(_plain(name).encode(), b"", 0, null)
    return tuple(map(str.lower, enry.utils.go_str_slice_to_py(library, found)))


def by_content(name: str, text: str) -> list[str]:
    """One language if a mode line, a shebang or a rule settles it, or else the likeliest first."""
    name, data = _plain(name), text[:TELLING_BYTES].encode(errors="replace")[:TELLING_BYTES]
    end, ranking = name.rpartition(".")[2], _enry().get_languages(name, data)
    if _may_tie(end, frozenset(ranking[:2]), b""):
        data = _SIGNS + (data + b"\n") * (1 + _WEIGHTY // (len(data) + 1))
        ranking = _enry().get_languages(name, data)
        if _may_tie(end, frozenset(ranking[:2]), _SIGNS):
            ranking = min(_enry().get_languages(name, data[:_SHORT_HEAD]) for _ in range(_DRAWS))
    return list(map(str.lower, ranking))


def may_declare(texts: pa.Array) -> NDArray[np.bool_]:
    """Which texts may name their language, as a shebang does. The others surely do not."""
    import pyarrow.compute as pc

    heads = pc.binary_slice(texts.cast("large_binary"), 0, TELLING_BYTES)
    first, last = (pc.match_substring_regex(heads, pattern) for pattern in _DECLARES)
    return np.asarray(pc.or_(first, last).fill_null(False))


@lru_cache(maxsize=4096)
def _may_tie(extension: str, pair: frozenset[str], text: bytes) -> bool:
    """Whether the two are equally likely for that text, and so with more that says nothing."""
    if len(pair) < 2:
        return False
    rankings = (_enry().get_languages(f"_.{extension}", text) for _ in range(_DRAWS))
    return len({tuple(filter(pair.__contains__, ranking)) for ranking in rankings}) > 1


def is_vendored(path: str) -> bool:
    return bool(_enry().is_vendor(_plain(path)))


def is_generated(path: str, data: bytes = b"") -> bool:
    """Whether a program wrote it, by its path or content. That includes a minified file."""
    return bool(_enry().is_generated(_plain(path), data))

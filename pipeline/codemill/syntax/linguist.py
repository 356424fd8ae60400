"""What GitHub's Linguist says about a name or a file. go-enry, a port of it, holds the rules.

The library takes 0.07 seconds to load, so it is loaded on first use.
"""

import re
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

#: The distribution whose version decides every answer here.
LINGUIST = "enry-python"

_HEAD = 50_000  # bytes; Linguist looks at no more to tell languages apart
_SHORT_HEAD = 1_000
# The classifier orders equal scores at random, and each order has a chance of at least 1/8. So
# many draws miss one of them about once in a billion times.
_DRAWS = 160
# Hardly two languages use these equally often, so they settle a tie. A short text is repeated to
# this many bytes, so that whatever it does say outweighs them.
_SIGNS, _WEIGHTY = b", ( ) = ;\n", 4_000
# Of a text with no name, Linguist reads five lines at each end for a shebang, a mode line or XML.
_LINES = 6
_MARKS = (b"#!", b"-*-", b"<?xml")
_VIM_SETTINGS = [re.compile(rb"%s\s*(?:=|$)" % it, re.M) for it in (b"filetype", b"ft", b"syntax")]


@cache
def _enry() -> ModuleType:
    return import_module("enry")


def _plain(path: str) -> str:
    """Fit for the library, which takes only valid UTF-8."""
    return path if path.isascii() else path.encode(errors="replace").decode()


@lru_cache(maxsize=4096)
def _spelling(alias: str) -> str:
    """Linguist's own, or empty. The library looks up aliases only for an editor's mode line."""
    if not alias.isascii() or any(it in alias for it in ",:;\n"):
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
    return tuple(it.lower() for it in _enry().get_languages_by_filename(_plain(name)))


def by_extension(name: str) -> tuple[str, ...]:
    """Every language that has the name's extension, which may be a double one: `.blade.php`."""
    return _by_extensions(name.partition(".")[2])


@lru_cache(maxsize=4096)
def _by_extensions(extensions: str) -> tuple[str, ...]:
    enry = _enry()  # its public function gives only one language
    library, null = enry.definitions.lib, enry.definitions.ffi.NULL
    found = library.GetLanguagesByExtension(_plain(f"_.{extensions}").encode(), b"", 0, null)
    return tuple(map(str.lower, enry.utils.go_str_slice_to_py(library, found)))


def by_content(name: str, text: str) -> list[str]:
    """One language if a mode line, a shebang or a rule settles it, or else the likeliest first."""
    name, data = _plain(name), text[:_HEAD].encode(errors="replace")[:_HEAD]
    if name == "_" and not _may_declare(data):
        return []
    end, ranking = name.rpartition(".")[2], _enry().get_languages(name, data)
    if _may_tie(end, frozenset(ranking[:2]), b""):
        data = _SIGNS + (data + b"\n") * (1 + _WEIGHTY // (len(data) + 1))
        ranking = _enry().get_languages(name, data)
        if _may_tie(end, frozenset(ranking[:2]), _SIGNS):
            ranking = min(_enry().get_languages(name, data[:_SHORT_HEAD]) for _ in range(_DRAWS))
    return [it.lower() for it in ranking]


def _may_declare(data: bytes) -> bool:
    """Most texts plainly do not name their language, which is quicker to see than to ask."""
    head = tail = 0
    for _ in range(_LINES):
        head = data.find(b"\n", head) + 1 or len(data)
        tail = max(data.rfind(b"\n", 0, tail or len(data)), 1)
    ends = (data[: max(head, 200)] + b"\n" + data[tail - 1 :]).lower()
    return any(map(ends.__contains__, _MARKS)) or any(it.search(ends) for it in _VIM_SETTINGS)


@lru_cache(maxsize=4096)
def _may_tie(extension: str, pair: frozenset[str], text: bytes) -> bool:
    """Whether the two are equally likely for that text, and so with more that says nothing."""
    if len(pair) < 2:
        return False
    rankings = (_enry().get_languages(f"_.{extension}", text) for _ in range(_DRAWS))
    return len({tuple(filter(pair.__contains__, it)) for it in rankings}) > 1


def is_vendored(path: str) -> bool:
    return bool(_enry().is_vendor(_plain(path)))


def is_generated(path: str, data: bytes = b"") -> bool:
    """By its path or its content. To Linguist, a minified file is generated too."""
    return bool(_enry().is_generated(_plain(path), data))

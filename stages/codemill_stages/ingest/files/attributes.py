"""`.gitattributes`, read as `git check-attr` reads it, for what it says to Linguist."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence

from codemill_stages.ingest.globs import Patterns

_LINGUIST = {b"linguist-vendored": "vendored", b"linguist-generated": "generated"}
_MAX_LINE = 2048  # git passes over longer ones
_MACRO = b"[attr]"
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7][0-7])*)"')
_WORD = re.compile(rb"[^ \t\r]+")
_SETTING = re.compile(rb"([-!]?)([\w.][-\w.]*)(?:=(.*))?")

#: A name and its state: set, unset, unspecified or a value.
Setting = tuple[bytes, bool | bytes | None]


class Attributes:
    """The rules of one folder's `.gitattributes`."""

    def __init__(self, folder: str, data: bytes, top: "Attributes | None") -> None:
        """`top` is the farthest one above it. Only that of the top folder can define macros."""
        lines = list(_lines(data))
        macros = {name.removeprefix(_MACRO): own for name, own in lines if _is_macro(name)}
        self.macros: Mapping[bytes, Sequence[Setting]] = (
            macros if not folder else top.macros if top else {}
        )
        rules = [
            (pattern, settings)
            for pattern, settings in lines
            if not (pattern.startswith(b"!") or _is_macro(pattern))
            and any(name in _LINGUIST or name in self.macros for name, _ in settings)
        ]
        rules = list(dict.fromkeys(reversed(rules)))[::-1]  # of equal lines, the last counts
        self._start = len(folder) + bool(folder)
        self._patterns = Patterns([pattern for pattern, _ in rules])
        self._settings = [settings for _, settings in rules]

    def settle(self, path: str, states: dict[bytes, bool | bytes | None]) -> None:
        """Add what it says of a file to `states`, where what is there already wins."""
        for place in self._patterns.matching(path[self._start :]):
            pending = list(self._settings[place])
            while pending:
                name, state = pending.pop()
                if name not in states:
                    states[name] = state
                    pending += self.macros.get(name, ()) if state is True else ()


def linguist(path: str, nearest_first: Sequence[Attributes]) -> dict[str, bool]:
    """Whether a file is `vendored` and `generated`, as far as that is said."""
    states: dict[bytes, bool | bytes | None] = {}
    for attributes in nearest_first:
        attributes.settle(path, states)
    return {
        field: state not in (False, b"false")
        for name, field in _LINGUIST.items()
        if (state := states.get(name)) is not None
    }


def _is_macro(pattern: bytes) -> bool:
    return pattern.startswith(_MACRO) and pattern != _MACRO


def _lines(data: bytes) -> Iterator[tuple[bytes, tuple[Setting, ...]]]:
    """Each pattern with its settings. One wrong name voids its line."""
    for whole in data.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        line = whole.lstrip(b" \t\r")
        first = _QUOTED.match(line) or _WORD.match(line)
        if not first or line.startswith(b"#") or len(whole) >= _MAX_LINE:
            continue
        pattern = (
            first[1].decode("unicode_escape").encode("latin-1") if first.groups() else first[0]
        )
        words = _WORD.findall(line, first.end())
        settings = [found.groups() for found in map(_SETTING.fullmatch, words) if found]
        if len(settings) == len(words):
            yield pattern, tuple((name, _state(sign, value)) for sign, name, value in settings)


def _state(sign: bytes, value: bytes | None) -> bool | bytes | None:
    return {b"-": False, b"!": None}.get(sign, True if value is None else value)

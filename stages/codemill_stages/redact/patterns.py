"""What the rules share: searches that take linear time, and telling noise from names."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2  # type: ignore[import-untyped]

Range = tuple[int, int]

#: How far back on its line a rule looks. A minified file is one line.
_REACH = 300


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # a byte at a time, which takes fewer states
    options.max_mem = 32 << 20  # of states, which it would otherwise throw away and find again
    return options


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


@cache
def _compiled_set(patterns: tuple[str, ...]) -> Any:
    together = re2.Set.SearchSet(_options())
    for pattern in patterns:
        together.Add(pattern.encode())
    together.Compile()
    return together


def occurring(patterns: tuple[str, ...], source: bytes) -> list[int]:
    """Which of the patterns match somewhere, in one pass."""
    return _compiled_set(patterns).Match(source) or []


def matches(pattern: str, source: bytes) -> Iterator[re.Match[bytes]]:
    """`re.finditer` by RE2, which is many times faster and never backtracks."""
    found: Iterator[re.Match[bytes]] = _compiled(pattern).finditer(source)
    return found


def search(pattern: str, source: bytes, start: int = 0) -> re.Match[bytes] | None:
    found: re.Match[bytes] | None = _compiled(pattern).search(source, start)
    return found


def line_before(source: bytes, position: int) -> bytes:
    return source[max(position - _REACH, 0) : position].rpartition(b"\n")[2]


_SEPARATOR = re.compile(rb"[-_./:,=]")
_GROUPS = re.compile(rb"(?:[A-Za-z0-9]{4,6}-){3,}[A-Za-z0-9]{4,6}")
_HEX = re.compile(rb"(?=.*\d)(?=.*[a-fA-F])[0-9a-fA-F]{16,}")
_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|.")
#: It has vowels, and nothing that the words of a program seldom have.
_WORD = re.compile(
    rb"(?i)(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|q[^ul]|j[^aeiousw]|[vz][^aeiouyz]|[^aeioumnl]x))"
    rb"[a-z]{3,}"
)
_FILLER = re.compile(rb"(?i)01234567|12345678|abcdefg|xxxxx|example|redacted")


def looks_random(value: bytes) -> bool:
    """Some part of it is noise. `Qwen/Qwen2.5-7B` and a timestamp have only short parts."""
    parts = [value.replace(b"-", b"")] if _GROUPS.fullmatch(value) else _SEPARATOR.split(value)
    return any(_is_noise(part[:100]) for part in parts if len(part) >= 8)


def is_filler(value: bytes) -> bool:
    """It stands for a secret in an example, as `hf_xxxxxxxx` does."""
    return bool(_FILLER.search(value[:100])) or len(set(value)) < 6


def is_made_of_words(value: bytes) -> bool:
    pieces = _PIECE.findall(_SEPARATOR.sub(b" ", value[:100]))
    return _share_of_words([piece for piece in pieces if piece != b" "]) >= 0.8


def _share_of_words(pieces: list[bytes]) -> float:
    in_words = sum(len(piece) for piece in pieces if _WORD.fullmatch(piece))
    return in_words / max(sum(map(len, pieces)), 1)


def _is_noise(part: bytes) -> bool:
    pieces = _PIECE.findall(part)
    signs = sum(not piece.isalnum() for piece in pieces)
    if len(set(part)) < 6 or not part.isascii() or part.isdigit() or signs >= len(part) / 2:
        return False
    if _HEX.fullmatch(part) or (len(part) >= 12 and len(pieces) >= len(part) / 2.4):
        return True  # so choppy that its words are chance
    choppy = len(pieces) >= max(4, len(part) / 4)
    return (choppy or len(part) >= 16) and _share_of_words(pieces) < 0.6

"""The lexer of comments and strings: one regex for each language, made from its description."""

import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources
from typing import AnyStr, NamedTuple

from codemill.syntax.languages import NOTEBOOK, Language, parsed_language
from codemill.syntax.languages.description import Literals

#: For a language without a grammar, and for text in no known language.
_USUAL_COMMENTS = ("//", "#", "/* */")
_USUAL_LITERALS = Literals(
    long_strings=('"""', "'''"),
    raw_strings=("```",),
    # An escape, a shell's `$#`, an apostrophe, and a here-document.
    opaque=(
        *(r"\\.", r"\$\{?#", r"'(?<=\w')"),
        r"""<<[-~]?["']?(?P<mark>[A-Z_]\w++)["';]*+\n[\s\S]*?(?:\n[ \t]*+(?P=mark)\b|\Z)""",
    ),
)
#: The languages in which a string that is a statement of its own is a comment.
_HAS_DOCSTRINGS = ("python", "cython", "mojo", "starlark", NOTEBOOK, None)
_DOCSTRINGS = ('"""', "'''")
_BEFORE_DOCSTRING = re.compile(r"(?:\A|(?<![(\[,=+\\])\n)[ \t]*+[rRuU]?\Z")
# A quote opens no string if it is escaped and eight more such follow. Otherwise a line of `\"`
# that is never closed would be read to its end from each of them.
_NOT_AMONG_ESCAPED = r"(?!(?<=\\END)(?:(?:(?!END)[\s\S])*+(?<=\\)END){8})"

#: What may stand above a file's first comment.
_PROLOGUE = re.compile(r"\ufeff?(?:#!(?!\[).*\n)?(?:<\?php\b|<\?xml\b.*?\?>|(?i:<!doctype.*?>))?")
_LEGAL = re.compile(r"licen[sc]e|copyright|permission is hereby|warrant|redistribution")
_LEGAL_SPACING = 400  # characters; a licence has such words more often, and documentation does not
_HEAD = 20_000  # characters; no header is longer


class Lexer(NamedTuple):
    """The choices of a regex. Most start with a plain character, which `re` finds quickly."""

    choices: list[str]
    #: "comment" or "string", by a match's `lastgroup`. Any other match is code to pass over.
    kinds: dict[str | None, str]
    #: What would close a comment or a string that the text ends in, by the match's `lastgroup`.
    closers: dict[str, str]


@cache
def lexer(language: Language | tuple[str, ...]) -> Lexer:
    """The lexer of a language with a grammar, or of one that has these comment marks."""
    comments, literals, depth = language, _USUAL_LITERALS, 0
    if isinstance(language, Language):
        comments, literals, depth = language.comments, language.literals, language.comment_depth
    assert isinstance(comments, tuple)
    stops = dict.fromkeys(literals.strings, "\\\n") | dict.fromkeys(literals.long_strings, "\\")
    by_opening = {marks.split()[0]: marks for marks in (*stops, *literals.raw_strings, *comments)}
    found = Lexer([*literals.opaque], {"mark": "string", "open": "string"}, {})
    for number, marks in enumerate(_longest_first([*by_opening.values()])):
        opening, closing = marks.split()[0], marks.split()[-1]
        start, end, group = re.escape(opening), re.escape(closing), f"_{number}"
        if marks in comments and " " not in marks:
            # Fortran's `C` and `*`, and the like, are code unless they start a line.
            starts_line = rf"(?<![^\n]{start})" if marks.isalpha() or marks in '*"' else ""
            found.choices.append(f"{start}{starts_line}.*(?P<{group}>)")
        else:
            body = _body(marks, stops.get(marks, ""), depth if marks in comments else 0)
            guard = _NOT_AMONG_ESCAPED.replace("END", end) if marks in literals.strings else ""
            found.choices.append(rf"{start}{guard}{body}(?:{end}(?P<{group}>)|(?P<{group}_>\Z))")
            found.closers[group + "_"] = closing
        found.kinds[group] = found.kinds[group + "_"] = "comment" if marks in comments else "string"
    return found


def _longest_first(marks: Sequence[str]) -> list[str]:
    """Sort marks so that Lua's `--[[` is not taken for `--`."""
    return sorted(marks, key=lambda pair: -len(pair.split()[0]))


def _body(marks: str, stops: str = "", depth: int = 0) -> str:
    """A pattern for what lies between two marks, in which `depth` more such pairs may nest.

    `stops` holds a backslash if that escapes, and a newline if there may be none.
    """
    opening, closing = marks.split()[0], marks.split()[-1]
    choices = [r"\\[\s\S]"] if "\\" in stops else []
    if depth:
        inner = _body(marks, stops, depth - 1)
        choices.append(f"{re.escape(opening)}{inner}(?:{re.escape(closing)})?")
    edges = closing[0] + opening[0] * bool(depth)
    choices.append(f"(?!{re.escape(closing)})[{re.escape(edges)}]")
    return f"(?:[^{re.escape(edges + stops)}]++|{'|'.join(choices)})*+"


@cache
def _comment_table() -> dict[str, tuple[str, ...]]:
    text = (resources.files("codemill.syntax") / "comments.toml").read_text("utf-8")
    rows = tomllib.loads(text).items()
    return {name: tuple(filter(None, key.split(", "))) for key, names in rows for name in names}


def comment_marks(language: str | None) -> tuple[str, ...] | None:
    """Such as `("//", "/* */")`. Empty if the language has no comments, None if it is unknown."""
    parsed = parsed_language(language)
    return parsed.comments if parsed else _comment_table().get(language or "")


def _marks(language: str | None) -> tuple[str, ...]:
    return _USUAL_COMMENTS if (marks := comment_marks(language)) is None else marks


@cache
def _compiled(
    language: str | None, like: AnyStr, *patterns: str
) -> tuple[re.Pattern[AnyStr], dict[str | None, str]]:
    own: Lexer = lexer(parsed_language(language) or _marks(language))
    pattern = "|".join([*patterns, *own.choices])
    return re.compile(pattern if isinstance(like, str) else pattern.encode()), own.kinds


def lexemes(
    text: AnyStr, language: str | None, start: int = 0, end: int = sys.maxsize
) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, "comment" or "string", and the start and end of each of those in a text."""
    pattern, kinds = _compiled(language, text[:0])
    has_docstrings = language in _HAS_DOCSTRINGS
    for found in pattern.finditer(text, start, end):
        if kind := kinds.get(found.lastgroup):
            first, last = found.span()
            yield "comment" if has_docstrings and _is_docstring(text, first) else kind, first, last


def _is_docstring(text: str | bytes, start: int) -> bool:
    if text[start : start + 3] not in (*_DOCSTRINGS, b'"""', b"'''"):
        return False
    before = text[max(start - 200, 0) : start]
    line = before if isinstance(before, str) else before.decode("latin-1")
    return bool(_BEFORE_DOCSTRING.search(line))


def in_code(
    text: str, language: str | None, *patterns: str, until: int = sys.maxsize
) -> Iterator[re.Match[str]]:
    """Yield the matches of `patterns` that start outside comments and strings, up to `until`.

    Each pattern must set a named group, and is quickest if it starts with a plain character.
    """
    pattern, kinds = _compiled(language, "", *patterns)
    for found in pattern.finditer(text):
        if found.start() > until:
            return
        if found.lastgroup and found.lastgroup not in kinds:
            yield found


@cache
def _block_pattern(language: str | None) -> re.Pattern[str]:
    """Whitespace and then, as group 1, a block comment, a docstring or a run of line comments."""
    marks = _marks(language)
    blocks = [pair for pair in _longest_first(marks) if " " in pair]
    blocks += _DOCSTRINGS if language in _HAS_DOCSTRINGS else ()
    openings = [re.escape(pair.split()[0]) for pair in blocks]
    choices = [
        rf"{opening}{_body(pair)}(?:{re.escape(pair.split()[-1])}|\Z)"
        for opening, pair in zip(openings, blocks, strict=True)
    ]
    if lines := [mark for mark in marks if " " not in mark]:
        # A mark that is a word, such as `REM`, has any letter case and ends with the word.
        line = "|".join(rf"(?i:{mark})\b" if mark.isalpha() else re.escape(mark) for mark in lines)
        choices.append(rf"(?:[ \t]*+(?!{'|'.join(openings) or '(?!)'})(?:{line}).*\n?)++")
    return re.compile(rf"\s*+({'|'.join(choices) or '(?!)'})")


def leading_comments(text: str, language: str | None = None) -> Iterator[re.Match[str]]:
    """Yield the blocks of comments, or docstrings, that come before any code. Each is group 1."""
    pattern, prologue = _block_pattern(language), _PROLOGUE.match(text, 0, _HEAD)
    position = prologue.end() if prologue else 0
    while block := pattern.match(text, position, _HEAD):
        yield block
        position = block.end()


def comment_blocks(
    text: str, language: str | None, start: int = 0, end: int = sys.maxsize
) -> Iterator[re.Match[str]]:
    """Like `leading_comments`, for every block from `start` to `end`, wherever it stands."""
    pattern, reached = _block_pattern(language), start
    for kind, first, _ in lexemes(text, language, start, end):
        if kind == "comment" and first >= reached and (block := pattern.match(text, first, end)):
            yield block
            reached = block.end()


def license_header(text: str, language: str | None = None) -> str:
    """The start of a file, up to the end of the last leading comment that is mostly legal text."""
    ends = [
        block.end()
        for block in leading_comments(text, language)
        if len(_LEGAL.findall(block[0].lower())) * _LEGAL_SPACING >= len(block[0])
    ]
    return text[: ends[-1]] if ends else ""

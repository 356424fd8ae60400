"""Comments, strings and brackets by regex, where a parse would be too slow or cannot succeed."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import NamedTuple

from codemill.syntax.languages import LANGUAGES, Language, parsed_language

_BRACKETS = {b"(": b")", b"[": b"]", b"{": b"}"}
_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
# An escaped quote that eight more follow opens no string. Otherwise a line of `\"` that is never
# closed would be read to its end from each of them.
_NOT_AMONG_ESCAPED = r"(?!(?<=\\END)(?:(?:(?!END)[\s\S])*+(?<=\\)END){8})"

# For `LANGUAGES`, and for text whose comments are unknown.
_ANY_COMMENT = re.compile(
    r"""\s*+( (?:[ \t]*(?://|\#).*\n?)+ | /\*[\s\S]*?\*/
    | \"{3}[\s\S]*?\"{3} | '{3}[\s\S]*?'{3} )""",
    re.VERBOSE,
)
# What may stand above a file's first comment.
_PROLOGUE = re.compile(r"\ufeff?(?:#!(?!\[).*\n)?(?:<\?php\b|<\?xml\b.*?\?>|(?i:<!doctype.*?>))?")
_LEGAL = re.compile(r"licen[sc]e|copyright|permission is hereby|warrant|redistribution")
_LEGAL_SPACING = 400  # characters; a licence has such words more often, and documentation does not
_HEAD = 20_000  # characters; no header is longer


class _Lexer(NamedTuple):
    pattern: re.Pattern[bytes]
    #: What closes a literal or a block, by the name of the group that it sets.
    closers: dict[str, bytes]


def _longest_first(marks: tuple[str, ...]) -> list[str]:
    """So that Lua's `--[[` is not taken for `--`."""
    return sorted(marks, key=lambda it: -len(it.split()[0]))


@cache
def _lexer(language: Language) -> _Lexer:
    literals = language.literals
    blocks = tuple(it for it in language.comments if " " in it)
    # What a literal holds, with END for its closing mark.
    bodies = dict.fromkeys(literals.strings, r"\\[\s\S]|(?!END)[^\\\n]")
    bodies |= dict.fromkeys(literals.long_strings, r"\\[\s\S]|(?!END)[^\\]")
    bodies |= dict.fromkeys(literals.raw_strings + blocks, r"(?!END)[\s\S]")
    patterns, closers = list(literals.opaque), {}
    for number, marks in enumerate(_longest_first((*bodies, *language.comments))):
        start, end = re.escape(marks.split()[0]), re.escape(marks.split()[-1])
        if body := bodies.pop(marks, None):
            body = body.replace("END", end)
            if marks in literals.strings:
                start += _NOT_AMONG_ESCAPED.replace("END", end)
            patterns.append(rf"{start}(?:{body})*+(?:{end}|(?P<open_{number}>\Z))")
            closers[f"open_{number}"] = marks.split()[-1].encode()
        elif marks not in blocks:
            patterns.append(f"{start}.*")
    for number, (closer, opener) in enumerate(language.blocks.items()):
        word = re.escape(closer.split()[0])
        patterns += [f"(?P<block_{number}>{opener})", rf"(?P<end_{number}>(?<![\w.:-]){word}\b)"]
        closers[f"block_{number}"] = closers[f"end_{number}"] = b"\n" + closer.encode()
    return _Lexer(re.compile("|".join([*patterns, "(?P<bracket>[][(){}])"]).encode()), closers)


def tokens(source: bytes, language: Language) -> Iterator[re.Match[bytes]]:
    """Each comment, string, bracket and word of a block. `lastgroup` is "bracket" for a bracket."""
    return _lexer(language).pattern.finditer(source)


def blanked(source: bytes, patterns: tuple[str, ...]) -> bytes:
    """Spaces take the place of each match, or of its last group, so no offset moves."""
    text = bytearray(source)
    for pattern in patterns:
        for found in re.finditer(pattern.encode(), bytes(text), re.MULTILINE):
            start, end = found.span(found.lastindex or 0)
            text[start:end] = text[start:end].translate(_BLANKS)
    return bytes(text)


class Unclosed(NamedTuple):
    #: What would close the string or comment that the text ends in.
    literal: bytes
    #: What would close each open bracket or block, outermost first.
    brackets: list[bytes]
    #: Whether each closing bracket so far had an opening one of its kind.
    matched: bool


def unclosed(source: bytes, language: Language) -> Unclosed:
    closers = _lexer(language).closers
    literal, matched = b"", True
    brackets: list[bytes] = []
    for token in tokens(source, language):
        group = token.lastgroup or ""
        if group == "bracket" and token[0] in _BRACKETS:
            brackets.append(_BRACKETS[token[0]])
        elif group == "bracket" and language.blocks:
            # The `for` in `[x for x in y]` opens nothing, and the `)` of a `case` closes nothing.
            depth = len(brackets)
            while depth and brackets[depth - 1].startswith(b"\n"):
                depth -= 1
            if depth and brackets[depth - 1] == token[0]:
                del brackets[depth - 1 :]
        elif group == "bracket":
            matched &= bool(brackets) and brackets.pop() == token[0]
        elif group == "open":
            literal = b"\n%b\n" % token["mark"]
        elif group.startswith("open_"):
            literal = closers[group]
        elif group.startswith("block_"):
            brackets.append(closers[group])
        elif group.startswith("end_") and brackets[-1:] == [closers[group]]:
            brackets.pop()
    return Unclosed(literal, brackets, matched)


@cache
def _comment_table() -> dict[str, tuple[str, ...]]:
    text = (resources.files("codemill.syntax") / "comments.toml").read_text("utf-8")
    rows = tomllib.loads(text).items()
    return {name: tuple(filter(None, key.split(", "))) for key, names in rows for name in names}


def comment_marks(language: str | None) -> tuple[str, ...] | None:
    """Such as `("//", "/* */")`. Empty if the language has no comments, None if it is unknown."""
    parsed = parsed_language(language)
    return parsed.comments if parsed else _comment_table().get(language or "")


@cache
def _comment_pattern(language: str | None) -> re.Pattern[str]:
    if language is None or language in LANGUAGES or (marks := comment_marks(language)) is None:
        return _ANY_COMMENT
    pairs = [it.split() for it in _longest_first(marks) if " " in it]
    choices = [rf"{re.escape(start)}[\s\S]*?{re.escape(end)}" for start, end in pairs]
    if lines := [it for it in marks if " " not in it]:
        # A mark that is a word, such as `REM`, has any letter case and ends with the word.
        line = "|".join(rf"(?i:{it})\b" if it.isalpha() else re.escape(it) for it in lines)
        no_block = "".join(f"(?!{re.escape(start)})" for start, _ in pairs)
        choices.append(rf"(?:[ \t]*{no_block}(?:{line}).*\n?)+")
    return re.compile(rf"\s*+({'|'.join(choices) or '(?!)'})")


def leading_comments(text: str, language: str | None = None) -> Iterator[re.Match[str]]:
    """The blocks of comments, or docstrings, that come before any code."""
    pattern = _comment_pattern(language)
    prologue = None if pattern is _ANY_COMMENT else _PROLOGUE.match(text, 0, _HEAD)
    position = prologue.end() if prologue else 0
    while block := pattern.match(text, position, _HEAD):
        yield block
        position = block.end()


def legal_comments(text: str, language: str | None = None) -> list[re.Match[str]]:
    return [block for block in leading_comments(text, language) if _LEGAL.search(block[0].lower())]


def license_header(text: str, language: str | None = None) -> str:
    """The start of a file, up to the end of the last leading comment that is mostly legal text."""
    ends = [
        block.end()
        for block in leading_comments(text, language)
        if len(_LEGAL.findall(block[0].lower())) * _LEGAL_SPACING >= len(block[0])
    ]
    return text[: ends[-1]] if ends else ""

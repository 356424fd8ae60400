"""Takes a text apart into code, comments and strings, by its language's marks and with no parse."""

import re
from functools import cache
from typing import NamedTuple

from codemill.syntax import comment_marks, parsed_language

#: Such as Fortran's `C` and `*`, which are code unless they start a line.
_FIRST_COLUMN = re.compile(r'[A-Za-z]+|[*"]')
_DOCSTRING = ('"""', "'''")


class Parts(NamedTuple):
    #: All but the comments, so the strings too.
    code: str
    comments: list[str]
    #: With their quotes.
    strings: list[str]


def split(text: str, language: str | None) -> Parts:
    pattern, openers = _lexer(language)
    pieces = pattern.split(text)
    comments, strings, has_docstrings = [], [], language == "python"
    for place in range(1, len(pieces), 2):
        piece = pieces[place]
        if piece.startswith(openers) or (
            has_docstrings and piece.startswith(_DOCSTRING) and _starts_line(pieces, place)
        ):
            comments.append(piece)
            pieces[place] = ""
        else:
            strings.append(piece)
    return Parts("".join(pieces), comments, strings)


def _starts_line(pieces: list[str], place: int) -> bool:
    lead = pieces[place - 1].rstrip("rRuU").rstrip(" \t")
    return lead.endswith("\n") or (place == 1 and not lead)


@cache
def _lexer(language: str | None) -> tuple[re.Pattern[str], tuple[str, ...]]:
    """The pattern of a comment or a string, and what comments start with.

    Each choice starts with a plain character, which lets `re` skip quickly to the next. What is
    never closed ends with its line or the text, so nothing is read twice.
    """
    choices = {'"': _enclosed('"', "\\\n")}
    if parsed := parsed_language(language):
        literals = parsed.literals
        choices = {"'": r"'(?:\\.|[^\\'\n])'"}  # a character, where `'` starts no string
        kinds = {"\\\n": literals.strings, "\\": literals.long_strings, "": literals.raw_strings}
        for special, quotes in kinds.items():
            choices |= {it.split()[0]: _enclosed(it, special) for it in quotes}
    comments = {it.split()[0]: _comment(it) for it in comment_marks(language) or ()}
    choices |= comments
    longest_first = sorted(choices, key=len, reverse=True)
    return re.compile(f"({'|'.join(choices[it] for it in longest_first)})"), tuple(comments)


def _comment(marks: str) -> str:
    if " " in marks:
        return _enclosed(marks, "")
    mark = re.escape(marks)
    not_after = r"[^\n]" if _FIRST_COLUMN.fullmatch(marks) else r"[$\\{]"  # as in a shell's `$#`
    return rf"{mark}(?<!{not_after}{mark}).*"


def _enclosed(marks: str, special: str) -> str:
    """`special` holds a backslash if that escapes, and a newline if that ends it."""
    start, end = marks.split()[0], marks.split()[-1]
    plain = f"[^{re.escape(end[0] + special)}]*+"
    others = [r"\\[\s\S]"] * ("\\" in special)
    others += [f"{re.escape(end[0])}(?!{re.escape(end[1:])})"] * (len(end) > 1)
    rest = f"(?:(?:{'|'.join(others)}){plain})*+" if others else ""
    return f"{re.escape(start)}{plain}{rest}(?:{re.escape(end)})?"

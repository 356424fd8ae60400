"""Licence notices that stand below a file's first lines of code, such as an include guard."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from codemill.syntax import comment_marks

#: How far below the leading comments a notice may begin, in lines of code and in characters.
_HEAD_LINES, _HEAD = 30, 3000
_LONGEST = 20_000  # characters

#: Every notice has one of these, and most heads have none.
_HINTS = ("licen", "copyright", "©", "free software", "confidential", "permission is", "gpl")
#: How a line of a notice begins. A comment that only talks about a licence has no such line.
_NOTICE = re.compile(
    r"""(?mx) ^[^\w\n"'`]*+ (?: Licen[sc]e[ \t]*+: | (?<=@)license\b | (?i:
      spdx-license-identifier: | (?:copyright|\(c\)|(?<=©))[ \t:]*+(?:\(c\)|©|\d{4})
    | (?:licen[sc]ed|released|distributed)\ under | permission\ is\ hereby
    | proprietary\ and\ confidential | .{0,60}\ is\ free\ software
    | (?:the\ contents\ of\ )?this\ (?:file|program|library|software|source|code|module|work)\b
      .{0,40}\b(?:under|subject\ to|governed\ by)\b ))"""
)
#: The strings of most languages, in which a generator may keep the notice that it prints.
_STRINGS = (
    r"""(?P<quotes>"{3}|'{3}|`{3}|`)[\s\S]*?(?:(?P=quotes)|\Z)""",
    r"""<<[-~<]?[ ]?["'\\]?(?P<word>[A-Z_]\w+)[\s\S]*?(?:\n[ \t]*+(?P=word)\b|\Z)""",
    r"""\br(?P<hashes>#+)"[\s\S]*?(?:"(?P=hashes)|\Z)""",
    r"\[=*+\[(?=\n|--)[\s\S]*?(?:\]=*+\]|\Z)",
    r""""(?:\\[\s\S]|[^"\\])*+"?""",
    r"""(?:[=(][ ]?|echo[ ])'(?:\\[\s\S]|[^'\\])*+'?|'(?:\\.|[^'\\\n])*+'""",
)
#: A string that is a statement of its own, which Python's authors use as a comment.
_BARE_STRING = r"""(?<![(\[,=+\\]\n)(?<=\n)(?P<bare>"{3}|'{3})[\s\S]*?(?P=bare)"""


class Notice(NamedTuple):
    text: str
    #: The lines of code above it.
    depth: int


def later_notices(text: str, language: str | None, start: int) -> Iterator[Notice]:
    """In the head of the code that begins at `start`."""
    if not any(map(text[start : start + _HEAD].lower().__contains__, _HINTS)):
        return
    depth, position = 0, start
    for found in _lexer(language).finditer(text, start, start + _LONGEST):
        if found.start() > start + _HEAD:
            return
        if comment := found["comment"]:
            depth += sum(bool(it.strip()) for it in text[position : found.start()].split("\n"))
            position = found.end()
            if depth > _HEAD_LINES:
                return
            if _NOTICE.search(comment):
                yield Notice(comment, depth)


@cache
def _lexer(language: str | None) -> re.Pattern[str]:
    """Finds strings, and blocks of comments."""
    marks = comment_marks(language)
    marks = ("//", "#", "/* */") if marks is None else marks
    pairs = (map(re.escape, it.split()) for it in marks if " " in it)
    comments = [rf"{start}[\s\S]*?(?:{end}|\Z)" for start, end in pairs]
    if lines := [it for it in marks if " " not in it]:
        mark = "|".join(rf"\b(?i:{it})\b" if it.isalpha() else re.escape(it) for it in lines)
        comments.append(rf"(?:{mark}).*(?:\n\s*+(?:{mark}).*)*+")
    if language == "python":
        comments.append(_BARE_STRING)
    return re.compile("|".join([f"(?P<comment>{'|'.join(comments) or '(?!)'})", *_STRINGS]))

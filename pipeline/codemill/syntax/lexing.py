"""Comments, strings and brackets by regex, where a parse would be too slow or cannot succeed."""

import re
from collections.abc import Iterator

from codemill.syntax.languages import Language

# A literal that the file ends in sets `open`.
_BRACKETS_AND_STRINGS = rb"""
    | (?P<bracket>[][(){}])
    | (?P<quote>["']) (?:\\[\s\S]|(?!(?P=quote))[^\\\n])*+ (?:(?P=quote)|(?P<open>\Z))
"""
_LEXERS = {
    "#": re.compile(
        rb"""\#.* | (?P<long>\"\"\"|''') (?:\\[\s\S]|[^\\])*? (?:(?P=long)|(?P<open_long>\Z))"""
        + _BRACKETS_AND_STRINGS,
        re.VERBOSE,
    ),
    "//": re.compile(
        rb"""//.* | /\*[\s\S]*?(?:\*/|(?P<open_comment>\Z))
        | (?P<long>`) [^`]*+ (?:`|(?P<open_long>\Z))
        | (?<=[(,=:!&|?]) \ ?/(?![*/]) (?:\\.|\[(?:\\.|[^]\\\n])*+]|[^/\\\n])++ /"""
        + _BRACKETS_AND_STRINGS,
        re.VERBOSE,
    ),
}

_LEADING_COMMENT = re.compile(
    r"""\s*+( (?:[ \t]*(?://|\#).*\n?)+ | /\*[\s\S]*?\*/
    | \"{3}[\s\S]*?\"{3} | '{3}[\s\S]*?'{3} )""",
    re.VERBOSE,
)
_LEGAL = re.compile(r"licen[sc]e|copyright|permission is hereby|warrant|redistribution")
_LEGAL_SPACING = 400  # characters; a licence has such words more often, and documentation does not
_HEAD = 20_000  # characters; no header is longer


def tokens(source: bytes, language: Language) -> Iterator[re.Match[bytes]]:
    """Each comment, string and bracket. `lastgroup` is "bracket", or starts with "open"."""
    return _LEXERS[language.line_comment].finditer(source)


def leading_comments(text: str) -> Iterator[re.Match[str]]:
    """The blocks of comments, or docstrings, that come before any code."""
    position = 0
    while block := _LEADING_COMMENT.match(text, position, _HEAD):
        yield block
        position = block.end()


def legal_comments(text: str) -> list[re.Match[str]]:
    return [block for block in leading_comments(text) if _LEGAL.search(block[0].lower())]


def license_header(text: str) -> str:
    """The start of a file, up to the end of the last leading comment that is mostly legal text."""
    ends = [
        block.end()
        for block in leading_comments(text)
        if len(_LEGAL.findall(block[0].lower())) * _LEGAL_SPACING >= len(block[0])
    ]
    return text[: ends[-1]] if ends else ""

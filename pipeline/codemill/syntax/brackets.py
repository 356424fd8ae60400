"""Matches brackets, and words such as `end`, in text that cannot be parsed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from codemill.syntax.languages import Language
from codemill.syntax.lexing import lexer

_BRACKETS = {b"(": b")", b"[": b"]", b"{": b"}"}


@cache
def _lexer(language: Language) -> tuple[re.Pattern[bytes], dict[str, bytes]]:
    """The pattern of a token, and what closes a literal or a block, by the group that it sets."""
    choices = [*lexer(language).choices]
    closers = {group: closer.encode() for group, closer in lexer(language).closers.items()}
    for number, (closer, opener) in enumerate(language.blocks.items()):
        word = re.escape(closer.split()[0])
        choices += [f"(?P<block_{number}>{opener})", rf"(?P<end_{number}>(?<![\w.:-]){word}\b)"]
        closers[f"block_{number}"] = closers[f"end_{number}"] = b"\n" + closer.encode()
    return re.compile("|".join([*choices, "(?P<bracket>[][(){}])"]).encode()), closers


def tokens(source: bytes, language: Language) -> Iterator[re.Match[bytes]]:
    """Each comment, string, bracket and word of a block. `lastgroup` is "bracket" for a bracket."""
    return _lexer(language)[0].finditer(source)


class Unclosed(NamedTuple):
    #: What would close the string or comment that the text ends in.
    literal: bytes
    #: What would close each open bracket or block, outermost first.
    brackets: list[bytes]
    #: Whether each closing bracket so far had an opening one of its kind.
    matched: bool


def unclosed(source: bytes, language: Language) -> Unclosed:
    """What is still open at the end of a text."""
    closers = _lexer(language)[1]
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
        elif group.endswith("_"):
            literal = closers[group]
        elif group.startswith("block_"):
            brackets.append(closers[group])
        elif group.startswith("end_") and brackets[-1:] == [closers[group]]:
            brackets.pop()
    return Unclosed(literal, brackets, matched)

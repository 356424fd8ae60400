"""The patterns that cut text into words before a model sees it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tokenizers import Regex, pre_tokenizers

from codemill.errors import UsageError
from codemill.tokenizer.model.ranks import CL100K, GPT2

_OPERATORS = """
    >>>= === !== **= <<= >>= >>> &^= &&= ||= ??= //= ... := == != <= >= += -= *= /= %= &= |= ^= @=
    && || ?? ?. ++ -- ** // << >> &^ => -> <- <> /* */
"""
_OPERATOR = "|".join(re.sub(r"([*+?.^|])", r"\\\1", operator) for operator in _OPERATORS.split())
_IDENTIFIER = r"[\p{L}_$][\p{L}\p{M}\p{N}_$]*"

PATTERNS = {
    "default": CL100K,
    "gpt2": GPT2,
    "operators": (
        rf" ?{_IDENTIFIER}|\p{{N}}{{1,3}}|[\r\n]*[\x0e\x0f]+"
        rf"| ?(?:{_OPERATOR}|[^\s\p{{L}}\p{{N}}\x0e\x0f])"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
}


#: The classes of the three bytes before a place where a word is sure to end, and of the two after.
Cut = tuple[bytes, bytes, bytes, bytes, bytes]

_ANY, _LETTER, _SIGN = b".", rb"[A-Za-z]", rb"[\x0e\x0f!-/:-@[-`{-~]"
_PLAIN = rb"[\t\n\x0e\x0f -~\xff]"  # 0xff lies beyond the text


def _between(before: bytes, after: bytes) -> Cut:
    return _ANY, _ANY, before, after, _ANY


_BEFORE_SPACE: Cut = (_ANY, _ANY, _PLAIN, b" ", rb"[!-~]")


class Shortcut(NamedTuple):
    """What is sure about a pattern in ASCII text, and spares training from running it."""

    #: At most eight.
    cuts: tuple[Cut, ...] = (_BEFORE_SPACE, _between(rb"[A-Za-z0-9]", rb"[^\w$\x80-\xff]"))
    #: A text that this matches is one word.
    word: str = " ?[A-Za-z]+"


SHORTCUTS = dict.fromkeys(PATTERNS, Shortcut()) | {
    "default": Shortcut(
        cuts=(
            _BEFORE_SPACE,
            _between(_LETTER, rb"[^A-Za-z\x80-\xff]"),
            _between(rb"[0-9]", rb"[^0-9\x80-\xff]"),
            _between(_SIGN, rb"[0-9]"),
            _between(rb"\n", rb"[!-~\x0e\x0f]"),
            (_ANY, _SIGN, _SIGN, _LETTER, _ANY),
            (_PLAIN, b" ", _SIGN, _LETTER, _ANY),
        ),
        word=r"[ \t\x0e\x0f!-&(-/:-@[-`{-~]?[A-Za-z]+| ?[\x0e\x0f!-/:-@[-`{-~]+\n*|[0-9]{1,3}",
    ),
}

#: What cuts a text for `phrases`. The bound keeps a minified file cheap.
LINES = r"[0-9]{1,3}|[^\r\n0-9]{1,256}[\r\n]*|[\r\n]+"

#: The word model's lexer, one for all languages. It passes over spaces.
WORDS = "|".join(
    [
        r"\n",
        r"(?:#(?![\p{L}_])|//)[^\r\n]*|/\*[^\r\n]*?\*/",
        r'"""|' + r"'''",
        r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|`[^`\n]*`""",
        _IDENTIFIER,
        r"\.?\d(?:[eEpP][-+]|[\w.])*",
        _OPERATOR,
        r"\S",
    ]
)

_PROBE = (
    "".join(map(chr, range(0x250)))
    + "def f(x):\n\t  return x  \r\n\n円周率 e\u0301 \U0001f327 12345"
)


def splitter(pattern: str, *, drop_rest: bool = False) -> pre_tokenizers.PreTokenizer:
    if drop_rest:
        return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def word_finder(pattern: str) -> Callable[[str], list[str]]:
    """Find the words of a built-in pattern. In ASCII, `re` does so five times as fast."""
    narrow = re.sub(r"\\p\{[LN]\}(?=[+{])", r"[\g<0>]", pattern)
    narrow = narrow.replace(r"\p{L}", "A-Za-z").replace(r"\p{N}", "0-9").replace(r"\p{M}", "")
    in_ascii, split = re.compile(narrow, re.ASCII).findall, splitter(pattern)
    return lambda text: in_ascii(text) if text.isascii() else words(split, text)


def words(split: pre_tokenizers.PreTokenizer, text: str) -> list[str]:
    return [word for word, _ in split.pre_tokenize_str(text)]


def check_pattern(pattern: str) -> str:
    """Let through a pattern's name, or a regex whose matches leave nothing out."""
    if pattern in PATTERNS:
        return pattern
    try:
        split = splitter(pattern, drop_rest=True)
    except Exception as error:
        raise UsageError(f"the pattern {pattern!r} is not a valid regex: {error}") from None
    for text in (_PROBE, *_PROBE):
        if (matched := "".join(words(split, text))) != text:
            lost = next((a for a, b in zip(text, matched, strict=False) if a != b), text[-1])
            raise UsageError(
                f"the pattern {pattern!r} would lose text such as {lost!r}. End it with |[\\s\\S], "
                f"or choose from: {', '.join(PATTERNS)}"
            )
    return pattern

"""The patterns that cut text into words before a model sees it."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Regex, pre_tokenizers

from codemill.errors import UsageError

_OPERATORS = """
    >>>= === !== **= <<= >>= >>> &^= &&= ||= ??= //= ... := == != <= >= += -= *= /= %= &= |= ^= @=
    && || ?? ?. ++ -- ** // << >> &^ => -> <- <> /* */
"""
_OPERATOR = "|".join(re.sub(r"([*+?.^|])", r"\\\1", operator) for operator in _OPERATORS.split())
_IDENTIFIER = r"[\p{L}_$][\p{L}\p{M}\p{N}_$]*"

# The first two are spelled exactly as fastokens knows them, which makes it four times faster.
PATTERNS = {
    "default": (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "operators": (
        rf" ?{_IDENTIFIER}|\p{{N}}{{1,3}}|[\r\n]*[\x0e\x0f]+"
        rf"| ?(?:{_OPERATOR}|[^\s\p{{L}}\p{{N}}\x0e\x0f])"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "names": (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+(?:[_.]+\p{L}+)*|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
}


class Shortcut(NamedTuple):
    """What is sure about a pattern in ASCII text, and spares training from running it."""

    #: A word ends between a character of the first class and one of the second.
    cuts: tuple[tuple[bytes, bytes], ...] = ((rb"[A-Za-z0-9]", rb"[^A-Za-z0-9_$]"),)
    #: A text that this matches is one word.
    word: str = " ?[A-Za-z]+"


SHORTCUTS = dict.fromkeys(PATTERNS, Shortcut()) | {
    "names": Shortcut(cuts=((rb"[A-Za-z0-9]", rb"[^A-Za-z0-9_.]"),)),
    "default": Shortcut(
        cuts=(
            (rb"[A-Za-z]", rb"[^A-Za-z]"),
            (rb"[0-9]", rb"[^0-9]"),
            (rb"[!-/:-@[-`{-~]", rb"[0-9]"),
            (rb"\n", rb"[!-~\x0e\x0f]"),
        ),
        word=r"[ \t\x0e\x0f!-&(-/:-@[-`{-~]?[A-Za-z]+| ?[\x0e\x0f!-/:-@[-`{-~]+\n*|[0-9]{1,3}",
    )
}

_GAP = "\U0010ffff"
GAPPED = PATTERNS["default"].replace(r"|\s+(?!\S)", "").replace("[^", "[^" + _GAP)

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


def with_gaps(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """The texts with a character that `GAPPED` never matches before the last space of each run.

    That stands for the default pattern's lookahead, except in runs with a space beyond ASCII.
    Released tokenizers were trained on these words, so training keeps to them.
    """
    gap = b"\\1" + _GAP.encode() + b"\\2"
    cut = pc.replace_substring_regex(texts.cast(pa.large_binary()), r"(\s)([ \t][^\s\xf4])", gap)
    return cut.cast(pa.large_string())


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

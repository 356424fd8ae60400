"""Tokens for people: their parts by kind, and how much text they hold."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from codemill.errors import UsageError
from codemill.syntax.languages import KINDS
from codemill.tokenizer.code_tokenizer import CodeTokenizer
from codemill.tokenizer.format import controls as c

Fragment = tuple[str, Literal["text", "tag", "indent", "control"]]

_TAG = re.compile(rf"</?(\w+_)?({'|'.join(KINDS)})>")
_MARKERS = re.compile(f"({c.INDENT}|{c.DEDENT})")
_INDENTATION = (c.NEWLINE, c.INDENT, c.DEDENT, *c.UNIT_TOKENS.values())


def fragments(tokenizer: CodeTokenizer, ids: Sequence[int]) -> Iterator[list[Fragment]]:
    """For each token, what it shows as. One that merges markers with text has several parts."""
    for id, piece in zip(ids, tokenizer.pieces(ids), strict=True):
        if tokenizer.is_control(id):
            yield [_control(piece)]
        else:
            parts = _MARKERS.split(piece) if tokenizer.indent == "merged" else [piece]
            yield [
                (part, "indent" if odd % 2 else "text") for odd, part in enumerate(parts) if part
            ]


def _control(name: str) -> Fragment:
    if name in _INDENTATION:
        return name + "\n" * (name == c.NEWLINE), "indent"
    return name, "tag" if _TAG.fullmatch(name) else "control"


def bytes_per_token(
    tokenizers: Mapping[str, CodeTokenizer], texts: Iterable[tuple[str, str | None]], *, tags: bool
) -> dict[str, dict[str, Any]]:
    """By language, and for `all`. BOS and EOS are not counted."""
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    tokens: dict[str, Counter[str]] = defaultdict(Counter)
    for text, language in texts:
        counts = {
            name: len(tokenizer.encode(text, language, tags=tags, bos=False, eos=False))
            for name, tokenizer in tokenizers.items()
        }
        for group in (language or "other", "all"):
            sizes[group].update(files=1, bytes=len(text.encode()))
            tokens[group].update(counts)
    if not sizes:
        raise UsageError("there is no source file there in a language that codemill knows.")
    return {
        group: {
            **sizes[group],
            "tokens": dict(tokens[group]),
            "bytes_per_token": {
                name: sizes[group]["bytes"] / max(n, 1) for name, n in tokens[group].items()
            },
        }
        for group in sorted(sizes, key=lambda name: (name == "all", name))
    }

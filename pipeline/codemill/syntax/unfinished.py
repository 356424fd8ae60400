"""Tags for half a file.

An open bracket turns everything around it into one syntax error, and the definitions in it
vanish. So the text is given a plausible ending first, and the spans that reach into that ending
are the ones that are still open.
"""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import product

from codemill.syntax.description import Language
from codemill.syntax.isolation import isolated_one
from codemill.syntax.lexing import unclosed
from codemill.syntax.spans import Span, tagged


def find_open_spans(source: bytes, language: Language, kinds: Collection[str]) -> list[Span]:
    """Like `find_spans`, but a span that is still open ends past the end of `source`."""
    return isolated_one(partial(_open_spans, kinds=kinds), source, language)


def _open_spans(source: bytes, language: Language, kinds: Collection[str]) -> list[Span]:
    best: list[Span] = []
    for ending in dict.fromkeys(_endings(source, language)):
        found, has_error = tagged(source + ending, language, kinds)
        spans = [Span(*span) for span in found if span[0] < len(source) or span[2] == "file"]
        if not has_error:
            best = spans
            break
        best = max(best, spans, key=len)
    beyond = len(source) + 1
    # A block that ends with its indentation may yet go on, unless blank lines have closed it.
    closed = source.endswith(tuple(final.encode() for final in language.endings.final))
    last = len(source.rstrip()) if language.offside and not closed else beyond

    def is_open(span: Span) -> bool:
        return span.kind != "comment" and span.end >= (beyond if span.kind == "pkg" else last)

    return [span._replace(end=beyond) if is_open(span) else span for span in best]


def _endings(source: bytes, language: Language) -> Iterator[bytes]:
    """Close the open literal and brackets, with a few guesses at what the last line lacks."""
    literal, brackets, _ = unclosed(source, language)
    guesses = language.endings

    def closing(brackets: list[bytes], brace: str) -> bytes:
        text = re.sub(rb"(?<=[])])(?=})", guesses.terminator.encode(), b"".join(brackets[::-1]))
        return text.replace(b"}", brace.encode())

    line = source.rstrip().rpartition(b"\n")[2]
    new_line = b"\n" + line[: len(line) - len(line.lstrip())]
    tails = [tail.encode().replace(b"{line}", new_line) for tail in guesses.tails]
    if guesses.stub and source.endswith(b"\n") and not brackets:
        # A comment that the text ends with is most likely about a function that comes next.
        tails = [guesses.stub.encode().replace(b"{line}", new_line[1:]), *tails[1:], *tails[:1]]
    for filler, brace, tail in product(guesses.fillers, guesses.braces, tails):
        yield literal + filler.encode() + closing(brackets, brace) + tail + b"\n"
    for head, brace in product(guesses.heads, guesses.braces):
        inner = brackets[:-1] if ")" in head else brackets
        yield literal + head.encode() + closing(inner, brace) + b"\n"

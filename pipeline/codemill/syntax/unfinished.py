"""Tags for half a file.

An open bracket turns everything around it into one syntax error, and the definitions in it
vanish. So the text is given a plausible ending first, and the spans that reach into that ending
are the ones that are still open.
"""

from collections.abc import Collection, Iterator

from codemill.syntax.languages import Language
from codemill.syntax.lexing import tokens
from codemill.syntax.parsing import parse
from codemill.syntax.spans import Span, spans_in

_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}


def find_open_spans(source: bytes, language: Language, kinds: Collection[str]) -> list[Span]:
    """Like `find_spans`, but a span that is still open ends past the end of `source`."""
    best: list[Span] = []
    for ending in _endings(source, language):
        root = parse(source + ending, language)
        spans = spans_in(root, source + ending, language, kinds)
        spans = [span for span in spans if span.start < len(source) or span.kind == "file"]
        if not root.has_error:
            best = spans
            break
        best = max(best, spans, key=len)
    # A block that ends with its indentation may yet go on, unless two blank lines have closed it.
    going_on = language.offside and not source.endswith(b"\n\n\n")
    last = len(source.rstrip()) if going_on else len(source) + 1
    return [
        span._replace(end=len(source) + 1) if span.end >= last and span.kind != "comment" else span
        for span in best
    ]


def _endings(source: bytes, language: Language) -> Iterator[bytes]:
    """Close the open literal and brackets, with a few guesses at what the last line lacks."""
    brackets: list[bytes] = []
    literal = b""
    for token in tokens(source, language):
        if token.lastgroup == "bracket" and token[0] in _CLOSERS:
            brackets.append(_CLOSERS[token[0]])
        elif token.lastgroup == "bracket":
            del brackets[-1:]
        elif token.lastgroup == "open_comment":
            literal = b"*/"
        elif token.lastgroup in ("open", "open_long"):
            literal = token["quote"] or token["long"]
    closers = b"".join(reversed(brackets))
    if language.offside:
        line = source.rstrip().rpartition(b"\n")[2]
        indent = b"\n" + line[: len(line) - len(line.lstrip())]
        tails = [b"", indent + b" pass", b": pass", b"(): pass", indent + b"def _(): pass"]
    else:
        # A comment that the text ends with is most likely about a function that comes next.
        stub = b"func _() {}" if language.name == "go" else b""
        tails = [stub if source.endswith(b"\n") and not brackets else b"", b" {}", b"() {}", b""]
    for filler in (b"", b" _", b"\n"):
        for tail in tails:
            yield literal + filler + closers + tail + b"\n"
    for filler in (b"_) {}", b") {}", b" {}"):  # cut in the head of a nested block
        inner = brackets[:-1] if b")" in filler else brackets
        yield literal + filler + b"".join(reversed(inner)) + b"\n"

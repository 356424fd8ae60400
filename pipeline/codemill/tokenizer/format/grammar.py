"""The token stream's grammar: which texts and control tokens make up a document, in which order.

    document = <bos> header (body | fim) <eos>
    header   = [<repo_name> TEXT] [<file_sep> LINE] [<PROMPT> [LANGUAGE] [TASK] TEXT <CODE>]
               [<go_version> LINE] [<language> LINE] [UNIT]
    LANGUAGE = <GO> | <PYTHON> | ... | <language> LINE
    fim      = <fim_prefix> PREFIX <fim_suffix> SUFFIX <fim_middle> MIDDLE
             | <fim_prefix> <fim_suffix> SUFFIX <fim_middle> PREFIX MIDDLE

A `Layout` adapts it to an existing model.

This is a stored format: docs/token-format.md describes it, and the tests hold golden ids.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from codemill.syntax.indent import DEFAULT_UNIT, detect_unit
from codemill.syntax.languages import KINDS, Language
from codemill.syntax.spans import Span
from codemill.tokenizer.codemill_decoder import could_be_mistaken, path_comment
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.layout import Layout


class Middle(NamedTuple):
    """The byte range of the middle, and whether the suffix comes first."""

    start: int
    end: int
    spm: bool = False


@dataclass(slots=True)
class AnnotatedText:
    """A source text, and everything else that decides its tokens."""

    source: bytes
    language: str | None = None
    #: None if it is untagged. A span that ends past the source is never closed.
    spans: Sequence[Span] | None = None
    #: None leaves the indentation as it is.
    unit: str | None = None
    fim: Middle | None = None
    go_version: str | None = None
    repo: str | None = None
    path: str | None = None
    prompt: str | None = None
    task: str | None = None
    bos: bool = True
    eos: bool = True


@dataclass(slots=True)
class Part:
    """Control tokens, then a text that is encoded on its own."""

    before: list[str]
    data: bytes = b""
    unit: str | None = None
    tags: list[tuple[int, str]] = field(default_factory=list)
    #: Where `data` lies in the source; None for the header's values.
    offset: int | None = None
    #: The indent level that it starts from, and whether it starts in the middle of a line.
    level: int = 0
    in_line: bool = False
    #: An offset at which to drop that many levels.
    unwind: tuple[int, int] | None = None
    #: One more byte, after which the next part goes on in the same text.
    joint: bytes = b""


def unit_of(source: bytes, language: Language | None, fim: Middle | None = None) -> str:
    """A FIM document's unit comes from prefix and suffix alone, or it would betray the middle."""
    if fim:
        source = source[: fim.start] + b"\0" + source[fim.end :]
    return detect_unit(source, language.indent_unit if language else DEFAULT_UNIT)


def parts(doc: AnnotatedText, layout: Layout, controls: Container[str]) -> list[Part]:
    """`controls` are those that the tokenizer has."""
    header, pending = _header(doc, layout, controls)
    end = [c.EOS] if doc.eos else []
    if doc.fim:
        end = [c.FIM_END, *end] if doc.eos else end
        return [*header, *_fim_parts(doc, doc.fim, pending, layout), Part(end)]
    tags = []
    if doc.spans and doc.language:
        language, spans = doc.language, doc.spans
        if spans[0].kind == "file":  # it encloses even the first line's markers
            opening, closing = c.tag_pair(language, "file")
            pending.append(opening)
            end = [closing, *end] if spans[0].end <= len(doc.source) else end
            spans = spans[1:]
        tags = _tag_events(spans, language, len(doc.source))
    if layout.leading_space and doc.source:
        header, pending = [*header, Part(pending, joint=b" ")], []
    return [*header, Part(pending, doc.source, doc.unit, tags, offset=0), Part(end)]


def _header(
    doc: AnnotatedText, layout: Layout, controls: Container[str]
) -> tuple[list[Part], list[str]]:
    """The header's parts, and the control tokens that follow the last of its texts."""
    header: list[Part] = []
    pending = [c.BOS] if doc.bos else []

    def add(tokens: list[str], text: str) -> None:
        header.append(Part([*pending, *tokens], text.encode()))
        pending.clear()

    if doc.repo is not None and not layout.path_in_comment:
        add([c.REPO_NAME], _one_line(doc.repo) + "\n" * layout.newline_after_repo)
    if path := _path(doc, layout):
        pending += [] if layout.path_in_comment else [c.FILE_SEP]
        if not (doc.fim and layout.path_in_prefix):
            path.before, pending = pending, []
            header.append(path)
    name = None if doc.language in c.LANGUAGE_TOKENS else _one_line(doc.language or "")
    if doc.prompt is not None:
        opening = c.sample_controls(None if name else doc.language, doc.task)
        if name and c.LANGUAGE in controls:
            add([opening.pop(0), c.LANGUAGE], name + "\n")
        add(opening, doc.prompt)
        pending.append(c.CODE)
    if doc.go_version:
        add([c.GO_VERSION], _one_line(doc.go_version) + "\n")
    if name and doc.spans is not None and not doc.fim and doc.prompt is None:
        add([c.LANGUAGE], name + "\n")  # shared tags do not tell the language
    if doc.unit:
        pending.append(c.UNIT_TOKENS[doc.unit])
    return header, pending


def _path(doc: AnnotatedText, layout: Layout) -> Part | None:
    named = doc.repo is not None or doc.path is not None
    if layout.path_in_comment and not named and doc.prompt is None:
        opening = doc.source[: doc.fim.start] if doc.fim else doc.source
        named = could_be_mistaken(opening, goes_on=bool(doc.fim))
    if not named:
        return None
    path = doc.path or ""
    line = path_comment(path) if layout.path_in_comment else _one_line(path).encode()
    return Part([], line, joint=b"\n") if layout.path_joins_text else Part([], line + b"\n")


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


def _tag_events(spans: Sequence[Span], language: str, size: int) -> list[tuple[int, str]]:
    names, events, still_open = _tag_names(language), [], list[tuple[int, str]]()
    for start, end, kind in spans:
        while still_open and still_open[-1][0] <= start:
            events.append(still_open.pop())
        opening, closing = names[kind]
        events.append((start, opening))
        still_open.append((end, closing))
    return [event for event in events + still_open[::-1] if event[0] <= size]


@lru_cache(1000)
def _tag_names(language: str) -> dict[str, tuple[str, str]]:
    return {kind: c.tag_pair(language, kind) for kind in KINDS}


def _fim_parts(doc: AnnotatedText, fim: Middle, pending: list[str], layout: Layout) -> list[Part]:
    source, unit = doc.source, doc.unit
    if fim.spm and layout.prefix_joins_middle:
        fim = fim._replace(start=fim.end)
    prefix = Part([], source[: fim.start], unit, offset=0)
    middle = Part([], source[fim.start : fim.end], unit, offset=fim.start)
    suffix = Part([c.FIM_SUFFIX], source[fim.end :], unit, offset=fim.end)
    if unit:
        solid = prefix.data.rstrip(b" \t\r\n")
        line = solid.rpartition(b"\n")[2]
        middle.level = (len(line) - len(line.lstrip(unit[0].encode()))) // len(unit)
        last_line = prefix.data.rfind(b"\n") + 1
        middle.in_line = last_line < fim.start
        if middle.in_line and len(solid) <= last_line:
            # The cut is inside a line's indentation, so the line's level is not known yet.
            # It is written out in full, which is right at level 0 whatever follows.
            prefix.unwind, middle.level = (last_line, middle.level), 0
    opening = [Part([], joint=b" "), prefix] if layout.leading_space else [prefix]
    if layout.path_in_prefix and (path := _path(doc, layout)):
        opening.insert(0, path)
    if fim.spm:
        suffix.before[:0], opening[0].before = [*pending, c.FIM_PREFIX], [c.FIM_MIDDLE]
        return [suffix, *opening, middle]
    opening[0].before, middle.before = [*pending, c.FIM_PREFIX], [c.FIM_MIDDLE]
    return [*opening, suffix, middle]

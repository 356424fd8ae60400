"""Finds the byte spans that get tags, by running a language's query.

A query file speaks through the names of its captures:

    @pkg @func @type @class @test @comment    this node gets that tag
    @definition    the node that is being defined, where the tagged one is larger (`f = () => 1`).
                   A definition gets one tag: its widest, and `test` in place of `func`
    @wrapper, @wrapped    if the wrapped node is tagged, the tag grows to cover the wrapper
    @decorator     the tag of the node that follows grows to cover this one
    @documented    the comments right above this node get the comment tag
    @_anything     only for predicates
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from tree_sitter import Node

from codemill.syntax.languages import KINDS, Kind, Language
from codemill.syntax.parsing import Match, matches, parse


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


#: The type of the `spans` column. Null stands for an untagged document.
SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32()), ("kind", pa.string())]))


def spans_from_column(column: pa.ChunkedArray) -> list[list[Span]]:
    lists = column.combine_chunks()
    fields = (field.to_pylist() for field in lists.values.flatten())
    flat, offsets = list(map(Span, *fields)), lists.offsets.to_pylist()
    return [flat[offsets[row] : offsets[row + 1]] for row in range(len(lists))]


def find_spans(source: bytes, language: Language, kinds: Collection[str] = KINDS) -> list[Span]:
    """Properly nested spans in the order in which they open. Raises `UnparsableError`.

    A definition with a syntax error in it gets none, since its end is only a guess.
    """
    return spans_in(parse(source, language), source, language, kinds)


def spans_in(root: Node, source: bytes, language: Language, kinds: Collection[str]) -> list[Span]:
    found = _Captures(matches(root, source, language))
    spans = [*found.definitions(source, language), *found.doc_comments(root, source)]
    if "test" not in kinds:  # a test is a function still
        spans = [it._replace(kind="func") if it in found.test_functions else it for it in spans]
    spans = _nested([span for span in spans if span.kind in kinds])
    return [Span(0, len(source), "file"), *spans] if "file" in kinds else spans


class _Captures:
    """A query's matches, sorted by what they say."""

    def __init__(self, found: Sequence[Match]) -> None:
        self.tagged: dict[int, tuple[Node, Kind]] = {}  # by the id of the node that is defined
        self.functions: set[int] = set()
        self.test_functions: set[Span] = set()
        self.wrappers: dict[int, Node] = {}
        self.decorators: dict[int, int] = {}  # the start of each, by the id of the node after it
        self.documented: set[int] = set()
        for match in found:
            for name, (node,) in match.items():
                if name == "documented":
                    self.documented.add(node.start_byte)
                elif name == "wrapper":
                    self.wrappers[match["wrapped"][0].id] = node
                elif name == "decorator":
                    self._decorate(node)
                elif name in KINDS:
                    self._tag(match.get("definition", [node])[0].id, node, name)

    def _tag(self, key: int, node: Node, kind: Kind) -> None:
        if kind == "func":
            self.functions.add(key)
        if key in self.tagged:
            other, other_kind = self.tagged[key]
            node = other if other.start_byte < node.start_byte else node
            kind = "test" if other_kind == "test" else kind
        self.tagged[key] = node, kind

    def _decorate(self, decorator: Node) -> None:
        node = decorator.next_named_sibling
        while node and (node.is_extra or node.type == decorator.type):
            node = node.next_named_sibling
        if node:
            self.decorators.setdefault(node.id, decorator.start_byte)

    def definitions(self, source: bytes, language: Language) -> Iterator[Span]:
        for key, (node, kind) in self.tagged.items():
            if node.has_error:
                continue
            while (wrapper := self.wrappers.get(node.id)) and not wrapper.has_error:
                node = wrapper
            end = _before_line_end(source, node.end_byte)
            if kind != "comment" and not language.offside:
                end = _before_comments(node, source, end)
            if kind != "comment" and source.startswith(b";", end) and source[end - 1] != ord(";"):
                end += 1
            span = Span(self.decorators.get(node.id, node.start_byte), end, kind)
            if kind == "test" and key in self.functions:
                self.test_functions.add(span)
            yield span

    def doc_comments(self, root: Node, source: bytes) -> Iterator[Span]:
        """Work upwards from each documented node, through comments on lines of their own."""
        for position in self.documented:
            start, end = position, None
            line = _own_line(source, position)
            while line and (above := _before_line_end(source, line)):
                if source.count(b"\n", above, line) > 1:  # a blank line ends the group
                    break
                node = root.descendant_for_byte_range(above - 1, above)
                if not node or not node.is_extra or node.is_error:
                    break
                if (line := _own_line(source, node.start_byte)) is None:
                    break
                start, end = node.start_byte, end or above
            if end:
                yield Span(start, end, "comment")


def _before_comments(node: Node, source: bytes, end: int) -> int:
    """Where a semicolon is left out, the parser takes the comment that follows into the node."""
    while (last := node.descendant_for_byte_range(end - 1, end)) and last.is_extra:
        end = last.start_byte
        while source[end - 1 : end].isspace():
            end -= 1
    return end


def _own_line(source: bytes, position: int) -> int | None:
    """Where the line starts, if `position` is the first thing on it."""
    near = max(position - 200, 0)
    start = source.rfind(b"\n", near, position) + 1 or near
    return None if source[start:position].strip() else start


def _before_line_end(source: bytes, end: int) -> int:
    """Comment nodes take in the `\\r` of a CRLF, and a closing tag belongs before it."""
    end = min(end, len(source))
    while source[end - 1 : end] in (b"\r", b"\n"):
        end -= 1
    return end


def _nested(spans: list[Span]) -> list[Span]:
    """Sorted, outer first, less any that error recovery has made empty or crossing."""
    kept: list[Span] = []
    ends: list[int] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.kind)):
        while ends and ends[-1] <= span.start:
            ends.pop()
        if span.start < span.end and (not ends or span.end <= ends[-1]):
            kept.append(span)
            ends.append(span.end)
    return kept

"""tree-sitter, kept from crashing or stalling.

Every limit here counts work rather than time, so a file is refused on every machine or on none.
"""

import re
import threading
from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple

import tree_sitter

from codemill.errors import UsageError
from codemill.syntax.languages import Language

MAX_BYTES = 8_000_000  # a tree takes up to a hundred times the memory of its text

# The Python scanner overruns its buffer at 383 to 511 open blocks; CPython itself allows 100.
_MAX_INDENT_WIDTHS = 200
_INDENTATION = re.compile(rb"[\r\n]((?:[ \t\f]|\\\r?\n)*)")
_CONTINUED = re.compile(rb"\n[ \f]*+\\")

# Ordinary files are read at most four times over and take three progress calls per 100 bytes.
# A run of comment lines in Python is read once per line: the allowance covers 1,400 of them.
_CHUNK = 4096
_FREE_READS, _READS_PER_CHUNK = 5_000, 20
_FREE_STEPS, _BYTES_PER_STEP = 2_000, 10
_MAX_OPEN_MATCHES = 2_000
_UNLIMITED = 2**62
_NAME = 128  # bytes; most of what a query's predicates look at is no longer

_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))

Match = dict[str, list[tree_sitter.Node]]


class UnparsableError(Exception):
    """The file would crash or stall the parser."""


@cache
def _grammar(grammar: str) -> tree_sitter.Language:
    module, _, function = grammar.partition(":")
    return tree_sitter.Language(getattr(import_module(module), function)())


@lru_cache(maxsize=256)
def _parser(language: Language, _thread: int) -> tree_sitter.Parser:
    return tree_sitter.Parser(_grammar(language.grammar))


class _Query(NamedTuple):
    query: tree_sitter.Query
    #: From the line `; shallow: DEPTH KEYWORD...`, if the file has one. See `matches`.
    depth: int | None
    keywords: tuple[re.Pattern[bytes], ...]


@cache
def _query(name: str, grammar: str, text: str) -> _Query:
    try:
        query = tree_sitter.Query(_grammar(grammar), text)
    except tree_sitter.QueryError as error:
        raise UsageError(f"{name}.scm does not fit its grammar: {error}") from None
    if not (line := re.search("^; shallow: (.+)", text, re.M)):
        return _Query(query, None, ())
    depth, *words = line[1].split()
    return _Query(query, int(depth), tuple(re.compile(word.encode() + rb"\b") for word in words))


class _Budget:
    def __init__(self, allowance: int) -> None:
        self.left = allowance

    def spend(self, *_: object) -> bool:
        """True once it has run out, which tells tree-sitter to stop."""
        self.left -= 1
        return self.left < 0

    @classmethod
    def steps(cls, size: int) -> "_Budget":
        return cls(_FREE_STEPS + size // _BYTES_PER_STEP)


class _Reader:
    """Hands a source to the parser, and afterwards the text of nodes to a query's predicates."""

    def __init__(self, source: bytes) -> None:
        self.source, self.is_parsed = source, False
        self.reads_left = _FREE_READS + _READS_PER_CHUNK * len(source) // _CHUNK
        # A copy of each chunk would make malloc tidy its free lists, at 6% of the parse.
        self._view = memoryview(source)
        self._start = self._end = 0

    def __call__(self, offset: int, _: object) -> bytes | memoryview:
        if not self.is_parsed:
            self.reads_left -= 1
            return b"" if self.reads_left < 0 else self._view[offset : offset + _CHUNK]
        # The binding goes over every byte that it gets, so a node's chunks start small and double.
        self._start = self._start if offset == self._end else offset
        self._end = offset + max(offset - self._start, _NAME)
        return self.source[offset : self._end]


def _nests_too_deeply(source: bytes) -> bool:
    """That takes tabs, a very long run of spaces, or indentation that a backslash continues."""
    could = b"\t" in source or b" " * _MAX_INDENT_WIDTHS in source
    could = could or (b"\\\n" in source and bool(_CONTINUED.search(source)))
    return could and len(set(_INDENTATION.findall(source))) > _MAX_INDENT_WIDTHS


def blanked(source: bytes, patterns: tuple[str, ...]) -> bytes:
    """Spaces take the place of each match, or of its last group, so no offset moves."""
    text = bytearray(source)
    for pattern in patterns:
        for found in re.finditer(pattern.encode(), bytes(text), re.MULTILINE):
            start, end = found.span(found.lastindex or 0)
            text[start:end] = text[start:end].translate(_BLANKS)
    return bytes(text)


def parse(source: bytes, language: Language) -> tree_sitter.Node:
    """The root of the syntax tree. It may end one byte past `source`."""
    if len(source) > MAX_BYTES:
        raise UnparsableError(f"over {MAX_BYTES // 10**6} MB")
    if language.offside and _nests_too_deeply(source):
        raise UnparsableError("nested too deeply for the parser")
    for reason, pattern in language.hazards.items():
        if re.search(pattern.encode(), source):
            raise UnparsableError(reason)
    if language.ignored:
        source = blanked(source, language.ignored)
    if not source.endswith(b"\n"):
        source += b"\n"  # without it, Go that ends in a type has an error
    read, steps = _Reader(source), _Budget.steps(len(source))
    errors = _Budget(language.error_steps or _UNLIMITED)

    def progress(_: int, in_error: bool) -> bool:
        return steps.spend() or (in_error and errors.spend())

    parser = _parser(language, threading.get_ident())
    parser.reset()  # one that was stopped would go on with the old file
    try:
        tree = parser.parse(
            read, progress_callback=progress if language.error_steps else steps.spend
        )
    except ValueError:
        tree = None
    if tree is None or read.reads_left < 0:
        raise UnparsableError("the parser would stall")
    read.is_parsed = True
    return tree.root_node


def matches(root: tree_sitter.Node, source: bytes, language: Language) -> list[Match]:
    """Run the language's query. A match may come more than once.

    Visiting every node costs half as much as the parse. So a query file may promise that below
    some depth, it only matches around certain keywords: those are then found by a text search.
    """
    query, depth, keywords = _query(language.name, language.grammar, language.query)
    steps = _Budget.steps(len(source))

    def run(node: tree_sitter.Node, depth: int | None) -> list[Match]:
        cursor = tree_sitter.QueryCursor(query, match_limit=_MAX_OPEN_MATCHES)
        if depth is not None:
            cursor.set_max_start_depth(depth)
        found = cursor.matches(node, progress_callback=steps.spend)
        if steps.left < 0 or cursor.did_exceed_match_limit:
            raise UnparsableError("the query would stall")
        return [match for _, match in found]

    if depth is None or root.has_error:  # error recovery puts nodes at any depth
        return run(root, None)
    found = run(root, depth)
    # A wrapped node may lie just below the depth, and so be unmatched itself.
    starts = {
        it.start_byte for match in found for name, (it,) in match.items() if name != "wrapped"
    }
    searched: set[int] = set()
    for word in (word for keyword in keywords for word in keyword.finditer(source)):
        token = None if word.start() in starts else root.descendant_for_byte_range(*word.span())
        if token and not token.is_named and token.parent and (around := token.parent.parent):
            if around.id not in searched:
                found += run(around, 2)
            searched.add(around.id)
    return found


def error_share(source: bytes, language: Language) -> float:
    """The share of a file's bytes that lie in syntax errors. A missing token counts as one."""
    broken, pending = 0, [parse(source, language)]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            broken += max(node.end_byte - node.start_byte, 1)
        elif node.has_error:
            pending += node.children
    return min(broken / max(len(source), 1), 1.0)

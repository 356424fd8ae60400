"""What it takes to tag valid code that a grammar stumbles on.

There are two remedies. A definition with an error inside it is kept if the text itself confirms
the extent that the parser gave it. And what a grammar is known to trip over, such as the macro in
`class API Box {}`, is blanked for a second parse.
"""

import re
from collections.abc import Sequence

from tree_sitter import Node

from codemill.syntax.languages import Language
from codemill.syntax.lexing import tokens, unclosed

_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
_LINE = re.compile(rb"\n([ \t]*+)(?=\S)")


def without_obstacles(source: bytes, language: Language) -> bytes:
    """Spaces take the place of each match, or of its last group, so no offset moves."""
    text = bytearray(source)
    for pattern in language.obstacles:
        for found in re.finditer(pattern.encode(), bytes(text), re.MULTILINE):
            start, end = found.span(found.lastindex or 0)
            text[start:end] = text[start:end].translate(_BLANKS)
    return bytes(text)


def is_clear(nodes: Sequence[Node], source: bytes, language: Language) -> bool:
    """Whether the definition that these nodes make up has its name, and ends where they do."""
    name, last = nodes[0].child_by_field_name("name"), nodes[-1]
    while last.child_count:
        last = last.children[-1]
    if last.is_missing or (name and name.has_error):
        return False
    start, end = nodes[0].start_byte, nodes[-1].end_byte
    if unclosed(source[start:end], language) != (b"", [], True):
        return False
    margin = source[source.rfind(b"\n", 0, start) + 1 : start]
    depth = len(margin) - len(margin.lstrip())
    if language.offside and not _is_last_line(source, end, depth, language):
        return False
    return not any(_goes_on_after_its_body(source, it, depth, language) for it in nodes)


def _is_last_line(source: bytes, end: int, depth: int, language: Language) -> bool:
    """Whether the next line of code is outside the block."""
    marks = tuple(it.split()[0].encode() for it in language.comments)
    code = (it for it in _LINE.finditer(source, end) if not source.startswith(marks, it.end()))
    following = next(code, None)
    return not following or len(following[1]) <= depth


def _goes_on_after_its_body(source: bytes, node: Node, depth: int, language: Language) -> bool:
    """Whether, outside all brackets, it comes back to the margin after a block or a body.

    That is how it looks when the parser has joined two definitions.
    """
    text = source[node.start_byte : node.end_byte] + b"()"
    level, position, in_body = 0, 0, False
    for token in tokens(text, language):
        for line in _LINE.finditer(text, position, token.start() + 1) if level == 0 else ():
            if line.end() == token.start() and token.lastgroup != "bracket":
                continue  # a comment may be indented in any way
            if in_body and len(line[1]) <= depth and not language.blocks:
                return True
            in_body |= language.offside and len(line[1]) > depth
        position = token.end()
        if token.lastgroup == "bracket":
            level += 1 if token[0] in b"([{" else -1
            in_body |= level == 0 and token[0] == b"}" and b"\n" in text[token.start() - depth - 1 : position]
    return False

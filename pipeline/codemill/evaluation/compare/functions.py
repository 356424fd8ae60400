"""Finding functions to ask for, and judging what a model writes. It looks at text, never at ids."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from codemill.evaluation.scoring.texts import parses
from codemill.syntax.isolation import UnparsableError
from codemill.syntax.languages import parsed_language
from codemill.syntax.spans import find_spans

#: The bytes that a model may write for a function's body, and for a line.
BODY_BYTES, LINE_BYTES = 400, 120
_SHORTEST_LINE = 8  # characters; a lone bracket or `else:` says little


class Gap(NamedTuple):
    """Whole lines of a file, which a model is to write."""

    text: str
    language: str
    start: int
    end: int

    @property
    def prompt(self) -> str:
        return self.text[: self.start]

    @property
    def answer(self) -> str:
        return self.text[self.start : self.end]

    @property
    def head_depth(self) -> int:
        return _depth(self.text[self.text.rfind("\n", 0, self.start - 1) + 1 : self.start])

    @property
    def has_closing_line(self) -> bool:
        """Whether the real function ends in a line such as `}` or `end`."""
        return _depth(self.answer.rstrip().rpartition("\n")[2]) <= self.head_depth

    @property
    def ends_by_indentation(self) -> bool:
        return self.language == "python" or not self.has_closing_line


def gaps_in(text: str, language: str) -> tuple[list[Gap], list[Gap]]:
    """The bodies of a file's short functions, and the lines of code in all its functions."""
    if not (grammar := parsed_language(language)) or not parses(text, language):
        return [], []
    source = text.encode()
    try:
        spans = find_spans(source, grammar, ("func", "comment"))
    except UnparsableError:
        return [], []
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    bodies, inside, comments = [], set[int](), set[int]()
    for span in spans:
        head, last = source.count(b"\n", 0, span.start), source.count(b"\n", 0, span.end - 1)
        if span.kind == "comment":
            comments.update(range(head, last + 1))
            continue
        while head < last and lines[head].lstrip().startswith("@"):
            head += 1
        inside.update(range(head + 1, last + 1))
        gap = Gap(text, language, starts[head + 1], starts[last + 1])
        whole_head = head < last and not lines[head].rstrip().endswith(("(", ","))
        if whole_head and len(gap.answer.encode()) <= BODY_BYTES:
            found = body_in(gap, text[gap.start : gap.end + BODY_BYTES], ended=True)
            bodies += [gap] if found and found.rstrip() == gap.answer.rstrip() else []

    marks = tuple(map(bytes.decode, grammar.comment_openers))
    code = (row for row in sorted(inside - comments) if not lines[row].lstrip().startswith(marks))
    asked = (row for row in code if lines[row - 1].strip() and _is_worth_asking(lines[row]))
    return bodies, [Gap(text, language, starts[row], starts[row + 1]) for row in asked]


def _is_worth_asking(line: str) -> bool:
    return len(line.strip()) >= _SHORTEST_LINE and len(line.encode()) < LINE_BYTES


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lines(written: str, ended: bool) -> Iterator[str]:
    """Give the complete lines of what a model has written."""
    *whole, rest = written.split("\n")
    return iter([*whole, rest] if ended else whole)


def body_in(gap: Gap, written: str, *, ended: bool) -> str | None:
    """Cut what was written at the first line no deeper than the head, or give None if none is.

    That line is a part of it if the real function has a closing line.
    """
    depth, body = gap.head_depth, ""
    for line in _lines(written, ended):
        if line.strip() and _depth(line) <= depth:
            return f"{body}{line}\n" if gap.has_closing_line else body
        body += f"{line}\n"
    return body if ended else None


def line_in(written: str, *, ended: bool) -> str | None:
    """Give the first written line that is not blank, or None if there is none yet."""
    return next(filter(str.strip, _lines(written, ended)), "" if ended else None)


def fits(gap: Gap, body: str | None) -> bool:
    """Whether the file still parses with this body in place of the real one."""
    if body is None or len(body.rstrip().encode()) > BODY_BYTES:
        return False
    return parses(gap.prompt + body + gap.text[gap.end :], gap.language)


def parsing_body(gap: Gap, written: str, *, ended: bool) -> str | None:
    """The start of what was written with which the file parses, if there is one.

    Where indentation means nothing to the language, it must not count here either: that would
    favour indent tokens, with which a model seldom misplaces a closing line.
    """
    if gap.ends_by_indentation:
        body = body_in(gap, written, ended=ended)
        return body if fits(gap, body) else None
    starts = accumulate(f"{line}\n" for line in _lines(written, ended))
    return next((body for body in starts if fits(gap, body)), None)

"""What `NAME.toml` and `NAME.scm` say about a language. docs/extending.md shows an example.

The parser's process imports this module, so it imports no large library.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, get_args

from codemill.errors import UsageError
from codemill.standalone.codemill_decoder import unit_named

#: What a tag can mark.
Kind = Literal["file", "pkg", "func", "type", "class", "test", "comment"]
KINDS: tuple[Kind, ...] = get_args(Kind)


def as_unit(unit: str | int) -> str:
    try:
        return unit_named(unit)
    except ValueError as error:
        raise UsageError(str(error)) from None


@dataclass(frozen=True)
class _Check:
    """Like pydantic's `BeforeValidator`, which would take importing pydantic."""

    function: Callable[..., Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import BeforeValidator

        return BeforeValidator(self.function).__get_pydantic_core_schema__(source, handler)


def _like(pattern: str) -> _Check:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, str(text)):
            raise ValueError(f"should match {pattern}")
        return text

    return _Check(check)


def _pattern(pattern: str, info: Any) -> str:
    try:
        re.compile(b"" if info.context == "built in" else str(pattern).encode())
    except re.error as error:
        raise ValueError(f"not a regular expression, {error}") from None
    return pattern


#: The type of an option that holds a unit.
Unit = Annotated[str, _Check(as_unit)]
#: An opening mark and, after a space, a closing one if there is one: `//` or `/* */`.
Marks = Annotated[str, _like(r"\S+( \S+)?")]
#: A regular expression, which is matched against UTF-8 bytes.
Pattern = Annotated[str, _Check(_pattern)]


class _NoOtherKeys:
    __pydantic_config__: ClassVar = {"extra": "forbid"}


@dataclass(frozen=True)
class Literals(_NoOtherKeys):
    """Where a bracket is no bracket. Each entry but those of `opaque` gives the quotes."""

    #: On one line, with backslash escapes.
    strings: tuple[Marks, ...] = ('"', "'")
    #: On any number of lines, with escapes.
    long_strings: tuple[Marks, ...] = ()
    #: On any number of lines, without escapes.
    raw_strings: tuple[Marks, ...] = ()
    #: Patterns for anything else, such as a character or a here-document. One that a text ends
    #: in may set the group `open`, and the group `mark` then holds the line that would close it.
    opaque: tuple[Pattern, ...] = ()


@dataclass(frozen=True)
class Endings(_NoOtherKeys):
    """Guesses at what half a file lacks. `unfinished.py` tries them in order."""

    #: Before the closing brackets.
    fillers: tuple[str, ...] = ("", " _", "\n")
    #: After them. `{line}` starts a new line, indented like the last one.
    tails: tuple[str, ...] = ("", " {}", "() {}")
    #: For a text that stops in the head of a nested block.
    heads: tuple[str, ...] = ("_) {}", ") {}", " {}")
    #: A definition, for the comment that a text ends with to be about.
    stub: str = ""
    #: Ends the last statement of a block.
    terminator: str = ""
    #: Ways to close a brace.
    braces: tuple[str, ...] = ("}",)
    #: In an offside language, no block goes on after a text that ends with one of these.
    final: tuple[str, ...] = ("\n\n\n",)


@dataclass(frozen=True, eq=False)
class Outline(_NoOtherKeys):
    """What `outline.py` may leave out of a file. It must not change the tags of valid code.

    Its patterns for strings and comments are not the lexer's, which reads on through any mistake.
    These must fail at whatever is doubtful, so that the parser gets to see it.
    """

    #: A verbose regex that is matched again and again from the start of a file. The last named
    #: group of a match is left out. Where it does not match, the rest of the file stays.
    pattern: str
    #: What stands in for each such group.
    fillers: dict[str, str]
    #: What `(?&name)` stands for in the pattern and in these parts.
    parts: dict[str, str] = field(default_factory=dict)
    #: Each matches the first byte of what may start a definition, which the pattern sees as NUL.
    keywords: tuple[Pattern, ...] = ()


@dataclass(frozen=True, eq=False)
class Language(_NoOtherKeys):
    #: Linguist's, in lower case.
    name: str
    #: The text of its query, with all that it inherits.
    query: str = field(repr=False)
    #: `module:function` of its tree-sitter grammar.
    grammar: Annotated[str, _like(r"[\w.]+:\w+")]
    kinds: tuple[Kind, ...]
    comments: tuple[Marks, ...]
    #: The distribution that holds the grammar, if it is not named like the module.
    distribution: str = ""
    extensions: tuple[str, ...] = ()
    #: What else people and data files call it.
    aliases: tuple[str, ...] = ()
    #: Programs that a shebang line may name, less any version number.
    interpreters: tuple[str, ...] = ()
    #: For a file that shows none of its own.
    indent_unit: Unit = "    "
    #: Blocks end where the indentation does, not at a bracket.
    offside: bool = False
    #: The comments at the end of a block belong to its definition.
    trailing_comments: bool = False
    #: How many more block comments may be open inside one, in a language where they nest.
    comment_depth: int = 0
    #: Keywords, then builtins, then well-known packages: each stays one token in a trained BPE.
    words: str = field(default="", repr=False)
    #: For this and for `obstacles`, a file may name a built-in language, and gets its value.
    literals: Literals = Literals()
    #: Words that close a block, such as `end`, each with a pattern for what opens it.
    blocks: dict[str, Pattern] = field(default_factory=dict)
    endings: Endings = Endings()
    #: Patterns for text that the grammar never gets to see.
    ignored: tuple[Pattern, ...] = ()
    #: Whether a definition with a syntax error in it may be tagged. See `recovery.py`.
    recover: bool = True
    outline: Outline | None = None
    #: Patterns for valid code that the grammar stumbles on, which recovery blanks.
    obstacles: tuple[Pattern, ...] = ()
    #: Patterns for text that crashes or hangs the grammar, by the reason to give for refusing it.
    hazards: dict[str, Pattern] = field(default_factory=dict)
    #: How often a parse may be found inside an error, for a grammar that gets ever slower there.
    error_steps: int | None = None

    @cached_property
    def comment_openers(self) -> tuple[bytes, ...]:
        return tuple(marks.split()[0].encode() for marks in self.comments)

    @property
    def library(self) -> str:
        return self.distribution or re.split("[.:]", self.grammar)[0].replace("_", "-")


def ordered_kinds(kinds: Container[str]) -> tuple[Kind, ...]:
    """Each once, in the order of `KINDS`."""
    return tuple(kind for kind in KINDS if kind in kinds)

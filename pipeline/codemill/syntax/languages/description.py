"""What `NAME.toml` and `NAME.scm` say about a language. docs/languages.md shows an example."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources.abc import Traversable
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    with_config,
)

from codemill.errors import UsageError
from codemill.syntax.indent import Unit

#: What a tag can mark.
Kind = Literal["file", "pkg", "func", "type", "class", "test", "comment"]
KINDS: tuple[Kind, ...] = get_args(Kind)

#: An opening mark and, after a space, a closing one if there is one: `//` or `/* */`.
Marks = Annotated[str, StringConstraints(pattern=r"^\S+( \S+)?$")]


def _checked(pattern: str) -> str:
    try:
        re.compile(pattern.encode())
    except re.error as error:
        raise ValueError(f"not a regular expression, {error}") from None
    return pattern


#: A regular expression, which is matched against UTF-8 bytes.
Pattern = Annotated[str, AfterValidator(_checked)]

_no_other_keys = with_config(ConfigDict(extra="forbid"))


@_no_other_keys
@dataclass(frozen=True)
class Literals:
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


@_no_other_keys
@dataclass(frozen=True)
class Endings:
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


@_no_other_keys
@dataclass(frozen=True, eq=False)
class Language:
    #: Linguist's, in lower case.
    name: str
    #: The text of its query, with all that it inherits.
    query: str = field(repr=False)
    #: `module:function` of its tree-sitter grammar.
    grammar: Annotated[str, StringConstraints(pattern=r"^[\w.]+:\w+$")]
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
    literals: Literals = Literals()
    #: Words that close a block, such as `end`, each with a pattern for what opens it.
    blocks: dict[str, Pattern] = field(default_factory=dict)
    endings: Endings = Endings()
    #: Patterns for text that the grammar never gets to see.
    ignored: tuple[Pattern, ...] = ()
    #: Whether a definition with a syntax error in it may be tagged. See `recovery.py`.
    recover: bool = True
    #: Patterns for valid code that the grammar stumbles on, which recovery blanks.
    obstacles: tuple[Pattern, ...] = ()
    #: Patterns for text that crashes or hangs the grammar, by the reason to give for refusing it.
    hazards: dict[str, Pattern] = field(default_factory=dict)
    #: How often a parse may be found inside an error, for a grammar that gets ever slower there.
    error_steps: int | None = None

    @property
    def library(self) -> str:
        return self.distribution or re.split("[.:]", self.grammar)[0].replace("_", "-")


def _query_text(folder: Traversable, name: str) -> str:
    text = (folder / f"{name}.scm").read_text("utf-8")
    parents = re.findall(r"^; inherits: (\S+)", text)
    return "".join(_query_text(folder, parent) for parent in parents) + text


@cache
def language_adapter() -> TypeAdapter[Language]:
    return TypeAdapter(Language)


def read_language(folder: Traversable, name: str) -> Language:
    """Neither loads the grammar nor compiles the query."""
    path = folder / f"{name}.toml"
    try:
        fields = tomllib.loads(path.read_text("utf-8"))
        given = {"name": name, "query": _query_text(folder, name)}
        return language_adapter().validate_python(fields | given)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"{path}: {'; '.join(faults)}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}.") from None
    except FileNotFoundError as error:
        raise UsageError(f"the language {name!r} needs the file {error.filename}.") from None

"""The table of languages. Adding one takes a grammar, a query file and an entry here."""

from dataclasses import dataclass
from typing import Literal, get_args

from codemill.errors import UsageError, suggest

#: What a tag can mark.
Kind = Literal["file", "pkg", "func", "type", "class", "test", "comment"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    #: Starts the names of its tags: `go` gives `<go_func>`.
    prefix: str
    #: `module:function` of its tree-sitter grammar.
    grammar: str
    #: The name of its query file, beside this one.
    query: str
    kinds: tuple[Kind, ...]
    extensions: tuple[str, ...]
    #: What else people and data files call it.
    aliases: tuple[str, ...] = ()
    #: Programs that a shebang line may name, less any version number.
    interpreters: tuple[str, ...] = ()
    line_comment: str = "//"
    #: For a file that shows none of its own.
    indent_unit: str = "  "
    #: Blocks end where the indentation does, not at a bracket.
    offside: bool = False
    #: Keywords, then builtins, then well-known packages: each stays one token in a trained BPE.
    words: str = ""

    @property
    def library(self) -> str:
        return self.grammar.partition(":")[0].replace("_", "-")

    @property
    def token(self) -> str:
        """Names the language in a prompt and code sample."""
        return f"<{self.name.upper()}>"

    def tags(self, kind: str) -> tuple[str, str]:
        return f"<{self.prefix}_{kind}>", f"</{self.prefix}_{kind}>"


_GO_WORDS = """
    break case chan const continue default defer else fallthrough for func go goto if import
    interface map package range return select struct switch type var
    any append bool byte cap clear close comparable complex complex64 complex128 copy delete error
    false float32 float64 imag int int8 int16 int32 int64 iota len make max min new nil panic print
    println real recover rune string true uint uint8 uint16 uint32 uint64 uintptr
    atomic bufio bytes context errors exec filepath flag fmt http io json log math net os path rand
    reflect regexp runtime slices sort sql strconv strings sync testing time url
    cobra echo fiber gin gorm grpc viper zap
"""
_PYTHON_WORDS = """
    False None True and as assert async await break case class continue def del elif else except
    finally for from global if import in is lambda match nonlocal not or pass raise return try type
    while with yield
    abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod cls
    compile complex delattr dict dir divmod enumerate eval exec filter float format frozenset
    getattr globals hasattr hash help hex id input int isinstance issubclass iter len list locals
    map max memoryview min next object oct open ord pow print property range repr reversed round
    self set setattr slice sorted staticmethod str sum super tuple vars zip
    AttributeError Exception ImportError IndexError KeyError OSError RuntimeError TypeError
    ValueError
"""
_JAVASCRIPT_WORDS = """
    async await break case catch class const continue debugger default delete do else export
    extends false finally for from function get if import in instanceof let new null of return set
    static super switch this throw true try typeof undefined var void while with yield
    Array BigInt Boolean Date Error Function Infinity JSON Map Math NaN Number Object Promise Proxy
    Reflect RegExp Set String Symbol WeakMap WeakSet arguments console constructor document exports
    globalThis isFinite isNaN module parseFloat parseInt prototype require window
"""
_TYPESCRIPT_WORDS = """
    abstract any as boolean declare enum implements infer interface keyof namespace never number
    private protected public readonly satisfies string type unknown
"""
_TYPESCRIPT_KINDS: tuple[Kind, ...] = ("file", "func", "class", "type", "test", "comment")

LANGUAGES = {
    language.name: language
    for language in (
        Language(
            name="go",
            prefix="go",
            grammar="tree_sitter_go:language",
            query="go",
            kinds=("file", "pkg", "func", "type", "test", "comment"),
            extensions=(".go",),
            aliases=("golang",),
            interpreters=("gorun",),
            indent_unit="\t",
            words=_GO_WORDS,
        ),
        Language(
            name="python",
            prefix="py",
            grammar="tree_sitter_python:language",
            query="python",
            kinds=("file", "func", "class", "test", "comment"),
            extensions=(".py", ".pyi", ".pyw"),
            aliases=("python3",),
            interpreters=("python", "pypy"),
            line_comment="#",
            indent_unit="    ",
            offside=True,
            words=_PYTHON_WORDS,
        ),
        Language(
            name="javascript",
            prefix="js",
            grammar="tree_sitter_javascript:language",
            query="javascript",
            kinds=("file", "func", "class", "test", "comment"),
            extensions=(".js", ".mjs", ".cjs", ".jsx"),
            interpreters=("node", "nodejs", "bun", "deno"),
            words=_JAVASCRIPT_WORDS,
        ),
        Language(
            name="typescript",
            prefix="ts",
            grammar="tree_sitter_typescript:language_typescript",
            query="typescript",
            kinds=_TYPESCRIPT_KINDS,
            extensions=(".ts", ".mts", ".cts"),
            interpreters=("ts-node", "tsx"),
            words=_TYPESCRIPT_WORDS,
        ),
        Language(
            name="tsx",
            prefix="ts",
            grammar="tree_sitter_typescript:language_tsx",
            query="typescript",
            kinds=_TYPESCRIPT_KINDS,
            extensions=(".tsx",),
        ),
    )
}

#: The distributions whose versions decide how a file parses.
PARSERS = ("tree-sitter", *dict.fromkeys(language.library for language in LANGUAGES.values()))

_BY_EXTENSION = {end: it.name for it in LANGUAGES.values() for end in it.extensions}
_BY_NAME = {end[1:]: name for end, name in _BY_EXTENSION.items()}
_BY_NAME |= {name: it.name for it in LANGUAGES.values() for name in (it.name, *it.aliases)}
_BY_INTERPRETER = {name: it.name for it in LANGUAGES.values() for name in it.interpreters}


def find_language(name: str) -> str | None:
    """By its name, an alias or an extension, in any letter case."""
    return _BY_NAME.get(name.lower().removeprefix("."))


def language_named(name: str) -> Language:
    if not (isinstance(name, str) and (found := find_language(name))):
        raise UsageError(f"unknown language {name!r}. {suggest(name, LANGUAGES)}")
    return LANGUAGES[found]


def extension(path: str) -> str:
    """In lower case with its dot, or empty. A leading dot starts no extension."""
    stem, dot, end = path.rpartition("/")[2].rpartition(".")
    return dot + end.lower() if stem else ""


def detect_language(path: str, text: str = "") -> str | None:
    """By the path's extension or, for a file without one, by the text's shebang line."""
    if end := extension(path):
        return _BY_EXTENSION.get(end)
    if not text.startswith("#!"):
        return None
    words = text[2:200].partition("\n")[0].split()
    programs = (word.rpartition("/")[2].rstrip("0123456789.") for word in words)
    return next(filter(None, map(_BY_INTERPRETER.get, programs)), None)

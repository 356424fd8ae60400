"""The languages that have a grammar, and which language a name or a file means.

A language with a grammar is a description and a query in this folder. Linguist knows the others.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from importlib import metadata, resources

from codemill.errors import UsageError, suggest
from codemill.syntax import linguist
from codemill.syntax.languages.description import KINDS as KINDS
from codemill.syntax.languages.description import Kind as Kind
from codemill.syntax.languages.description import Language as Language
from codemill.syntax.languages.description import read_language

_FOLDER = resources.files(__name__)

#: The languages with tags of their own. Their order is that of the vocabulary, so it is fixed.
LANGUAGES = {
    name: read_language(_FOLDER, name)
    for name in ("go", "python", "javascript", "typescript", "tsx")
}

_BY_EXTENSION = {end: it.name for it in LANGUAGES.values() for end in it.extensions}
_BY_NAME = {end[1:]: name for end, name in _BY_EXTENSION.items()}
_BY_NAME |= {name: it.name for it in LANGUAGES.values() for name in (it.name, *it.aliases)}
_BY_INTERPRETER = {name: it.name for it in LANGUAGES.values() for name in it.interpreters}

NOTEBOOK = "jupyter notebook"
#: Linguist's.
LANGUAGE_TYPES = ("programming", "markup", "prose", "data")
#: Pictures, fonts, tables, keys and the like, which are text in form only.
RAW_DATA = {
    *("svg", "postscript", "x bitmap", "x pixmap", "stl", "wavefront object", "gerber image"),
    *("adobe font metrics", "glyph bitmap distribution format", "spline font database"),
    *("csv", "tsv", "checksums", "public key", "pickle", "unity3d asset", "rich text format"),
}
# Linguist takes an `#include` anywhere for RenderScript, even in a string of Rust.
_RENDERSCRIPT = re.compile(r'^[ \t]*#(pragma\s+(rs|version)|include\s*[<"].*\.rsh?[>"])', re.M)
# Qt's translations are `.ts`, and Tiled's tile sets `.tsx`.
_XML = re.compile(r"\s*<(\?xml\s|!DOCTYPE\s|(TS|tileset)\s+(version|language|name)=\")")


@cache
def parsed_languages() -> Mapping[str, Language]:
    """Every language with a grammar: `LANGUAGES`, the other built-in ones, then those of plugins.

    A plugin's entry point, in the group `codemill.languages`, has the language's name and points
    to the package that holds its two files.
    """
    files = (it.name for it in _FOLDER.iterdir())
    names = sorted(it.removesuffix(".toml") for it in files if it.endswith(".toml"))
    found = LANGUAGES | {it: read_language(_FOLDER, it) for it in names if it not in LANGUAGES}
    for point in sorted(metadata.entry_points(group="codemill.languages"), key=lambda it: it.name):
        found[point.name] = _from_plugin(point, taken=point.name in found)
    return found


def _from_plugin(point: metadata.EntryPoint, taken: bool) -> Language:
    where = f"the language {point.name!r} of the package {point.value!r}"
    if taken:
        raise UsageError(f"{where} exists already. Rename it, or uninstall the package.")
    if point.name != point.name.lower():
        raise UsageError(f"{where} must be named in lower case.")
    try:
        language = read_language(resources.files(point.module), point.name)
        metadata.version(language.library)
    except ImportError as error:
        raise UsageError(f"{where} cannot be loaded: {error}. Install what is missing.") from None
    if language.prefix or language.words:
        raise UsageError(f"{where} would move ids in the vocabulary. Remove `prefix` and `words`.")
    return language


def parsed_language(name: str | None) -> Language | None:
    """The language with exactly this name, if it has a grammar."""
    return (LANGUAGES.get(name) or parsed_languages().get(name)) if name else None


def parser_libraries() -> tuple[str, ...]:
    """The distributions whose versions decide how a file parses."""
    return "tree-sitter", *dict.fromkeys(it.library for it in parsed_languages().values())


@cache
def syntax_digest() -> str:
    """Changes with any description, query or grammar's version, a plugin's included."""
    parts = [(asdict(it), metadata.version(it.library)) for it in parsed_languages().values()]
    return hashlib.sha256(json.dumps([metadata.version("tree-sitter"), parts]).encode()).hexdigest()


def _described(key: str) -> dict[str, tuple[str, ...]]:
    """The languages with a grammar, by each of their extensions, aliases or interpreters."""
    return _index(key, *parsed_languages().values())


@cache
def _index(key: str, *languages: Language) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for language in languages:
        for value in map(str.lower, getattr(language, key)):
            found[value] = (*found.get(value, ()), language.name)
    return found


def identity_digest() -> str:
    """Changes with whatever a description, a plugin's included, says to identify a file by."""
    described = [_described(key) for key in ("extensions", "aliases", "interpreters")]
    comments = {name: it.comments for name, it in parsed_languages().items()}
    return hashlib.sha256(json.dumps([described, comments]).encode()).hexdigest()


def find_core_language(name: str) -> str | None:
    """One of `LANGUAGES`, by its name, an alias or an extension, in any letter case."""
    return _BY_NAME.get(name.lower().removeprefix("."))


def find_language(name: str) -> str | None:
    """Any language of Linguist or a plugin, by its name, an alias or an extension, in any case."""
    if found := find_core_language(name):
        return found
    if (name := name.lower()) in parsed_languages():
        return name
    if aliased := _described("aliases").get(name):
        return aliased[0]
    # The Stack writes `emacs-lisp` and `c-sharp`.
    spellings = name, name.replace("-", " "), name.replace("-", "")
    if found := next(filter(None, map(linguist.named, spellings)), None):
        return found
    is_extension = re.fullmatch(r"\.?[\w+-]+", name)
    return detect_language(f"_.{name.removeprefix('.')}") if is_extension else None


def known_language(name: str, others: Sequence[str] = ()) -> str:
    """As `find_language`, but an unknown name is an error. `others` are suggested as well."""
    if not (isinstance(name, str) and (found := find_language(name))):
        choices = (*others, *parsed_languages())
        raise UsageError(f"unknown language {name!r}. {suggest(name, choices)}")
    return found


def language_type(language: str | None) -> str | None:
    """One of `LANGUAGE_TYPES`. SQL and notebooks count as programming, as does a plugin's own."""
    if language is None:
        return None
    if language in LANGUAGES or language in ("sql", NOTEBOOK):
        return "programming"
    return linguist.type_of(language) or ("programming" if parsed_language(language) else None)


def extension(path: str) -> str:
    """In lower case with its dot, or empty. A leading dot starts no extension."""
    stem, dot, end = path.rpartition("/")[2].rpartition(".")
    return dot + end.lower() if stem else ""


def detect_core_language(path: str, text: str = "") -> str | None:
    """One of `LANGUAGES`, by the path's extension or, without one, by the text's shebang line."""
    if end := extension(path):
        return _BY_EXTENSION.get(end)
    return next(filter(None, map(_BY_INTERPRETER.get, _programs(text))), None)


def _programs(text: str) -> list[str]:
    """The words of a shebang line, less folders and version numbers."""
    if not text.startswith("#!"):
        return []
    words = text[2:200].partition("\n")[0].split()
    return [word.rpartition("/")[2].rstrip("0123456789.") for word in words]


def possible_languages(path: str) -> tuple[str, ...] | None:
    """Those that a file of this name may be in. None if only its content can tell."""
    name, end = path.rpartition("/")[2], extension(path)
    if core := _BY_EXTENSION.get(end):
        return (core, "xml") if end in (".ts", ".tsx") else (core,)
    if exact := linguist.by_file_name(name):
        return exact
    if not end:
        return None
    # A plugin has an extension to itself, unless Linguist gives it to that language already.
    claimed = _described("extensions").get(end, ())
    added = claimed and tuple(it for it in claimed if it not in linguist.by_extension(end))
    return added[:1] or linguist.by_extension(name)


def detect_language(path: str, text: str = "") -> str | None:
    """By the file's name. Where that leaves a choice, or has no extension, by its text too."""
    name, possible = path.rpartition("/")[2], possible_languages(path)
    if possible is not None and len(possible) < 2:
        return possible[0] if possible else None
    if core := detect_core_language(path, text):
        return "xml" if _XML.match(text) else core
    if possible is None:
        run_by = next(filter(None, map(_described("interpreters").get, _programs(text))), None)
        # Not by its name, in which Linguist would take a leading dot for an extension's.
        return next(iter(run_by or linguist.by_content("_", text)), None)
    if "renderscript" in possible and not _RENDERSCRIPT.search(text):
        possible = tuple(it for it in possible if it != "renderscript")
    # A mode line may name a language that the file's name rules out.
    ranking = [it for it in linguist.by_content(name, text) if it in possible]
    ranking = ranking or [it for it in linguist.by_content(name, "") if it in possible]
    # Where no rule decides, a language with a grammar is far commoner than the classifier thinks.
    parsed = _described("extensions").get(extension(path), ())
    return min(ranking or possible, key=lambda it: it not in parsed)

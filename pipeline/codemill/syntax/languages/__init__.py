"""The languages that have a grammar. Each is a description and a query in this folder."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from importlib import metadata, resources

from codemill.errors import UsageError, suggest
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

#: The distributions whose versions decide how a file in one of `LANGUAGES` parses.
PARSERS = ("tree-sitter", *dict.fromkeys(language.library for language in LANGUAGES.values()))

_BY_EXTENSION = {end: it.name for it in LANGUAGES.values() for end in it.extensions}
_BY_NAME = {end[1:]: name for end, name in _BY_EXTENSION.items()}
_BY_NAME |= {name: it.name for it in LANGUAGES.values() for name in (it.name, *it.aliases)}
_BY_INTERPRETER = {name: it.name for it in LANGUAGES.values() for name in it.interpreters}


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


@cache
def syntax_digest() -> str:
    """Changes with any description, query or grammar's version, a plugin's included."""
    parts = [(asdict(it), metadata.version(it.library)) for it in parsed_languages().values()]
    return hashlib.sha256(json.dumps([metadata.version("tree-sitter"), parts]).encode()).hexdigest()


def find_language(name: str) -> str | None:
    """One of `LANGUAGES`, by its name, an alias or an extension, in any letter case."""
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

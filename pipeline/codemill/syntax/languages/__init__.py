"""The languages that have a grammar, and which language a name or a file means.

A language with a grammar is a description and a query in this folder. Linguist knows the others.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, lru_cache
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter, ValidationError

from codemill._util.hashing import digest
from codemill.errors import UsageError, suggest
from codemill.syntax import linguist
from codemill.syntax.description import KINDS as KINDS
from codemill.syntax.description import Kind as Kind
from codemill.syntax.description import Language as Language

_FOLDER = resources.files(__name__)

#: The names of the languages whose grammars come with codemill.
BUILT_IN = tuple(sorted(file.name[:-5] for file in _FOLDER.iterdir() if file.name[-5:] == ".toml"))

NOTEBOOK = "jupyter notebook"
#: Linguist's.
LANGUAGE_TYPES = ("programming", "markup", "prose", "data")
#: Pictures, fonts, tables, keys and the like, which are text in form only.
RAW_DATA = {
    *("svg", "postscript", "x bitmap", "x pixmap", "stl", "wavefront object", "gerber image"),
    *("adobe font metrics", "glyph bitmap distribution format", "spline font database"),
    *("csv", "tsv", "checksums", "public key", "pickle", "unity3d asset", "rich text format"),
    *("gettext catalog", "jest snapshot", "go checksums", "simple file verification", "e-mail"),
    *("vcard", "icalendar", "irc log", "subrip text", "webvtt", "gedcom", "conll-u", "textgrid"),
    *("tsplib data", "star", "raw token data", "formatted", "figlet font", "adblock filter list"),
    *("collada", "directx 3d file", "wavefront material", "eagle", "altium designer"),
    *("kicad layout", "kicad legacy layout", "kicad schematic", "ltspice symbol"),
    *("objdump", "c-objdump", "cpp-objdump", "d-objdump"),
    *("web ontology language", "microsoft visual studio solution"),
}
# Linguist takes an `#include` anywhere for RenderScript, even in a string of Rust.
_RENDERSCRIPT = re.compile(r'^[ \t]*#(pragma\s+(rs|version)|include\s*[<"].*\.rsh?[>"])', re.M)
# Qt's translations are `.ts`, and Tiled's tile sets `.tsx`.
_XML = re.compile(r"\s*<(\?xml\s|!DOCTYPE\s|(TS|tileset)\s+(version|language|name)=\")")


@cache
def parsed_languages() -> Mapping[str, Language]:
    """Every language with a grammar: the built-in ones, then those of plugins.

    A plugin's entry point, in the group `codemill.languages`, has the language's name and points
    to the package that holds its two files.
    """
    found = {name: _read_language(_FOLDER, name) for name in BUILT_IN}
    for point in sorted(metadata.entry_points(group="codemill.languages"), key=attrgetter("name")):
        found[point.name] = _from_plugin(point, taken=point.name in found)
    return found


def _from_plugin(point: metadata.EntryPoint, taken: bool) -> Language:
    where = f"the language {point.name!r} of the package {point.value!r}"
    if taken:
        raise UsageError(f"{where} exists already. Rename it, or uninstall the package.")
    if point.name != point.name.lower():
        raise UsageError(f"{where} must be named in lower case.")
    try:
        language = _read_language(resources.files(point.module), point.name)
        metadata.version(language.library)
    except ImportError as error:
        raise UsageError(f"{where} cannot be loaded: {error}. Install what is missing.") from None
    if language.words:
        raise UsageError(f"{where} would move ids in the vocabulary. Remove `words`.")
    return language


def _query_text(folder: Traversable, name: str) -> str:
    text = (folder / f"{name}.scm").read_text("utf-8")
    parents = re.findall(r"^; inherits: (\S+)", text)
    return "".join(_query_text(folder, parent) for parent in parents) + text


@cache
def language_adapter() -> TypeAdapter[Language]:
    return TypeAdapter(Language)


def _borrowed(value: Any, key: str) -> Any:
    """A built-in language's name, alone or in a list, stands for what that has under `key`."""
    if isinstance(value, dict) and "opaque" in value:
        return value | {"opaque": _borrowed(value["opaque"], f"{key}.opaque")}
    if isinstance(value, list):
        return [own for one in value for own in (_borrowed(one, key) if one in BUILT_IN else [one])]
    return attrgetter(key)(_read_language(_FOLDER, value)) if value in BUILT_IN else value


def _read_language(folder: Traversable, name: str) -> Language:
    """Neither loads the grammar nor compiles the query."""
    path = folder / f"{name}.toml"
    try:
        fields = tomllib.loads(path.read_text("utf-8"))
        for key in fields.keys() & {"literals", "obstacles"}:
            fields[key] = _borrowed(fields[key], key)
        given = {"name": name, "query": _query_text(folder, name)}
        trust = "built in" if folder is _FOLDER else None  # which spares compiling its patterns
        return language_adapter().validate_python(fields | given, context=trust)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UsageError(f"{path}: {'; '.join(faults)}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}.") from None
    except FileNotFoundError as error:
        raise UsageError(f"the language {name!r} needs the file {error.filename}.") from None


def parsed_language(name: str | None) -> Language | None:
    """The language with exactly this name, if it has a grammar."""
    return parsed_languages().get(name or "")


def parser_libraries() -> tuple[str, ...]:
    """The distributions whose versions decide how a file parses."""
    return "tree-sitter", *dict.fromkeys(map(attrgetter("library"), parsed_languages().values()))


@cache
def syntax_digest() -> str:
    """Changes with any description, query or grammar's version, a plugin's included."""
    descriptions = [*map(asdict, parsed_languages().values())]
    return digest([descriptions, [*map(metadata.version, parser_libraries())]])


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
    comments = {name: language.comments for name, language in parsed_languages().items()}
    return digest([described, comments])


def find_language(name: str) -> str | None:
    """Any language of Linguist or a plugin, by its name, an alias or an extension, in any case."""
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
    if language in ("sql", NOTEBOOK):
        return "programming"
    return linguist.type_of(language) or ("programming" if parsed_language(language) else None)


def extension(path: str) -> str:
    """In lower case with its dot, or empty. A leading dot starts no extension."""
    stem, dot, end = path.rpartition("/")[2].rpartition(".")
    return dot + end.lower() if stem else ""


def _programs(text: str) -> list[str]:
    """The words of a shebang line, less folders and version numbers."""
    if not text.startswith("#!"):
        return []
    words = text[2:200].partition("\n")[0].split()
    return [word.rpartition("/")[2].rstrip("0123456789.") for word in words]


def possible_languages(path: str) -> tuple[str, ...] | None:
    """Those that a file of this name may be in. None if only its content can tell."""
    name, end = path.rpartition("/")[2], extension(path)
    if exact := linguist.by_file_name(name):
        return exact
    return _by_extensions(name[name.index(".", 1) :], *parsed_languages().values()) if end else None


@lru_cache(maxsize=4096)
def _by_extensions(extensions: str, *parsed: Language) -> tuple[str, ...]:
    """A plugin has an extension to itself, unless Linguist gives it to that language already."""
    end = extension("_" + extensions)
    claims = _index("extensions", *parsed).get(end, ())
    added = tuple(name for name in claims if name not in linguist.by_extension(end))
    return added[:1] or linguist.by_extension("_" + extensions)


def detect_language(path: str, text: str = "") -> str | None:
    """By the file's name. Where that leaves a choice, or has no extension, by its text too."""
    name, possible = path.rpartition("/")[2], possible_languages(path)
    if possible is not None and len(possible) < 2:
        return possible[0] if possible else None
    if possible is None:
        run_by = next(filter(None, map(_described("interpreters").get, _programs(text))), None)
        # Not by its name, in which Linguist would take a leading dot for an extension's.
        return next(iter(run_by or linguist.by_content("_", text)), None)
    if "renderscript" in possible and not _RENDERSCRIPT.search(text):
        possible = tuple(found for found in possible if found != "renderscript")
    if "xml" in possible and len(others := set(possible) - {"xml"}) == 1 and others <= {*BUILT_IN}:
        return "xml" if _XML.match(text) else others.pop()
    # A mode line may name a language that the file's name rules out.
    ranking = [found for found in linguist.by_content(name, text) if found in possible]
    ranking = ranking or [found for found in linguist.by_content(name, "") if found in possible]
    # Where no rule decides, a language with a grammar is far commoner than the classifier thinks.
    parsed = _described("extensions").get(extension(path), ())
    return min(ranking or possible, key=lambda found: found not in parsed)

"""Signs that a file is someone else's work, or a program's."""

import re

from codemill.syntax import is_generated, is_vendored
from codemill_stages.filter import notices
from codemill_stages.filter.files import File

VENDOR_FOLDERS = ("vendor", "node_modules", "third_party", "_vendor")

_PROTOBUF_NAME = re.compile(r"(\.pb(\.gw)?\.go|_pb2(_grpc)?\.pyi?|_pb\.(js|ts|d\.ts))$")

# Linguist knows a virtual environment only if it is called `env`, and only some lock files.
_VIRTUAL_ENVIRONMENT = re.compile(
    r"(^|/)(site-packages/|__pypackages__/|\.(tox|nox|venv)/|venv[\d.]*/(bin|include|lib|Scripts)/"
    r"|(bin|Scripts)/[aA]ctivate(\.\w+|_this\.py)?$)"
)
# It also takes every folder of these names, though in a project's source they are its own modules.
_OWN_PACKAGE = re.compile(r"(?<![^/])cache(?=/.)|(?<=/)env(?=/)")
_THIRD_PARTY = re.compile(r"(3rd|[Tt]hird)[-_]?[Pp]arty|[Vv]endors")
_JVM = ("java", "kotlin", "scala", "groovy")
_PACKAGE = re.compile(r"^[ \t]*package[ \t]+([\w.`]+)", re.M)
_DOMAINS = ("com", "org", "net", "io", "edu")
_LOCK_FILE = re.compile(
    r"(\.lock(file|\.json)?|(^|/)(go(\.work)?\.sum|Package\.resolved|(Julia)?Manifest(-v[\d.]+)?\.toml))$"
)
_MIN = re.compile(r"[.-]min(?=\.(js|css)$)")
_MINIFIED_STYLE_OR_SCRIPT = 110  # characters in a line on average; the rule is Linguist's


def declares_generated(file: File) -> str | None:
    """What shows it, if its name or its first comments say so."""
    text, language = file.text, file.language
    if _PROTOBUF_NAME.search(file.path):
        return "a protobuf file name"
    if notices.has_notice(text, language):
        return "a notice in its first lines"
    is_marked = notices.has_annotation(text, language)
    return "an annotation on its type" if is_marked else None


def looks_vendored(file: File) -> str | None:
    """Linguist counts a minified file as vendored, but here that is a rule of its own."""
    if _VIRTUAL_ENVIRONMENT.search(path := _for_linguist(file.path)):
        return "in a virtual environment"
    path = _without_modules(_MIN.sub("", path), file.text, file.language)
    return "by Linguist's rules" if is_vendored(_OWN_PACKAGE.sub("_", path)) else None


def _for_linguist(path: str) -> str:
    """It knows these folders too, and must not overrule `vendor_folders`."""
    return "/".join(["_" if it in VENDOR_FOLDERS else it for it in path.split("/")])


def _without_modules(path: str, text: str = "", language: str | None = None) -> str:
    """With `_` for each of the project's own folders: below `src/`, or in the file's package."""
    *folders, name = path.split("/")
    start = folders.index("src") + 1 if "src" in folders else len(folders)
    if language in _JVM:
        # Kotlin leaves a package's first folders out, and Scala may declare it in several steps.
        package = set(".".join(_PACKAGE.findall(text)).replace("`", "").split("."))
        while start and folders[start - 1] in package:
            start -= 1
        start = next((n for n, it in enumerate(folders[:start]) if it in _DOMAINS), start)
    own = (it if _THIRD_PARTY.fullmatch(it) else "_" for it in folders[start:])
    return "/".join([*folders[:start], *own, name])


def looks_generated(file: File) -> str | None:
    """Linguist counts vendored and minified files as generated, but here they are neither."""
    if _LOCK_FILE.search(path := _for_linguist(file.path)):
        return "a lock file"
    data, end = file.text.encode(), file.extension
    # For Go it would take a notice in a string for one, and `declares_generated` knows better.
    if end == ".go" or (end in (".js", ".css") and _has_long_lines(data)):
        data = b""
    found = is_generated(path, data)
    if found and is_vendored(_without_modules(path)):
        found = is_generated(path.rpartition("/")[2], data)
    return "by Linguist's rules" if found else None


def looks_minified(file: File) -> str | None:
    if file.path.endswith((".min.css", "-min.css")):
        return "by its name"
    is_long = file.extension in (".js", ".css") and _has_long_lines(file.text)
    return "by Linguist's rules" if is_long else None


def _has_long_lines(text: str | bytes) -> bool:
    breaks = text.count("\n", 0, -1) if isinstance(text, str) else text.count(b"\n", 0, -1)
    return len(text) - breaks > _MINIFIED_STYLE_OR_SCRIPT * (breaks + 1)

"""Signs that a file is someone else's work, or a program's."""

import re
from functools import lru_cache

import pyarrow.compute as pc

from codemill.reasons import BY_LINGUIST
from codemill.syntax import is_generated, is_vendored
from codemill_stages._shared.file_kinds import LOCK_FILE
from codemill_stages.filter import notices
from codemill_stages.filter.files import Files, Mask, SourceFile, matching, where

VENDOR_FOLDERS = ("vendor", "node_modules", "third_party", "_vendor")

_VIRTUAL_ENVIRONMENT = (
    r"(^|/)(site-packages/|__pypackages__/|\.(tox|nox|venv)/|v?env[\d.]*/(bin|include|lib|Scripts)/"
    r"|(bin|Scripts)/[aA]ctivate(\.\w+|_this\.py)?$)|^env/.*\.py$"
)
#: Linguist takes these for vendored too, since they should not count in its statistics.
_OWN_FOLDERS = ("cache", "env", ".github", ".teamcity", ".vscode", "debian")
#: The names under which it knows libraries and build tools. A shorter file only shares the name.
_LIBRARY_NAME = r"\.(js|s?css|less|sass|styl|m4|mk|bat|cmd|guess|sub)$|(^|/)[a-z]+$"
_LIBRARY_SIZE = 2_500  # bytes
_THIRD_PARTY = re.compile(r"(3rd|[Tt]hird)[-_]?[Pp]arty|[Vv]endors")
_JVM = ("java", "kotlin", "scala", "groovy")
_PACKAGE = re.compile(r"^[ \t]*package[ \t]+([\w.`]+)", re.M)
_DOMAINS = ("com", "org", "net", "io", "edu")

_PROTOBUF_NAME = r"(\.pb(\.gw)?\.go|_pb2(_grpc)?\.pyi?|_pb\.(js|ts|d\.ts))$"
_LOCK_FILE = f"(^|/)({LOCK_FILE})$"
#: Something that each notice and each of Linguist's rules needs, in a name, a head or a tail.
_NAME_HINT = r"(?i)\.(designer|feature|zep|pnp)\.|_tlb\.pas$|\.(map|nib|xc\w+|orig)$|\.sqlx/"
_HEAD_HINT = (
    r"(?i)generated|name=.generator|created automatically|bison parser|gimp |<assembly>"
    r"""|"modelName"|\A(fileFormatVersion|\{"version":|\(function\(\) \{\n)"""
)
_TAIL_HINT = r"source(Mapping)?URL|recorded_with"
_HEAD, _TAIL = 8_000, 300  # bytes
_MINIFIED_LINE = 110  # characters on average, from which Linguist takes JavaScript for generated


def may_be_vendored(files: Files) -> Mask:
    """The files that `looks_vendored` has to see. Linguist is asked once for each folder."""
    in_library = where(files.folders, _is_vendored_folder)
    is_library = matching(files.paths, _LIBRARY_NAME) & (files.sizes >= _LIBRARY_SIZE)
    return in_library | is_library | matching(files.paths, _VIRTUAL_ENVIRONMENT)


def looks_vendored(file: SourceFile) -> str | None:
    """What shows that a file is someone else's, if anything does. `.min.js` has its own rule."""
    if re.search(_VIRTUAL_ENVIRONMENT, file.path):
        return "in a virtual environment"
    name = file.path.rpartition("/")[2]
    declared = _PACKAGE.findall(file.text) if file.language in _JVM else None
    package = None if declared is None else ".".join(declared).replace("`", "")
    found = _is_vendored_folder(file.path.removesuffix(name), package)
    if not found and len(file.text) >= _LIBRARY_SIZE and re.search(_LIBRARY_NAME, name):
        found = is_vendored(re.sub(r"[.-]min(?=\.)", "", name))
    return BY_LINGUIST if found else None


@lru_cache(maxsize=4096)
def _is_vendored_folder(folder: str, package: str | None = None) -> bool:
    """Folders below `src/`, or in the path of a Java file's `package`, are the project's own."""
    names = folder.split("/")[:-1]
    start = names.index("src") + 1 if "src" in names else len(names)
    if package is not None:
        # Kotlin leaves a package's first folders out, and Scala may declare it in several steps.
        while start and names[start - 1] in package.split("."):
            start -= 1
        start = next((place for place in range(start) if names[place] in _DOMAINS), start)
    names = [*names[:start], *filter(_THIRD_PARTY.fullmatch, names[start:])]
    # Linguist must not overrule `vendor_folders`. Some of its folders count only for styles.
    hidden = ("_" if name in (*VENDOR_FOLDERS, *_OWN_FOLDERS) else name for name in names)
    return is_vendored("/".join([*hidden, "_.css"]))


def may_be_generated(files: Files) -> Mask:
    """The files that `declares_generated` and `looks_generated` have to see."""
    return (
        where(files.folders, _is_generated_folder)
        | matching(files.paths, f"{_PROTOBUF_NAME}|{_LOCK_FILE}|{_NAME_HINT}")
        | matching(pc.binary_slice(files.texts, 0, _HEAD), _HEAD_HINT)
        | matching(pc.binary_slice(files.texts, -_TAIL, 2**31), _TAIL_HINT)
    )


def declares_generated(file: SourceFile) -> str | None:
    """What shows that a program wrote a file, if its name or its first comments say so."""
    if re.search(_PROTOBUF_NAME, file.path):
        return "a protobuf file name"
    if notices.has_notice(file.text, file.language):
        return "a notice in its first lines"
    return "an annotation on its type" if notices.has_annotation(file.text, file.language) else None


def looks_generated(file: SourceFile) -> str | None:
    """What else shows it. To Linguist a minified file is generated too, but not here."""
    if re.search(_LOCK_FILE, file.path):
        return "a lock file"
    data = file.text.encode()
    # For Go it would take a notice in a string for one, and `declares_generated` knows better.
    if file.language == "go" or len(data) > _MINIFIED_LINE * (data.count(b"\n", 0, -1) + 1):
        data = b"" if file.language in ("go", "javascript", "css") else data
    return BY_LINGUIST if is_generated(_without_vendors(file.path), data) else None


@lru_cache(maxsize=4096)
def _is_generated_folder(folder: str) -> bool:
    return is_generated(_without_vendors(f"{folder}_"))


def _without_vendors(path: str) -> str:
    """Linguist takes some of those folders for generated, which would overrule `vendor_folders`."""
    return "/".join("_" if name in VENDOR_FOLDERS else name for name in path.split("/"))

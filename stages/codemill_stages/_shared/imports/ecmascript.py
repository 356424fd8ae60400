"""The imports of JavaScript and TypeScript, and `require`."""

import re
from collections.abc import Iterator
from posixpath import normpath

from codemill.syntax import comment_pattern
from codemill_stages._shared.folders import above, folder_of
from codemill_stages._shared.imports.scanning import keyword, statements
from codemill_stages._shared.imports.tree import Imports, Links, Tree, folder_tree, nearest

_NAME = r"""(?:"[^"\n]*+"|'[^'\n]*+'|`[^`$\n]*+`)"""
_GAP = rf"(?:\s|{comment_pattern('javascript')})*+"
_STATEMENTS = (
    rf"///[ \t]*+<reference[ \t]++path=(?P<reference>{_NAME})",
    rf"{keyword('from')}{_GAP}(?P<source>{_NAME})",
    rf"{keyword('import')}{_GAP}\(?{_GAP}(?P<whole>{_NAME})(?!\s*+\+)",
    rf"require(?<![\w$]require)(?<![^.]\.require)\s*+\({_GAP}(?P<required>{_NAME})(?!\s*+\+)",
)
_PLAIN = (".js", ".jsx", ".mjs", ".cjs", ".json")
_TYPED = (".ts", ".tsx", ".d.ts")
#: TypeScript names a file by what it is compiled to.
_SOURCES = {
    ".js": _TYPED,
    ".jsx": (".tsx",),
    ".mjs": (".mts", ".d.mts"),
    ".cjs": (".cts", ".d.cts"),
}
_ALIAS = re.compile(r"[@~#]?/")


def scan(text: str) -> list[str]:
    found = statements(text, "javascript", _STATEMENTS, "import", "require", "from", "<reference")
    names = ("./" * bool(match["reference"]) + match[match.lastgroup or 0][1:-1] for match in found)
    return list(dict.fromkeys(name.partition("?")[0] for name in names))


def link(tree: Tree, files: Imports) -> Links:
    folders = folder_tree(files)
    for path, names in files.items():
        is_typed = path.endswith(("ts", ".tsx"))
        for name in names:
            stems = _stems(name, path, folders)
            yield path, tree.first(file for stem in stems for file in _files(stem, is_typed))


def _stems(name: str, path: str, folders: Tree) -> Iterator[str]:
    """Where it may be. No `tsconfig.json` or `package.json` is read, so these go by custom."""
    if name.startswith("."):
        is_folder = name.endswith(("/", "."))
        yield f"{normpath(folder_of(path) + name)}{'/' * is_folder}".removeprefix("./")
        return
    alias = _ALIAS.match(name)
    rest = name[alias.end() :] if alias else name
    if alias or "/" in name:
        yield from (folder + inside + rest for folder in above(path) for inside in ("src/", ""))
    package, _, inner = (name.partition("/")[2] if name.startswith("@") else name).partition("/")
    if not alias and (root := nearest(folders.ending(f"packages/{package}/"), path)):
        yield from (root + inside + inner for inside in ("src/", ""))


def _files(stem: str, is_typed: bool) -> Iterator[str]:
    endings = _TYPED + _PLAIN if is_typed else _PLAIN + _TYPED
    if stem and not stem.endswith("/"):
        bare, dot, ending = stem.rpartition(".")
        sources = [bare + source for source in _SOURCES.get(dot + ending, ())]
        yield from (*sources, stem) if is_typed else (stem, *sources)
        yield from (stem + suffix for suffix in endings)
        stem += "/"
    yield from (f"{stem}index{suffix}" for suffix in endings)

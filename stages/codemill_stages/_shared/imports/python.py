"""Python's imports. `from ..a import b` is found as `..a.b`, which is a module or a name in one."""

import re
from functools import cache

from codemill_stages._shared.folders import above
from codemill_stages._shared.imports.scanning import keyword, statements
from codemill_stages._shared.imports.tree import Imports, Links, Tree, folder_tree, nearest

_NAMES = r"(?:[ \t]|\\\n)*+(?:\((?:[^)#]++|#[^\n]*+)*+|(?:[\w.,* \t]++|\\\n)*+)"
_STATEMENTS = (
    rf"{keyword('from')}(?P<module>(?:[. \t]|\\\n)*+(?:(?!import\b)\w[\w.]*+)?)(?:[ \t]|\\\n)*+"
    rf"import\b(?P<members>{_NAMES})",
    rf"{keyword('import')}(?P<modules>{_NAMES})",
)
_NAME = re.compile(r"#.*|\bas\s+\w+|([\w.*]+)")
_FILES = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_SOURCE_ROOTS = ("/src/", "/lib/")


def scan(text: str) -> list[str]:
    names = []
    for found in statements(text, "python", _STATEMENTS, "import"):
        module = "".join((found["module"] or "").replace("\\", "").split())
        start = module + "." if module.strip(".") else module
        listed = _NAME.findall((found["members"] or found["modules"] or "").replace("\\", ""))
        names += [start + name for name in listed if name]
    return list(dict.fromkeys(names))


def link(tree: Tree, files: Imports) -> Links:
    folders = folder_tree(files)

    def is_package(folder: str) -> bool:
        return bool(folder) and f"{folder}__init__.py" in tree.paths

    def module(root: str, steps: list[str], least: int) -> str | None:
        """The file of that name or, if the last step is a name in a module, of the rest."""
        stems = (root + "/".join(parts) for parts in (steps, steps[:-1]) if len(parts) >= least)
        return tree.first(
            (stem.rstrip("/") + suffix).lstrip("/") for stem in stems for suffix in _FILES
        )

    @cache
    def roots(top: str) -> tuple[set[str], list[str]]:
        """The folders outside packages that have this name, and those that serve every file."""
        paths = [(file, ending) for ending in (".py", ".pyi") for file in tree.ending(top + ending)]
        paths += [(package, "/") for package in folders.ending(top + "/")]
        found = {path.removesuffix(top + ending) for path, ending in paths}
        found = {root for root in found if not is_package(root)}
        shared = (
            place
            for place in found
            if is_package(f"{place}{top}/") or f"/{place}".endswith(_SOURCE_ROOTS)
        )
        return found, sorted(shared)

    def absolute(steps: list[str], path: str, own: list[str]) -> str | None:
        found, shared = roots(steps[0])
        for root in (*filter(found.__contains__, own), nearest(shared, path)):
            if root is not None and (target := module(root, steps, least=1)):
                return target
        is_the_package = steps[0] == tree.name
        return module("", steps[1:], least=0) if is_the_package else None

    for path, names in files.items():
        own = list(above(path))
        for name in names:
            steps, dots = name.lstrip(".").split("."), len(name) - len(name.lstrip("."))
            if not dots:
                yield path, absolute(steps, path, own)
            elif dots <= len(own):
                yield path, module(own[dots - 1], steps, least=0)

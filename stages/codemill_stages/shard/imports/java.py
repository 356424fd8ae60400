"""Java's imports. What is found starts with the name of the file's own package."""

import re
from collections import defaultdict

from codemill_stages.shard.imports.tree import (
    Imports,
    Links,
    Tree,
    keyword,
    nearest,
    statements,
)

_NAME = r"[\w$]++(?:\s*+\.\s*+[\w$*]++)*+"
_STATEMENTS = (
    rf"{keyword('package')}\s++(?P<package>{_NAME})",
    rf"{keyword('import')}\s++(?:static\s++)?(?P<name>{_NAME})",
)
_SPACE = re.compile(r"\s+")


def scan(text: str) -> list[str]:
    found = list(statements(text, "java", _STATEMENTS, "import", "package"))
    package = next((it["package"] for it in found if it["package"]), "")
    return [_SPACE.sub("", name) for name in (package, *(it["name"] for it in found if it["name"]))]


def link(tree: Tree, files: Imports) -> Links:
    classes, members = defaultdict(list), defaultdict(list)
    for path, (package, *_) in files.items():
        classes[f"{package}.{path.rpartition('/')[2].removesuffix('.java')}"].append(path)
        members[f"{package}.*"].append(path)
    packages = {name: frozenset(paths) for name, paths in members.items()}
    for path, (_, *names) in files.items():
        for name in names:
            if name in packages:
                yield path, packages[name]
                continue
            while name and name not in classes:  # a member, or a class within one
                name = name.rpartition(".")[0]
            yield path, nearest(classes.get(name, ()), path)

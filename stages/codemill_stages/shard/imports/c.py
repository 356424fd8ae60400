"""The includes of C and C++. What is found keeps its opening `"` or `<`."""

from functools import cache
from posixpath import normpath

from codemill_stages.shard.imports.tree import (
    QUOTED,
    SLASH_COMMENT,
    Imports,
    Links,
    Tree,
    above,
    folder_of,
    nearest,
    scanner,
    statements,
)

_SCANNER = scanner(
    SLASH_COMMENT,
    r'"(?<=R")([^\s()\\"]{0,16})\(.*?(?:\)\1"|\Z)',  # a raw string
    r"'(?<=\d')(?<!u8')",  # as in 1'000
    QUOTED,
    r'#[ \t]*+(?:include|import)[ \t]*+(?P<name>"[^"\n]*+|<[^>\n]*+)[">]?',
)
_PUBLIC = ("/include/", "/inc/")


def scan(text: str) -> list[str]:
    found = statements(_SCANNER, text, "include", "import")
    return list(dict.fromkeys(it["name"].replace("\\", "/") for it in found))


def link(tree: Tree, files: Imports) -> Links:
    """The compiler's flags are not known, so the nearest file of that name is taken."""

    @cache
    def public(name: str) -> list[str]:
        return [it for it in tree.ending(name) if f"/{it}".removesuffix(name).endswith(_PUBLIC)]

    for path, includes in files.items():
        for include in includes:
            name, is_quoted = normpath(include[1:]), include.startswith('"')
            if is_quoted or "/" in name:
                near = tree.first(normpath(folder + name) for folder in above(path))
                yield path, near or nearest(public(name) or tree.ending(name), path)
            else:  # `<time.h>` is the system's, whatever lies in some other folder
                yield (
                    path,
                    nearest(public(name), path) or tree.first([folder_of(path) + name, name]),
                )

"""The language that a row's label means, as judges and data sets write it."""

import re
from functools import lru_cache

from codemill.syntax import find_language

_LONGEST = 100  # characters
_REMARK = re.compile(r"\s*[(\[].*")
# One letter and one digit, as in `C1` or `D3`, are no language and its version.
_VERSION = re.compile(r"([\s_-]+v?\d|(?<=[a-z+#]{2})\d|(?<=^[a-z])\d\d)[\w.-]*$")
_VENDOR = re.compile(
    r"^((gnu|gcc|clang|llvm|ms|msvc|microsoft|visual|mono|\.net( core)?|free|turbo|borland"
    r"|oracle|openjdk|apple|intel|ansi|iso)\s+)+"
)
_IMPLEMENTATIONS = {
    "pypy": "python",
    "cpython": "python",
    "g++": "c++",
    "clang++": "c++",
    "node.js": "javascript",
    "nodejs": "javascript",
    "openjdk": "java",
    "fpc": "pascal",
}


@lru_cache(maxsize=4096)
def labelled_language(label: str) -> str | None:
    """As `find_language`, but also `Java 8`, `GNU C++17` and `Python (3.8.2)`."""
    if (found := find_language(label)) or len(label) > _LONGEST:
        return found
    name = label.lower()
    for around in (_REMARK, _VENDOR, _VERSION):
        name = around.sub("", name)
        found = _IMPLEMENTATIONS.get(name) or find_language(name)
        # Two letters may be an extension by chance: `es-419` is Spanish.
        if found and (len(name) > 2 or found == name):
            return found
    return None

"""Licences as SPDX expressions: recognising the common ones, and checking them against a list."""

import re
from collections.abc import Iterable
from functools import lru_cache

from codemill.syntax import legal_comments

#: A pattern for the names of licence files, in any letter case.
LICENSE_FILE = r"(?:mit-|un)?(?:licen[sc]e|copying)(?:[-_.](?!(?:py|go|[jt]sx?|[mc]js|json)$)\w+)*$"

_ID = r"[(\w][\w.+()-]*"
_SPDX = re.compile(rf"SPDX-License-Identifier:[ \t]*({_ID}(?: +(?:OR|AND|WITH) +{_ID})*)")
_GNU = re.compile(
    r"gnu (affero |lesser |library )?general public license"
    r"(?: \w+){0,14}? (?:version |v)([23])( 1\b)?"
)
_PHRASES = {
    "Apache-2.0": r"apache (?:software )?license (?:version |v ?)?2",
    "MIT": r"permission is hereby granted free of charge to any person obtaining a copy"
    r"|(?:under|license) (?:the )?(?:terms of the )?mit\b|\bmit licensed?\b",
    "BSD": r"redistribution and use in source and binary forms",
    "ISC": r"permission to use copy modify and (?:or )?distribute this software for any purpose",
    "MPL-2.0": r"mozilla public license (?:version|v) 2",
    "EPL-2.0": r"eclipse public license (?:version |v )?2",
    "EPL-1.0": r"eclipse public license (?:version |v )?1",
    "BSL-1.0": r"boost software license",
    "Unlicense": r"free and unencumbered software released into the public domain",
    "CC0-1.0": r"cc0 1 0",
    "Zlib": r"altered source versions must be plainly marked as such",
    "PSF-2.0": r"python software foundation license",
}


#: The words of SPDX ids that are not in capitals.
_WORDS = {it.lower(): it for it in ("Apache", "Clause", "Unlicense", "Zlib", "only", "or", "later")}
_NO_LICENSE = ("unknown", "none", "other", "noassertion")


def from_labels(names: Iterable[str]) -> str | None:
    """From a data file's column, in which they are often in lower case."""

    def spelled(name: str) -> str:
        return re.sub("[a-z]+", lambda word: _WORDS.get(word[0], word[0].upper()), name)

    known = {spelled(it) if it.islower() else it for it in names if it.lower() not in _NO_LICENSE}
    return " AND ".join(sorted(known)) or None


def header_license(text: str) -> str | None:
    header = "".join(block[0] for block in legal_comments(text))
    return identify(header) if header else None


@lru_cache(maxsize=256)  # the files of a project share a few headers
def identify(text: str) -> str | None:
    """Of several, the first: what follows is usually about bundled code."""
    if declared := _SPDX.search(text):
        return declared[1]
    words = " ".join(re.findall(r"[a-z0-9]+", text[:20_000].lower().replace("licence", "license")))
    found = [
        (at.start(), name) for name, phrase in _PHRASES.items() if (at := re.search(phrase, words))
    ]
    if gnu := _GNU.search(words):
        family = {"affero ": "AGPL", None: "GPL"}.get(gnu[1], "LGPL")
        later = "any later version" in words[gnu.end() : gnu.end() + 60]
        version = f"{gnu[2]}.{1 if gnu[3] else 0}"
        found.append((gnu.start(), f"{family}-{version}-{'or-later' if later else 'only'}"))
    if not found:
        return None
    start, name = min(found)
    terms = words[start : start + 1500]
    if name == "BSD":
        clauses = 2 + ("endorse or promote" in terms) + ("advertising materials" in terms)
        return f"BSD-{clauses}-Clause"
    return "0BSD" if name == "ISC" and "provided that" not in terms[:200] else name


def is_allowed(expression: str, allowed: Iterable[str]) -> bool:
    """Evaluate an SPDX expression. `GPL-3.0` allows its -only and -or-later forms too."""
    yes, no = "\0", "\1"  # what a bracket turns into, once it has been evaluated
    names = {yes, *map(str.lower, allowed)}

    def term(text: str) -> bool:
        name = text.partition(" with ")[0].strip()
        return name in names or re.sub("-only$|-or-later$", "", name) in names

    def flat(text: str) -> bool:
        return any(all(map(term, option.split(" and "))) for option in text.split(" or "))

    text, count = expression.lower(), 1
    while count:  # innermost brackets first
        text, count = re.subn(r"\(([^()]*)\)", lambda inner: yes if flat(inner[1]) else no, text)
    return flat(text)

"""The licence of a licence file, or of a source file's header.

A text is read in two parts. The classifier finds the standard texts and notices in it, word for
word. What is left over is prose, which may name licences too, or add terms. A permissive licence
with added terms is unknown.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from codemill.syntax import leading_comments
from codemill_stages._shared.licenses import wording
from codemill_stages._shared.licenses.allowed import is_permissive
from codemill_stages._shared.licenses.expressions import (
    UNKNOWN,
    all_of,
    any_of,
    families,
    family,
    spdx_spelling,
    spelled,
)
from codemill_stages._shared.licenses.notices import later_notices

_LONGEST = 100_000  # characters; three times the GPL
_PREAMBLE = 4  # lines of code, such as an include guard, that may stand above a file's own notice
#: A comment with none of these is not read. Documentation says "proprietary" too, in mid-sentence.
_LEGAL_WORDS = (
    *("license", "licence", "copyright", "©", "permission is", "warrant", "redistribution", "gpl"),
    *("rights reserved", "this software", "commons clause", "-commercial", "commercial use"),
    *("research only", "research use only", "research purposes only", "academic use only"),
    *(word + end for word in ("proprietary", "confidential") for end in (".", "\n", " and")),
)
#: No standard text or notice does without these, so most short headers need no classifier.
_STANDARD_WORDS = (
    "warrant",
    "permis",
    "permitted",
    "redistribut",
    "liabil",
    "public lic",
    "commons",
)
_LEGAL_PARAGRAPH = re.compile(
    r"license|copyright|\b(?:this|the) software\b|permission is|may (?:\w+ ){0,3}(?:re)?distribut"
)

_ID = r"[(\w][\w.+:()-]*+"
_TAG = re.compile(
    rf"SPDX-License-Identifier:[ \t]*+({_ID}(?:[ \t]++(?:OR|AND|WITH)[ \t]++{_ID})*+)", re.I
)
_LABEL = re.compile(r"^[^\w\n]*+(?:licen[sc]e[ \t]*+:|(?<=@)license\b)[ \t]*+(\w.*)", re.I | re.M)
_HOLDER = re.compile(r"^([^\w\n]*+Copyright (?:\([cC]\) |© )?\d{4}.*\n?)", re.M)
#: How the permissive texts begin. The classifier adds up to 50 words before that to its match, if
#: they look like a copyright line.
_OPENING = re.compile(
    r"permission (?:is hereby|to use)|redistribution and use|licensed under|apache license"
    r"|this software is provided|this is free and|boost software license"
)
_BEFORE_OPENING = 600  # characters
#: Where the classifier's name is not the one that documents carry.
_RENAMED = {"Python-2.0.1": "PSF-2.0", "GPL-2.0-or-3.0": "GPL-2.0-only OR GPL-3.0-only"}
#: The classifier takes a text for MIT with any of these rights struck out.
_MIT_RIGHTS = re.compile(r"without restriction.{0,120}sub ?license and or sell")
#: It also leaves gaps for names in these short texts, and a limit fits into one just as well.
_SHORT_TEXTS = ("MIT", "MIT-0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "0BSD")
_LIMIT = re.compile(r"\b(?:only|solely|except|excluding|unless|not for)\b")


class _Passage(NamedTuple):
    words: str
    #: Of a standard text or an SPDX line. Prose has none.
    license: str | None = None
    declared: bool = False


def file_license(text: str) -> str | None:
    """None if it says nothing of its terms that can be understood."""
    return _file_license(text[: _LONGEST + 1])


def header_license(text: str, language: str | None = None) -> str | None:
    """None if the comments in its head leave the licence to the folder's licence file."""
    leading = list(leading_comments(text, language))
    blocks = [it[1] for it in leading if _has(it[1], _LEGAL_WORDS)]
    later = list(later_notices(text, language, leading[-1].end() if leading else 0))
    found = _header_license("\n\n".join([*blocks, *(it.text for it in later)]))
    if later and found and is_permissive(found):
        # Further down, it may be that of one borrowed function, which does not free the file.
        blocks += [it.text for it in later if it.depth <= _PREAMBLE]
        return _header_license("\n\n".join(blocks))
    return found


@lru_cache(maxsize=256)
def _file_license(text: str) -> str | None:
    passages = _passages(text)
    for index, passage in enumerate(passages):
        if not passage.license and (own := wording.before_others_code(passage.words)):
            # The licences of bundled code are not the project's, but a last word may be.
            if any(not it.license and wording.bars_commerce(it.words) for it in passages[index:]):
                return UNKNOWN
            passages = [*passages[:index], _Passage(own)]
            break
    else:
        if len(text) > _LONGEST:
            return UNKNOWN
    return _verdict(passages, [it.words for it in passages if not it.license])


@lru_cache(maxsize=1024)  # the files of a project share a few headers
def _header_license(header: str) -> str | None:
    # What follows the copyright lines is the same in many headers, and is classified only once.
    passages = [it for part in _HOLDER.split(header) for it in _passages(part)]
    paragraphs = (part for it in passages if not it.license for part in it.words.split(" | "))
    found = _verdict(passages, list(filter(_LEGAL_PARAGRAPH.search, paragraphs)))
    labels = (wording.words(it) for it in _LABEL.findall(header))
    return found or (UNKNOWN if any(map(wording.is_strange_label, labels)) else None)


def _verdict(passages: list[_Passage], legal_prose: list[str]) -> str | None:
    """`legal_prose` leaves out what a header says about its code, where "must" means no harm."""
    prose = " | ".join(legal_prose)
    named = [
        name or UNKNOWN
        for it in passages
        for name in ([it.license] if it.license else wording.names(it.words))
    ]
    declared = [it.license for it in passages if it.license and it.declared]
    texts = [it.license for it in passages if it.license]
    if texts and all(map(is_permissive, named)):
        named = texts  # a whole text says more than a mention does
    found = _combined(declared or [any_of(it) for it in wording.choices(prose)][:1], named)
    if found and not is_permissive(found):
        return UNKNOWN if wording.bars_commerce(prose) and "-NC" not in found else found
    # A choice may hold a GPL, whose own words would look like restrictions.
    watched = (it.words for it in passages if not it.license or is_permissive(it.license))
    if wording.sets_terms(prose) or any(map(wording.restricts, watched)):
        return UNKNOWN
    return found or (UNKNOWN if wording.grants_by_itself(prose) else None)


def _combined(declared: list[str], named: list[str]) -> str | None:
    """What is declared, or else the first licence. If that is permissive, all that are not, too."""
    first = declared or named[:1]
    if first == [UNKNOWN]:  # such as "the GPL", above the text that gives its version
        first = [it for it in named if it != UNKNOWN and not is_permissive(it)][:1] or first
    if not all(map(is_permissive, first)):
        return all_of(first)
    covered = {name for it in first for name in families(it)}
    by_family = {family(it): it for it in reversed(named)}  # a notice, then the text that it cites
    stricter = [
        it for name, it in by_family.items() if name not in covered and not is_permissive(it)
    ]
    return UNKNOWN if stricter == [UNKNOWN] else all_of([*first, *stricter])


def _passages(text: str) -> list[_Passage]:
    passages: list[_Passage] = []
    for index, part in enumerate(_TAG.split(text)):
        passages += [_Passage("", spelled(part), True)] if index % 2 else _classified(part)
    return passages


@lru_cache(maxsize=256)
def _classified(text: str) -> tuple[_Passage, ...]:
    if not _has(text, _STANDARD_WORDS):
        return (_Passage(wording.words(text)),)
    from licenseclassifier import identify_license

    text = re.sub(r"\S{100}", r"\g<0> ", text)  # it takes quadratic time between two spaces
    passages, done = [], 0
    for region in identify_license(text, coverage_threshold=0):
        words = wording.words(text[region.start : region.end])
        name = _name(region.id)
        # A link is prose, except that it may be all that tells of a stricter licence.
        if words.startswith("http") and is_permissive(name):
            continue
        opening = _OPENING.search(words, 0, _BEFORE_OPENING) if is_permissive(name) else None
        start = opening.start() if opening else 0
        before = f"{wording.words(text[done : region.start])} | {words[:start]}"
        words = words[start:]
        passages += [_Passage(before), _Passage(words, UNKNOWN if _altered(name, words) else name)]
        done = region.end
    return (*passages, _Passage(wording.words(text[done:])))


def _altered(name: str, words: str) -> bool:
    if name == "MIT" and "hereby granted" in words and not _MIT_RIGHTS.search(words):
        return True
    return name in _SHORT_TEXTS and bool(_LIMIT.search(words))


def _name(classified: str) -> str:
    name = _RENAMED.get(classified) or spdx_spelling(classified) or f"LicenseRef-{classified}"
    return f"{name}-only" if re.fullmatch(r"[AL]?GPL-\d\.\d", name) else name


def _has(text: str, words: tuple[str, ...]) -> bool:
    return any(map(text.lower().__contains__, words))

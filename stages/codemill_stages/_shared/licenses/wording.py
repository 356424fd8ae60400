"""What the prose around a licence says: the licences that it names, and the terms that it adds.

Every pattern runs on `words(text)` and has only bounded repeats, so each takes linear time.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

_NAMES = {
    "Apache-2.0": r"apache (?:software )?(?:license )?(?:version |v ?)?2(?: 0)?|apache2",
    "MIT": r"(?:under|license) (?:the )?(?:terms of the )?mit(?! 0| no attribution)|mit licensed?"
    r"|permission is hereby granted free of charge to any person obtaining a copy"
    r"(?: of this software)?(?= \||$)",
    "BSD-2-Clause": r"bsd (?:2|two) clause|(?:(?:2|two) clause|simplified) bsd|bsd2"
    r"|(?<=license )bsd 2(?! \d)",
    "BSD-3-Clause": r"bsd (?:3|three) clause|(?:(?:3|three) clause|new|modified|revised) bsd"
    r"|bsd3|(?<=license )bsd 3(?! \d)"
    r"|redistribution and use in source and binary forms(?: \w+){0,9} endorse or promote",
    "ISC": r"isc licensed?|license isc",
    "MPL-2.0": r"(?:mozilla public license|mpl) (?:version |v ?)?2(?: 0)?",
    "EPL-2.0": r"(?:eclipse public license|epl) (?:version |v ?)?2(?: 0)?",
    "EPL-1.0": r"(?:eclipse public license|epl) (?:version |v ?)?1(?: 0)?",
    "BSL-1.0": r"boost software license",
    "Unlicense": r"free and unencumbered software released into the public domain|the unlicense",
    "CC0-1.0": r"cc0 1 0",
    "Zlib": r"zlib licensed?",
    "PSF-2.0": r"(?:python(?: software(?: foundation)?)?|psf(?: 2)?) license",
    "ECL-2.0": r"educational community license version 2",
    "BUSL-1.1": r"business source license 1 1|busl 1 1",
    # The classifier does not know these two texts.
    "CERN-OHL-P-2.0": r"cern open hardware license version 2 permissive",
    "CECILL-2.1": r"license de logiciel libre cecill(?: \|)? version 2 1",
}
_NAME = re.compile(rf"\b(?:{'|'.join(f'({it})' for it in _NAMES.values())})\b")
_GNU = re.compile(
    r"\b(?:(?P<before>version [23](?: 1)? of the )?(?:gnu )?(?P<kind>affero|lesser|library)? ?"
    r"(?:gnu )?general public license|(?P<letter>[al])?gpl(?=v?\d|\b))"
    r"(?(before)|(?:(?:(?: [\w|]+){0,14}? (?:version |v)| ?v?)[23](?: 1\b)?(?!\d))?)"
)
_GNU_KINDS = {"affero": "AGPL", "a": "AGPL", "lesser": "LGPL", "library": "LGPL", "l": "LGPL"}

#: Sentences of the standard notices and texts that only look like further terms.
_HARMLESS = re.compile(
    r"you may not use (?:this file|these files|this software) except in compliance with"
    r"|unless required by applicable law|governing permissions and limitations"
    r"|(?:commercial or non ?commercial|non ?commercial (?:and|or) commercial)"
    r"|(?:including|both) (?:without limitation )?commercial|commercial damages"
    r"|without (?:any )?(?:restrictions?|fee)|if not (?:see|write)|gpl (?:from )?compatible"
    r"|should not be interpreted as representing|except (?:where|as) (?:\w+ )?(?:noted|otherwise)"
    r"|(?:software that is licensed under|conflicts with the conditions of) the gplv2"  # LLVM's
    r"|only in their entirety and only with|in no event shall"
    r"|under any osi approved open source license"
    r"|(?:will comply with|are agreeing to) the following|agree to be bound by all of the terms"
    r"|doesn t mean that we re distributing python(?: [\w|]+){0,120} incompatible with the gpl"
)
_USE = r"(?:use|copy|copi|sell|sold|resell|(?:re)?distribut|modif|reproduc|disclos|train|host)"
_PURPOSE = r"(?:academi[ac]|education(?:al)?|research|scientific|teaching|non ?profit)"
#: What no permissive licence says, so that it counts even inside a text that is recognised.
_RESTRICTION = re.compile(
    r"\b(?:non ?commercial|commercial (?:use|usage|purpose|licens|product)|commercially"
    r"|proprietary(?! (?:rights|notices|programs|software products))|trade secret"
    r"|confidential\b|commons clause|(?:business|functional|fair) source|source available"
    r"|server side public|sspl|busl|elastic license|polyform|creative commons attribution"
    r"|cc by\b|eula\b|end user license|unlicensed\b|not (?:open source|free software)"
    r"|(?:personal|academic|educational|research|evaluation|internal|non ?profit)"
    r" (?:(?:use|purposes?) only|use\b)|only for (?:personal|academic|educational|research|eval)"
    rf"|{_PURPOSE}(?: \w+){{0,3}} only\b"
    rf"|(?:only|solely|exclusively|strictly|limited|restricted) (?:\w+ ){{0,2}}"
    rf"(?:for|to) {_PURPOSE}"
    r"|military|weapons?\b|nuclear facilit|not evil|strictly (?:prohibited|forbidden)"
    rf"|unauthori[sz]ed {_USE}|you (?:may|must|shall|can) ?not {_USE}"
    r"|(?:do not|not for) (?:(?:re)?distribut|sell|resale|disclos)"
    r"|(?:software|code|work) (?:may|must|shall|can) ?not be (?:used|sold|copied|distributed))"
    r"|禁止|商用|商业|非営利|비상업|коммерческ"
)
_NO_COMMERCE = re.compile(
    r"\b(?:non ?commercial|commons clause|(?:no|no(?:t|ne) (?:\w+ ){0,3}for) commercial"
    r"|commercial use (?:\w+ ){0,4}(?:not|prohibited|forbidden|requires))"
)
#: The grammar of a term of any kind. Prose that only explains a licence does without it.
_CONDITION = re.compile(
    r"\b(?:must|shall|(?:may|can|should|will) (?:not|only|never)|cannot|(?:do|does) not (?:use|"
    r"apply|grant|cover|extend)|don t use|not (?:be )?(?:allowed|permitted|licensed|granted|for)"
    r"|prohibit\w{0,4}|forbid\w{0,3}|restrict(?:ed|ions?)|provided that|on condition|only (?:if|"
    r"for|by|with|in|on)|(?:use|purposes?) only|solely (?:for|by)|required to|have to"
    r"|for (?:\w+ ){1,5}only|exclusively (?:for|by)"
    r"|agrees? (?:to|not)|no (?:\w+ ){0,2}(?:use|permission|redistribution)|except (?:for|that|by)"
    r"|(?:additional|following|extra) (?:terms?|conditions?|clauses?)|written (?:permission|"
    r"consent)|pay|purchase|fees?|revoked?|expires?|no longer)\b|不得|必须"
)
#: A licence that is named in passing, whatever its name.
_ANY_NAME = re.compile(
    r"\b(?:under|governed by|subject to) (?:the terms (?:and conditions )?of )?(?:the |an? )?+"
    r"(?P<name>(?:\w+ ){1,6}?)(?:public )?license\b"
)
_VAGUE = re.compile(
    r"\b(?:bsd|mit|apache|same|this|that|following|different|separate|their|its|the|of|more|"
    r"other|these|both|either|which|contributor)\b"
)
_STATEMENT = re.compile(
    r"\b(?:licensed under|under the terms of|permission (?:is|to)|redistribution and use"
    r"|(?:may|can|free to) (?:\w+ ){0,3}(?:re)?distributed?|as long as you)\b"
)
_POINTER = re.compile(
    r"\b(?:(?:see|in|at|read|to) (?:\w+ ){0,4}(?:licenses?|copying)|license (?:file|txt|md))\b"
)
_CHOICE = re.compile(r"\byour (?:option|choice)\b(?! any later)|\beither (?:of|license)\b")
_OTHERS_CODE = re.compile(
    r"\b(?:bundles|externally maintained|(?:third|3rd) party (?:software|components?|code|"
    r"librar|licenses|notices|dependenc))"
)


def words(text: str) -> str:
    """In lower case, with one space for all punctuation and a `|` between paragraphs."""
    paragraphs = re.split(r"\n[^\w\n]*+\n", text.lower().replace("licence", "license"))
    found = (" ".join(re.findall(r"[^\W_]+|(?<=\d)\+", it)) for it in paragraphs)
    return " | ".join(filter(None, found)).replace(" +", " or later")


def names(prose: str) -> list[str | None]:
    """In order. None is a licence that is named but not known, or a GPL with no version."""
    prose = _HARMLESS.sub("", prose)
    known: list[tuple[re.Match[str], str | None]] = [
        (it, list(_NAMES)[(it.lastindex or 0) - 1]) for it in _NAME.finditer(prose)
    ]
    gnu = [(it, _gnu_name(it)) for it in _GNU.finditer(prose)]
    versioned = [it for it in gnu if it[1]]
    strange = [(it, None) for it in _strange_names(prose)]
    found = [*known, *(versioned or gnu), *strange]
    return [name for _, name in sorted(found, key=lambda it: it[0].start())]


@lru_cache(maxsize=256)  # mostly asked of the same few standard texts
def restricts(prose: str) -> bool:
    return bool(_RESTRICTION.search(_HARMLESS.sub("", prose)))


def sets_terms(prose: str) -> bool:
    return bool(_CONDITION.search(_HARMLESS.sub("", prose)))


def grants_by_itself(prose: str) -> bool:
    """Whether it states a licence, and does not just send the reader to the licence file."""
    return bool(_STATEMENT.search(prose)) and not _POINTER.search(prose)


def choices(prose: str) -> Iterator[set[str]]:
    """The two licences of each paragraph that leaves it to the reader which one applies."""
    for paragraph in filter(_CHOICE.search, prose.split(" | ")):
        offered = set(names(paragraph))
        if len(offered) == 2 and None not in offered and re.search(" or |either", paragraph):
            yield set(filter(None, offered))


def bars_commerce(prose: str) -> bool:
    return bool(_NO_COMMERCE.search(_HARMLESS.sub("", prose)))


def is_strange_label(label: str) -> bool:
    """Of what follows `License:`, if it is no name that is known."""
    return not (_VAGUE.search(label) or _POINTER.search(label))


def before_others_code(prose: str) -> str | None:
    """As far as the words with which it turns to bundled code, if it does."""
    turn = _OTHERS_CODE.search(prose)
    return prose[: turn.end()] if turn else None


def _gnu_name(mention: re.Match[str]) -> str | None:
    version = re.search(r"([23])( 1)?(?: of the|$)", mention["before"] or mention[0])
    if not version:
        return None
    kind = _GNU_KINDS.get(mention["kind"] or mention["letter"], "GPL")
    after = mention.string[mention.end() : mention.end() + 60]
    later = "any later version" in after or re.match("(?: 0)? or later", after)
    return f"{kind}-{version[1]}.{1 if version[2] else 0}-{'or-later' if later else 'only'}"


def _strange_names(prose: str) -> Iterator[re.Match[str]]:
    for mention in _ANY_NAME.finditer(prose):
        around = prose[mention.start() : mention.end() + 20]
        if not (_VAGUE.search(mention["name"]) or _NAME.search(around) or _GNU.search(around)):
            yield mention

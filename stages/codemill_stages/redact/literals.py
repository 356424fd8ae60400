"""Finds the random-looking literals that have a cue such as `password` near them."""

import re
from collections.abc import Iterable, Iterator

from codemill.syntax import language_type
from codemill_stages.redact import cues
from codemill_stages.redact.cues import NAMED, PASSWORD, RELATED
from codemill_stages.redact.noise import FILLER, VISIBLE, randomness
from codemill_stages.redact.source import Range, SourceText, compiled

_STRONG = f"{cues.PASSWORD_WORDS}|pass|pw|secret"
_NAME = rf"(?i:(?:{_STRONG}|token|key|identified by)(?:\W+(?:value|default|string))?| -p)"
#: A value right after its cue gets a look, even if it is too short or too regular to be noisy.
#: Without quotes most are variables, so those need a digit, unless they are given to a password.
HINT = (
    rf"""(?:{_NAME}[\s"'=:(,\]\\>]*["'`]|(?i:{_STRONG})(?:=|: ))[!#-&(-~]*?"""
    r"(?:[A-Za-z][!#-&*@^_-]*\d|[a-z][A-Z][a-z]?[A-Z]|[A-Za-z][!#%*@^~]+[A-Za-z])"
    rf"|(?:{_NAME}[ \t=:>]+| -p)[\w!#%&*+/@^~-]*?[A-Za-z][!#-&*@^_-]*\d"
)
#: What may stand before a value with no space between them, such as `NAME=`, `<name>` or `-p`.
_LABEL = re.compile(rb"-p|[\w.</-]{2,100}+(?:=(?![=\s\"'])|:(?!//)|>)|>")
#: A value with any signs in it, which a quote, a tag or the line's end shows to be its own.
_WHOLE = re.compile(
    rb"""(?m)(?P<value>(?:(?!</)[!#-&(-\[\]-_a-~]){8,200}+)"""
    rb"""(?:\\?(?P<quote>["'`])|(?P<end></|[ \t]*+(?:\r?$|#))| )"""
)
#: A path, a template, a query, a regex, or the code between two strings, as in `"a"+b.c+"d"`.
_HAS_PARTS = re.compile(
    rb"://|^[.~]*/?[a-z][a-z.-]{2,}/(?!.*=$)|[$#{]\{|\$\(\w+\)|\{[\w.]*\}|%\(\w+\)|&[a-z]+;"
    rb"|[&;?,][a-z_]{2,}=|^[<[{].*[]}>]$|a-z|0-9\]|\.[*+][)?$]|\w@[a-z]+\.[a-z]|^\$[\w-]{1,13}\$"
    rb"|^[\w.-]+:[\w.-]+$|sha\d+:|base64,|^[+,.%)\]};|&].*[+,.(\[{:?|&%]$|^[,;)].*=$"
)
#: A value without signs. The first two lines pass over escapes, options, hashes and images.
_WORD = re.compile(
    rb"""(?x) (?<=\\)(?:x..|u.{4}|U.{8}|.) | (?<=\s)-p(?=\S) | %[\dA-F]{2}
    | (?:sha\d+-|base64,)[\w+/]* | \$(?i:2[aby]|argon2\w*|\d|apr1|pbkdf2[\w-]*)\$[\w$./+=,]*
    | (?P<path> (?://|[.~]{,2}/?[a-z][a-z.-]{2,40}+/(?![\w+/]{,60}+=)) (?:[\w.~%@:+-]*+/)*+ )?
      (?: (?P<value> \w (?:[+/~.-]*+(?:\w|\\/|%2[BF]|%3D))*+ (?:==?(?![\w={$(]|["'][\w"'{]))? )
        | (?(path)|(?!)) )"""
)
_SECRET_PATH = re.compile(rb"(?:key|token|secret|hook)s?/(?:\w+/)?\Z")
_NO_SECRET = re.compile(
    rb"""(?x) [-+]?(?:0[xX]\w{1,19}|[\d_.]+(?:e[-+]?\d+)?)(?:[uUlLnf]*|[iuf]\d+)$  # a number
    | \d{4}-?\d\d-?\d\dT\d\d | (?:pbkdf2|argon2|bcrypt|scrypt|sha|md5)\w*[$:-]  # a time or a hash
    | [\w%./-]*\.[a-z]{2,4}$ | \$[A-Z\d_]+$ | GHSA- | v\d+\.\d  # a file, a variable or a version
    | [A-Z]?[a-z]{,15}$ | [A-Z]{,15}$  # a word of any language
    | (?:%\w\w?+[ :./-]?)+$ | .*(?i:yyyy)  # a format"""
)
_HEX = re.compile(rb"(?i)(?:0x)?[\da-f]{8}[\da-f-]*")
#: People make a password by putting digits into words. `password123` only stands for one.
_MADE_UP = re.compile(
    rb"(?!(?i:pass(?:word|wd)?|pwd|secret|test(?:ing)?|admin|user|my|new|old|wrong|[\W_\d])*+$)"
    rb"(?!.*(?:[A-Za-z][._/][A-Za-z]|[A-Z\d]_[A-Z])|\$|.{40}).*[A-Za-z][!#-&*@^_-]*\d"
)
_EXPRESSION = re.compile(rb"[A-Za-z_]\w*+(?:[-+*/%.]++[$@]?(?:[A-Za-z_]\w*+|\d++))*+")
_SHELLS = ("shell", "dockerfile", "makefile", "batchfile", "powershell", "nginx")
_NO_NAME = 36  # no name that a person chose looks this random


def find_labelled(source: SourceText) -> Iterator[Range]:
    return find_at(source, (hint.end() - 1 for hint in source.matches(HINT)))


def find_at(source: SourceText, places: Iterable[int]) -> Iterator[Range]:
    text, last_end = source.text, -100
    for start, end in _literals(source, places):
        value = text[start:end]
        if len(value) < 8 or len(set(value)) < 6 or _NO_SECRET.match(value[:200]):
            continue
        if FILLER.search(value[:200]) or (score := _score(value)) < PASSWORD:
            continue
        goes_on = start - last_end < 100 and not re.search(rb"\w", text[last_end:start])
        is_cued = cues.is_cued(text, start, end, score)
        if (is_cued or (goes_on and score >= RELATED)) and is_data(source, start, end):
            yield start, (last_end := end)


def _score(value: bytes) -> int:
    """Its randomness, corrected for what pairs of characters do not show."""
    if _HEX.fullmatch(value):  # hashes and ids are everywhere, so it needs a cue of its own
        return RELATED if len(value) >= 16 else NAMED if len(value) >= 12 else PASSWORD
    signs = re.sub(rb"[^\W_]", b"", value)  # of which few values but passwords have many kinds
    score = randomness(value) + 6 * max(len(set(signs)) - 3, 0) * (len(signs) <= len(value) / 2)
    return max(score, PASSWORD) if _MADE_UP.match(value[:41]) else score


def is_data(source: SourceText, start: int, end: int) -> bool:
    """Whether a placeholder can stand between two offsets, because no name or operator does."""
    text, kind, is_shell = source.text, language_type(source.language), source.language in _SHELLS
    value, before = text[start:end], text[start - 1 : start]
    if before in (b'"', b"'") and text.startswith(before, end) and value[:1].isalnum():
        return True
    is_used = before in b"$ { . @ & *".split() or text.startswith((b"(", b"[", b"::"), end)
    if is_used or (kind == "programming" and not is_shell and source.is_code(start)):
        is_word = re.fullmatch(rb"(?!0[xX])[\w+/-]+=*", value)
        return bool(is_word) and max(map(randomness, re.split(rb"[+/]", value))) >= _NO_NAME
    if kind == "data" or not _EXPRESSION.fullmatch(value):
        return True
    operands = re.split(rb"[-+*/%.]+", value)
    return (is_shell and len(operands) == 1) or max(map(randomness, operands)) >= NAMED


def _literals(source: SourceText, places: Iterable[int]) -> Iterator[Range]:
    """The literal at each place that may have a cue within reach."""
    text, done, stem = source.text, 0, -cues.BEFORE - 1
    for place in places:
        if stem < place - cues.BEFORE:
            found = compiled(cues.STEMS).search(text, max(place - cues.BEFORE, 0))
            stem = found.start() if found else len(text) + cues.AFTER
        if place < done or stem > place + cues.AFTER:
            continue
        earliest = max(place - 200, done)
        start = earliest + len(text[earliest:place].rstrip(VISIBLE.encode()))
        if (whole := _whole_value(source, start)) and whole[1] > place:
            yield whole[0], (done := whole[1])
            continue
        word = next((word for word in _WORD.finditer(text, start) if word.end() > place), None)
        done = word.end() if word else len(text)
        if word and word["value"] and (not word["path"] or _SECRET_PATH.search(word["path"])):
            yield word.span("value")


def _whole_value(source: SourceText, start: int) -> Range | None:
    """The value that starts here, after any labels, if its signs are its own and no syntax."""
    text, before, first = source.text, source.text[start - 1 : start], start
    while (label := _LABEL.match(text, first, start + 200)) and randomness(label[0]) < RELATED:
        first = label.end()
    whole = _WHOLE.match(text, first, first + 300)
    if not whole or before == b"\\" or _HAS_PARTS.search(whole["value"]):
        return None
    is_setting = whole["end"] is not None and language_type(source.language) == "data"
    bare = rb"[^[{<&*!|>].*[^,;:\]}>]" if is_setting else rb"\w[\w!@#$%^&*+/=~?.-]+[\w!@#$%^=]"
    is_whole = whole["quote"] == before or re.fullmatch(bare, whole["value"])
    return whole.span("value") if is_whole else None

"""Tokens that are known by their shape. Kingfisher has the rules for some 400 of them."""

import base64
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from codemill_stages.redact.patterns import Range, is_filler, is_made_of_words, matches, search

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_SHAPES = "|".join(
    [
        # Kingfisher reports these only beside a second part, such as the account's name.
        r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}|LTAI[A-Za-z0-9]{20}",  # AWS, Alibaba
        r"(?:AKCp|cmVmd)[A-Za-z0-9]{59,}|pscale_tkn_[\w=.-]{32,}",  # Artifactory, PlanetScale
        r"[\w~.]{3}\dQ~[\w~.-]{31,}",  # Microsoft Entra
        # It does not know these.
        r"fo1_[\w-]{43}|fm(?:1[ar]|2)_[A-Za-z0-9+/]{100,}=*",  # Fly.io
        r"[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}",  # Harness
        r"IncomingWebhook/[a-z0-9]{32}/[a-z0-9-]{36}",  # Microsoft Teams
        # It knows these at their exact lengths, but a token that was cut short is no safer.
        r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w-]{20,}",
        r"(?:xox[abeprs]|xapp)-[0-9]+-[A-Za-z0-9-]{10,}",  # Slack
        r"T[A-Z0-9]{8,}/B[A-Z0-9]{8,}/[A-Za-z0-9]{24}",  # the path of a Slack webhook
        r"AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w-]{30,}",  # Google
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",  # Stripe
        r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # JWT
        r"(?:npm|hf)_[A-Za-z0-9]{34,}|pypi-AgE[\w-]{50,}|sk-(?:proj|ant|svcacct|admin)-[\w-]{40,}",
    ]
)
# One may follow an escape such as `\n`, but is no part of a longer word or of base64.
_SHAPED = rf"(?:^|[^A-Za-z0-9]|\\[nrt])({_SHAPES})[\w-]*"
_BASIC = r"\b(?i:basic) +([A-Za-z0-9+/][a-z]*[A-Z0-9+/][A-Za-z0-9+/]*=?=?)"

# Kingfisher takes half a second to load, and so only text with a word that may be a token goes to
# it: one that does again and again what names seldom do, or a long one in a single case.
_ODD = r"(?:\d[A-Za-z]|[A-Z][a-z][A-Z]|[a-z][A-Z][A-Z])"
_NOISE = (
    rf"{_ODD}(?:[\w+/=-]*{_ODD}){{2}}|{_ODD}[A-Za-z0-9]{{3,}}{_ODD}"
    r"|[a-z0-9]{20}|[A-Z0-9]{20}"
)

HINT = f"{_NOISE}|{_SHAPES}|{_BASIC}"

#: Other kinds find these, and keep the lines of a key and the rest of a URL.
_OTHER_KINDS = ("betterleaks.private-key", "betterleaks.generic-credential-uri")
#: What a finding may lose without harm to the code around it.
_INERT = re.compile(rb"""(?:[^\s"'`\\()[\]{}<>,;]|\\/)++""")
_URL = re.compile(rb"\w+://[^/]*")


def find(source: bytes, _: str | None) -> Iterator[Range]:
    for found in matches(f"{_SHAPED}|{_BASIC}", source):
        if found[2]:
            if _is_login(found[2]):
                yield found.span(2)
        elif not (is_filler(found[1]) or source[found.end(1) : found.end(1) + 1].isalnum()):
            yield found.span(1)
    if search(_NOISE, source):
        yield from _scanned(source)


def _is_login(encoded: bytes) -> bool:
    """`Authorization: Basic` is followed by `user:password` in base64."""
    whole = len(encoded) >= 8 and len(encoded.rstrip(b"=")) % 4 != 1
    return whole and bool(re.fullmatch(rb"[ -9;-~]*:[ -~]*", base64.b64decode(encoded + b"==")))


@cache
def _scanner() -> "Scanner":
    """A `Scanner` never uses the network. Only Kingfisher's `Validator` would."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


def _scanned(source: bytes) -> Iterator[Range]:
    # Text with NULs would be read as UTF-16.
    for finding in _scanner().scan(source.replace(b"\0", b" ")):
        if not finding.visible or finding.rule_id in _OTHER_KINDS:
            continue
        place = finding.location
        for word in _INERT.finditer(source, place["start_offset"], place["end_offset"]):
            url = _URL.match(word[0])  # a webhook keeps its host
            start = word.start() + (url.end() + 1 if url else 0)
            text = source[start : word.end()]
            if len(text) >= 8 and not (text.isdigit() or is_filler(text) or is_made_of_words(text)):
                yield start, word.end()

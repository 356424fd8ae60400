"""What counts as a secret. Each rule has a hint that RE2 scans for, and a finder in Python."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from codemill.syntax.languages import LANGUAGES
from codemill.syntax.lexing import tokens

Kind = Literal["private_key", "token", "url_password", "secret", "email"]
Range = tuple[int, int]


class Rule(NamedTuple):
    #: Matches wherever `find` would find something.
    hint: str
    find: Callable[[bytes, str | None], Iterator[Range]]
    #: Harmless in a string, a comment, a regex or JSX text.
    placeholder: bytes


_BEGIN = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_BLOCK = re.compile(
    _BEGIN.encode() + rb"((?:(?!-----(?:END|BEGIN) ).){0,16000})(-----END )?", re.S
)
_KEY_LINE = re.compile(rb"\\[nr]|[A-Za-z0-9+/]+=*")


def _private_keys(source: bytes, _: str | None) -> Iterator[Range]:
    """The key's lines, one by one, so that the quotes, escapes and line ends around them stay."""
    for block in _KEY_BLOCK.finditer(source):
        last = None  # where the latest long line ended
        for run in _KEY_LINE.finditer(source, *block.span(1)):
            start, text = run.start(), run[0]
            if len(text) >= 32 and _looks_random(text):
                last = run.end()
                yield start + 2 * text.startswith(b"//"), run.end()  # a comment stays one
            elif (
                last
                and len(text) >= 4
                and (len(text) % 4 == 0 or text[-1:] == b"=")
                and text[:1] not in b"+/"
            ):
                if not re.search(rb"\w", re.sub(rb"\\[nr]", b"", source[last:start])) and source[
                    run.end() : run.end() + 1
                ] not in (b"(", b"."):
                    yield run.span()  # the short last line
                last = None
            if not block[2] and start - (last or block.start(1)) > 200:
                break  # it has no END line, and this is code again


_TOKENS = "|".join(
    [
        r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}",  # AWS
        r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,}|glpat-[A-Za-z0-9_-]{20,}",
        r"(?:xox[abeprs]|xapp)-[0-9]+-[A-Za-z0-9-]{10,}",  # Slack
        r"T[A-Z0-9]{8,}/B[A-Z0-9]{8,}/[A-Za-z0-9]{24}",  # the path of a Slack webhook
        r"AIza[A-Za-z0-9_-]{35}|GOCSPX-[A-Za-z0-9_-]{28}|ya29\.[A-Za-z0-9_-]{30,}",  # Google
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",  # Stripe
        r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{4,}\.[A-Za-z0-9_-]*",  # JWT
        r"(?:npm|hf)_[A-Za-z0-9]{34,}|pypi-AgE[A-Za-z0-9_-]{50,}|sk-(?:proj|ant)-[A-Za-z0-9_-]{40,}",
    ]
)
# One may follow an escape such as `\n`, but is no part of a longer word or of base64.
_TOKEN = re.compile(
    rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:" + _TOKENS.encode() + rb")(?![A-Za-z0-9])"
)


def _tokens(source: bytes, _: str | None) -> Iterator[Range]:
    return (found.span() for found in _TOKEN.finditer(source))


_URL_PASSWORD = r"""://[^\s/:@"'`]*:([^\s/"'`\\]+)@[A-Za-z0-9\[{$%]"""
_TEMPLATE = re.compile(
    rb"[{}<>]|^\$\w+$|^%\(?\w*\)?[svq]$|^\*+$|^(?i:pass(?:word|wd)?|pwd|secret)$"
)


def _url_passwords(source: bytes, _: str | None) -> Iterator[Range]:
    found = re.finditer(_URL_PASSWORD.encode(), source)
    return (url.span(1) for url in found if not _TEMPLATE.search(url[1]))


_ASSIGNED = (
    r"(?i:secret|passw(?:or)?d|passphrase|pwd|token|credential|(?:api|access|private|auth|signing|encryption)[_-]?key)"
    r"""(\w{0,30})["'\]]{0,2}(?::? ?(?:str|string|bytes))?[ \t]*(?::=|=>|[:=])\s{0,80}"""
    r"""(?:[bru]|\[\]byte\()?(["'`])([^\s"'`\\]{8,})["'`]"""
)
_NOT_SECRET_NAME = re.compile(
    rb"(?i)hash|sha\d|md5|digest|checksum|_?(?:id|url|uri|path|file|name|type|chars)$|iz(?:er|e)"
)
_NOT_SECRET_VALUE = re.compile(
    rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"  # a UUID
    rb"|\$?(?:pbkdf2|argon2|bcrypt|scrypt|sha|md5|2[aby])\w*[$:]"  # a password's hash
    rb"|\w+://|[./~]\w*/|.*(?:\$\{|\{\w*\}|%[sdv]\b|REDACTED|0123456789|(?i:abcdefgh))"
)


def _assigned_secrets(source: bytes, _: str | None) -> Iterator[Range]:
    for found in re.finditer(_ASSIGNED.encode(), source):
        harmless = _NOT_SECRET_NAME.search(found[1]) or _NOT_SECRET_VALUE.match(found[3])
        if not harmless and _looks_random(found[3]):
            # The same value is a secret wherever else the file quotes it.
            for quoted in re.finditer(
                rb"""(?<=["'`])""" + re.escape(found[3]) + rb"""(?=["'`])""", source
            ):
                yield quoted.span()


def _looks_random(value: bytes) -> bool:
    """It has many different characters, and changes often between digits, cases and signs."""
    entropy = -sum(n * math.log2(n / len(value)) for n in Counter(value).values()) / len(value)
    classes = [
        chr(byte).isdigit() + 2 * chr(byte).islower() + 3 * chr(byte).isupper() for byte in value
    ]
    changes = sum(a != b and (a, b) != (3, 2) for a, b in pairwise(classes))
    words = re.fullmatch(rb"(?:[-_.:/]*+(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z])))++\d{0,4}", value)
    return entropy >= 3 and changes >= len(value) / 5 and not words


_DOMAIN = (
    r"@(?:[A-Za-z0-9-]+\.)+"
    r"(?i:com|org|net|edu|gov|mil|int|info|biz|name|dev|app|xyz|tech|cloud|email|online|site|[a-z][a-z])\b"
)
_LOCAL_PART = re.compile(rb"[A-Za-z0-9_][A-Za-z0-9_.+-]*\Z")
_NOT_AN_ADDRESS = re.compile(
    rb"(?i)git@|.*[@.]example\.[a-z.]+$|.*\.(?:js|ts|go|py|md|sh|gz|so)$|.*@v?[\d.]+\.\w+$"
)


def _emails(source: bytes, language: str | None) -> Iterator[Range]:
    literals = None
    for domain in re.finditer(_DOMAIN.encode() + rb"(?!\.\w|\()", source):
        if not (local := _LOCAL_PART.search(source, max(domain.start() - 64, 0), domain.start())):
            continue  # a decorator, or an address that a template completes
        start, before = local.start(), source[max(local.start() - 100, 0) : local.start()]
        if before.endswith(b"\\"):  # the rest of an escape
            start += {b"x": 3, b"u": 5, b"U": 9}.get(local[0][:1], 1)
        in_url = re.search(rb"""://[^\s/"'`]*\Z|%\Z""", before)
        if in_url or start >= domain.start() or _NOT_AN_ADDRESS.match(source[start : domain.end()]):
            continue
        if language == "python":  # where `a@b.ai` may be a matrix product
            literals = literals or [
                it.span() for it in tokens(source, LANGUAGES[language]) if it.lastgroup != "bracket"
            ]
            if not any(first <= start < last for first, last in literals):
                continue
        yield start, domain.end()


RULES: dict[Kind, Rule] = {
    "private_key": Rule(_BEGIN, _private_keys, b"REDACTED_KEY"),
    "token": Rule(_TOKENS, _tokens, b"REDACTED_TOKEN"),
    "url_password": Rule(_URL_PASSWORD, _url_passwords, b"REDACTED_PASSWORD"),
    "secret": Rule(_ASSIGNED, _assigned_secrets, b"REDACTED_SECRET"),
    "email": Rule(r"[A-Za-z0-9_.+-]" + _DOMAIN, _emails, b"redacted@example.com"),
}

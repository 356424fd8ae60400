"""What counts as a secret. Each rule has a hint that RE2 scans for, and a finder in Python."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from codemill.syntax import LANGUAGES, tokens

SecretKind = Literal["private_key", "token", "url_password", "secret", "email"]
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
_KEY_LINE = re.compile(rb"\\[nr]|(?:[A-Za-z0-9+/]|\\/)+=*")


def _private_keys(source: bytes, _: str | None) -> Iterator[Range]:
    """The key's lines, one by one, so that the quotes, escapes and line ends around them stay."""
    for block in _KEY_BLOCK.finditer(source):
        last = None  # where the latest long line ended
        for run in _KEY_LINE.finditer(source, *block.span(1)):
            start, text = run.start(), run[0]
            if len(text) >= 32 and _looks_random(text):
                last = run.end()
                yield start + 2 * text.startswith(b"//"), run.end()  # a comment stays one
            elif last and _could_end_a_key(text):
                between = re.sub(rb"\\[nr]", b"", source[last:start])
                is_code = source.startswith((b"(", b"."), run.end())
                if not (re.search(rb"\w", between) or is_code):
                    yield run.span()
                last = None
            if not block[2] and start - (last or block.start(1)) > 200:
                break  # it has no END line, and this is code again


def _could_end_a_key(text: bytes) -> bool:
    """The last line is short, but whole base64."""
    whole = len(text) % 4 == 0 or text.endswith(b"=")
    return len(text) >= 4 and whole and not text.startswith((b"+", b"/"))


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


_URL_PASSWORD = (
    r"""://([^\s/:"'`?#]*):([^\s/"'`\\]+)@[A-Za-z0-9\[{$%]"""
    r"|://([A-Za-z0-9_-]{20,})@"  # a token in the user's place
    r"""|["'`]\w+:([^\s/"'`\\]+)@(?:tcp|unix)\("""  # Go's MySQL driver
)
_TEMPLATE = re.compile(
    rb"[{}<>]|^\$\w+$|^%\(?\w*\)?[svq]$|^\*+$|^\d+[?#]|^(?i:pass(?:word|wd)?|pwd|secret|x-oauth-basic)$"
)


def _url_passwords(source: bytes, _: str | None) -> Iterator[Range]:
    for url in re.finditer(_URL_PASSWORD.encode(), source):
        yield from (
            url.span(it) for it in (1, 3) if len(url[it] or b"") >= 20 and _looks_random(url[it])
        )
        yield from (url.span(it) for it in (2, 4) if url[it] and not _TEMPLATE.search(url[it]))


_NAME = (
    r"(?i:secret|passw(?:or)?d|passphrase|pwd|_pass\b|token|credential|bearer"
    r"|(?:api|access|private|auth|signing|encryption)[_-]?key)(?P<rest>\w{0,30})"
)
_TYPE = r"(?:: ?[\w.]+(?:\[\w+\]| \| None)?| string)?"
_QUOTED = (
    rf"""(?:(?:\\?["'`])?[\])]?{_TYPE}[ \t]*(?::=|=>|[:=]|\|\||\?\?|or)|["'],)\s*"""
    r"""(?:(?:\[\]byte)?\(\s*)?[bfru]?\\?(?P<quote>["'`])["']{0,2}(?P<value>[^\s"'`\\]{8,})\\?["'`]"""
)
_BARE = r"(?:[ \t]*[:=][ \t]*| )(?P<bare>[A-Za-z_-]*[0-9][\w-]{15,}|[A-Za-z_-]{8,}[0-9][\w-]{8,})"
_ASSIGNED = f"{_NAME}(?:{_QUOTED}|{_BARE})"
_NOT_SECRET_NAME = re.compile(
    rb"(?i:hash|sha\d|md5|digest|checksum|iz(?:er|e)|regex|pattern|(?:url|uri|path|file|name|type|chars)$)"
    rb"|(?:^|_)(?i:id|re)$|Id$"
)
_NOT_SECRET_VALUE = re.compile(
    rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"  # a UUID
    rb"|\$?(?:pbkdf2|argon2|bcrypt|scrypt|sha|md5|2[aby])\w*[$:]"  # a password's hash
    rb"|\w+://|[.~]?/[a-z_]+/|.*(?:\$\{|\{\w*\}|a-z|REDACTED|0123456789|(?i:abcdefgh))"
    rb"|(?=.{,24}$).*%[sdv]\b"
)


def _assigned_secrets(source: bytes, _: str | None) -> Iterator[Range]:
    values = set()
    for found in re.finditer(_ASSIGNED.encode(), source):
        value = found["value"] or found["bare"]
        harmless = _NOT_SECRET_NAME.search(found["rest"]) or _NOT_SECRET_VALUE.match(value)
        if not harmless and not _is_code(source, found) and _looks_random(value):
            values.add(value)
    for value in values:  # it is a secret wherever else the file has it
        at = source.find(value)
        while at >= 0:
            yield at, at + len(value)
            at = source.find(value, at + len(value))


def _is_code(source: bytes, found: re.Match[bytes]) -> bool:
    """In `"?token=" + a.b + "&c"`, what lies between two quotes is no string."""
    if not found["value"]:
        digits = len(re.findall(rb"\d+", found["bare"]))
        return digits < 2 or source[found.end() : found.end() + 1] in (b"(", b".", b"[")
    start = found.start("quote")
    line = source[max(start - 1000, 0) : start].rpartition(b"\n")[2]
    if line.rstrip().endswith(b",") and not re.search(rb"""\(["'][\w-]+["'],\s*$""", line):
        return True  # neighbours in a list, and not the arguments of `getenv` or `set`
    return line.count(found["quote"]) % 2 == 1 and found["value"][:1] in b"+,.%)]}:;?|&"


def _looks_random(value: bytes) -> bool:
    """It has many different characters, and changes often between digits, cases and signs."""
    entropy = -sum(n * math.log2(n / len(value)) for n in Counter(value).values()) / len(value)
    classes = [
        chr(byte).isdigit() + 2 * chr(byte).islower() + 3 * chr(byte).isupper() for byte in value
    ]
    changes = sum(a != b and (a, b) != (3, 2) for a, b in pairwise(classes))
    in_words = sum(map(len, re.findall(rb"[A-Z][a-z]{2,}|[a-z]{3,}|[A-Z]{3,}|[-_.:/]", value)))
    vowels = len(re.findall(rb"(?i)[aeiouy]", value))
    pronounceable = in_words >= 0.75 * len(value) and vowels >= len(value) / 5
    words = pronounceable and not re.search(rb"\d\D", value)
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
    # In Python, `a@b.ai` outside a string or a comment is a matrix product.
    found = tokens(source, LANGUAGES[language]) if language == "python" else ()
    edges = [edge for it in found if it.lastgroup != "bracket" for edge in it.span()]
    for domain in re.finditer(_DOMAIN.encode() + rb"(?!\.\w|\()", source):
        if not (local := _LOCAL_PART.search(source, max(domain.start() - 64, 0), domain.start())):
            continue  # a decorator, or an address that a template completes
        start, before = local.start(), source[max(local.start() - 100, 0) : local.start()]
        if before.endswith(b"\\"):  # the rest of an escape
            start += {b"x": 3, b"u": 5, b"U": 9}.get(local[0][:1], 1)
        in_url = re.search(rb"""://[^\s/"'`]*\Z|%\Z""", before)
        if in_url or start >= domain.start() or _NOT_AN_ADDRESS.match(source[start : domain.end()]):
            continue
        if language != "python" or bisect(edges, start) % 2:
            yield start, domain.end()


RULES: dict[SecretKind, Rule] = {
    "private_key": Rule(_BEGIN, _private_keys, b"REDACTED_KEY"),
    "token": Rule(_TOKENS, _tokens, b"REDACTED_TOKEN"),
    "url_password": Rule(_URL_PASSWORD, _url_passwords, b"REDACTED_PASSWORD"),
    "secret": Rule(_ASSIGNED, _assigned_secrets, b"REDACTED_SECRET"),
    "email": Rule(r"[A-Za-z0-9_.+-]" + _DOMAIN, _emails, b"redacted@example.com"),
}

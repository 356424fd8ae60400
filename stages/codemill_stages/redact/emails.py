"""E-mail addresses, apart from the many names that only look like one."""

import re
from collections.abc import Iterator

from codemill.syntax import LANGUAGES, tokens
from codemill_stages.redact.patterns import Range, line_before, matches

_TOP_LEVEL = "com|org|net|edu|gov|mil|int|info|biz|name|dev|app|xyz|tech|cloud|email|online|site"
_DOMAIN = rf"@(?:[A-Za-z0-9-]+\.)+(?i:{_TOP_LEVEL}|[a-z][a-z])\b"
_ADDRESS = rf"([A-Za-z0-9_][A-Za-z0-9_.+-]*){_DOMAIN}"
_LONGEST = 254

HINT = rf"[A-Za-z0-9_.+-]{_DOMAIN}"

_NOT_AN_ADDRESS = re.compile(
    rb"""(?ix) (?:git|hg)@ | .*[@.]example\.[a-z.]+$
    | .*\.(?:js|ts|go|py|md|sh|gz|so|rb|kt|cs|hs|el|ex|jl|db|xz|ko)$  # a file
    | .*@(?:v\d+\.|\d+\.\d|\d(?:\.\d)?x[.-]|latest\.)  # a package's version or an image's scale
    | (?:this|super|return|break|continue)@  # a label in Kotlin
    | \w\w?\.?@\w\w?\.\w+$  # a product of matrices, or a stand-in
    | .*-.*@(?:openssh\.com|libssh\.org)$  # an algorithm of SSH
    | .*\.core\.windows\.net$  # a container in Azure
    """
)
#: A longer name, a call, or the path of an `scp`.
_GOES_ON = re.compile(rb"[.-]\w|\(|:[\w.-]{0,40}[/~]")
_IN_URL = re.compile(rb"""://[^\s/"'`]*\Z|%\Z""")


def find(source: bytes, language: str | None) -> Iterator[Range]:
    addresses = _addresses(source)
    return _outside_code(source, addresses) if language == "python" else addresses


def _addresses(source: bytes) -> Iterator[Range]:
    for found in matches(_ADDRESS, source):
        (start, end), before = found.span(), line_before(source, found.start())
        if before.endswith(b"\\"):  # the rest of an escape
            start += {b"x": 3, b"u": 5, b"U": 9}.get(found[1][:1], 1)
        if not (
            start >= found.end(1)
            or end - start > _LONGEST
            or _GOES_ON.match(source, end)
            or _IN_URL.search(before)
            or _NOT_AN_ADDRESS.match(source[start:end])
        ):
            yield start, end


def _outside_code(source: bytes, addresses: Iterator[Range]) -> Iterator[Range]:
    """In Python, `left@right.ai` outside a string or a comment is a matrix product."""
    # With its escapes blanked, a quote that is never closed is read past only once.
    plain = re.sub(rb"""\\[\\"']""", b"  ", source)
    lexemes, reached = tokens(plain, LANGUAGES["python"]), (0, 0)
    for start, end in addresses:
        while reached[1] <= start:
            if not (lexeme := next(lexemes, None)):
                return
            reached = lexeme.span()
        if reached[0] < start:
            yield start, end

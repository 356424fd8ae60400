"""E-mail addresses, apart from the many names that only look like one."""

import re
from collections.abc import Iterator

from codemill.syntax import LANGUAGES, NOTEBOOK, tokens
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
    | .*@self\.(?!com$)  # a product with an attribute
    | .*-.*@(?:openssh\.com|libssh\.org)$  # an algorithm of SSH
    | .*\.core\.windows\.net$  # a container in Azure
    """
)
#: A longer name, a call, or the path of an `scp`.
_GOES_ON = re.compile(rb"[.-]\w|\(|:[\w.-]{0,40}[/~]")
_IN_URL = re.compile(rb"""://[^\s/"'`]*\Z|%\Z""")
#: The `s@old@new@g` of sed and Perl.
_SUBSTITUTION = re.compile(rb"(?<![\w.+-])\d*s@[^@]+@[^@]*@[gipIe\d]*(?![\w.-])")

#: Where `left@right.ai`, outside a string or a comment, is a product of matrices or a slot of R's.
_AT_IS_OPERATOR = ("python", "cython", "mojo", "sage", "r", NOTEBOOK)
_R_LEXEME = re.compile(rb"""#.*|"[^"]*"?|'[^']*'?|`[^`\n]*`""")
#: A notebook also holds shell commands and other languages, which need no quotes for an address.
_SHELL_LINE = re.compile(rb"[ \t]*[!%]")
#: How a cell of code begins, in a kernel with Python's comments and unless a magic takes it over.
_CODE_CELL = re.compile(rb"# %%\n(?!%%(?!time|capture))")
_NO_ATTRIBUTE = (b".com", b".org", b".edu", b".gov")


def find(source: bytes, language: str | None) -> Iterator[Range]:
    addresses = _addresses(source)
    return _outside_code(source, language, addresses) if language in _AT_IS_OPERATOR else addresses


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
            or _is_substitution(source, found.end(1))
        ):
            yield start, end


def _is_substitution(source: bytes, at: int) -> bool:
    before = line_before(source, at)
    line = before + source[at : at + _LONGEST].partition(b"\n")[0]
    return any(it.start() < len(before) < it.end() for it in _SUBSTITUTION.finditer(line))


def _outside_code(
    source: bytes, language: str | None, addresses: Iterator[Range]
) -> Iterator[Range]:
    # With its escapes blanked, a quote that is never closed is read past only once.
    plain = re.sub(rb"""\\[\\"']""", b"  ", source)
    lexemes = _R_LEXEME.finditer(plain) if language == "r" else tokens(plain, LANGUAGES["python"])
    reached = (0, 0)
    for start, end in addresses:
        while reached[1] <= start:
            lexeme = next(lexemes, None)
            reached = lexeme.span() if lexeme else (len(source), len(source))
        if reached[0] < start or (language == NOTEBOOK and _is_in_command(source, start, end)):
            yield start, end


def _is_in_command(source: bytes, start: int, end: int) -> bool:
    return (
        source.endswith(_NO_ATTRIBUTE, start, end)
        or bool(_SHELL_LINE.match(line_before(source, start)))
        or not _CODE_CELL.match(source, source.rfind(b"\n# %%", 0, start) + 1)
    )

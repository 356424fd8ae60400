"""Random-looking values that are given to a name such as `api_key`, and their copies."""

import re
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from codemill_stages.redact.patterns import (
    Range,
    is_filler,
    line_before,
    looks_random,
    matches,
    search,
)

_NAME = (
    r"((?i:secret|passw(?:or)?d|passphrase|pwd|_pass\b|token|credential|creds|bearer|authorization"
    r"|identified (?:with \w+ )?by\b"
    r"|_auth\b|(?:api|access|private|auth|signing|encryption)[_-]?key|_key\b)\w*)"
)
#: Between a name and its `=`: a type, an array's size, or the accessors of a property in C#.
_TYPE = (
    r"(?:: ?&?(?:'static )?[\w.]+(?:\[\w+\]| \| None|\?)?| (?:As S|s)tring|\[\w*\]"
    r"| ?\{ ?get;[a-z; ]*\})?"
)
_OPERATOR = r"(?:=>|<<?-|(?:[:?]|\|\||\?\?|//)?=|:|\|\||\?\?|\?:|or)"
_PREFIX = r"(?:[bfruLNU@$]|u8|rb|br|b?r#+|\$@|@\$)?"
_GIVEN = (
    rf"""(?:\\?["'`])?[\])]?{_TYPE}[ \t]*{_OPERATOR}\s*"""
    r"""(?:(?:\[\]byte|String::from)?\(\s*)?"""
    r"""|["'],\s*"""  # getenv("TOKEN", "...")
    r"""|"[ \t]+value=|\(|[ \t]+"""  # an XML setting, setToken("..."), #define TOKEN "..."
    r"|[ =]*\{ ?"  # std::string token{"..."}
)
_QUOTED = rf"""(?:{_GIVEN}){_PREFIX}\\?(?:["'`]|"{{3}}|'{{3}})([^\s"'`\\]{{8,}})\\?["'`]"""
_ELEMENT = r">([^\s<>]{8,})</"
# Without quotes, only a value with a digit counts: most others are variables.
_PLAIN = r"""[^\s"'`\\()\[\]{},;=]"""
_REST_OF_LINE = rf"(?:=|: +)({_PLAIN}+\d{_PLAIN}*=*)[ \t]*(?m:\r?$| #)"  # .env and YAML
_BARE = r"(?:[ \t]*[:=][ \t]*| )((?:[\w+-][\w+/.~-]*)?\d[\w+/.~-]{7,}=?=?)"
_ASSIGNED = f"{_NAME}(?:{_QUOTED}|{_ELEMENT}|{_REST_OF_LINE}|{_BARE})"
_IN_QUOTES, _IN_ELEMENT = 2, 3  # groups of that pattern

#: A password on a command line, which only the command tells from any other option's value.
_OPTION = r""" -p ?["']?([^\s"'`\\;|()<>]{8,})"""
_COMMAND = re.compile(
    rb"(?:\b(?:mysql\w*|mariadb[\w-]*)(?: [^|;&]*)? -p"  # after `-p ` comes a database's name
    rb"""|\b(?:sshpass|(?:docker|podman) login|mongo\w*)(?: [^|;&]*)? -p ?)["']?\Z"""
)

HINT = f"{_ASSIGNED}|{_OPTION}"

_NOT_SECRET_NAME = re.compile(
    rb"(?i:hash|sha\d|md5|digest|checksum|iz(?:er|e)|regex|pattern|alphabet"
    rb"|(?:url|uri|path|file|name|type|chars|address|version|commit|revision)$)"
    rb"|_(?i:id|re)$|Id$|[a-z]ID$"
)
#: What comes before `_key` where the key is no secret.
_NOT_SECRET_KEY = re.compile(
    rb"(?i)(?:pub|public|publishable|site|host|cache|hash|primary|foreign|sort|partition|row"
    rb"|idempotency|object|storage|file|gpg|pgp|s3)\Z"
)
_PUBLIC_KEY = re.compile(rb"(?i)public_?key_?\Z")  # .NET's PublicKeyToken names a publisher
_NOT_SECRET_VALUE = re.compile(
    rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"  # a UUID
    rb"|\$?(?:pbkdf2|argon2|bcrypt|scrypt|sha|md5|2[aby])\w*[$:]"  # a password's hash
    rb"|<.*>$|\[.*\]$|\$\w+$"  # a special token or a variable
    rb"|[-+]?(?:0[xX][0-9a-fA-F_]{1,19}|[\d_.]+(?:e[-+]?\d+)?)(?:[uUlLnf]*|[iuf]\d+)$"  # a number
    rb"|\d{8}T\d{6}"  # a timestamp
    rb"|\w+://|[.~]?/[a-z_]+/|.*(?:\$[{(]|\{[\w.]*\}|\{\{|%\(\w+\)|a-z|0-9\])"
    rb"|(?=.{,24}$).*%[sdv]\b"
)
_IN_PATH = re.compile(rb"/[\w.-]*\Z")
_PASSWORD_NAME = re.compile(rb"(?i)passw(?:or)?d|passphrase|pwd|_pass|identified .*")
#: People make passwords from words, by putting digits and signs into them.
_MADE_UP = re.compile(rb"[A-Za-z]\d+[A-Za-z]{2}|[A-Za-z][!@#$%^&*]+\d|\d[!@#$%^&*]")
_DIGITS_TWICE = re.compile(rb"\d\D+\d")


def find(source: bytes, _: str | None) -> Iterator[Range]:
    """A value is a secret wherever the file has it."""
    if values := set(_values(source)):
        # The default, a DFA, takes quadratic time to build for a value that repeats itself.
        automaton = Implementation.ContiguousNFA
        copies = BytesAhoCorasick(sorted(values), MatchKind.LeftmostLongest, automaton)
        yield from ((start, end) for _, start, end in copies.find_matches_as_indexes(source))


def _values(source: bytes) -> Iterator[bytes]:
    position = 0
    while found := search(_ASSIGNED, source, position):
        form = found.lastindex or 0
        position = found.end(1)  # a harmless value may be a URL with a secret in it
        if _is_secret(source, found, form):
            position = found.end(form)
            yield found[form]
    for found in matches(_OPTION, source):
        if _is_random(found[1], password=True) and _COMMAND.search(
            line_before(source, found.start(1))
        ):
            yield found[1]


def _is_random(value: bytes, *, password: bool) -> bool:
    if len(value) < 8 or _NOT_SECRET_VALUE.match(value[:300]) or is_filler(value):
        return False
    return bool(password and _MADE_UP.search(value[:100])) or looks_random(value)


def _is_secret(source: bytes, found: re.Match[bytes], form: int) -> bool:
    name, value = found[1], found[form]
    if _NOT_SECRET_NAME.search(name):
        return False
    if not _is_random(value, password=bool(_PASSWORD_NAME.fullmatch(name))):
        return False
    before = source[max(found.start() - 30, 0) : found.start()]
    if name.lower() == b"token" and _PUBLIC_KEY.search(before):
        return False
    if name.lower() == b"_key" and (len(value) < 20 or _NOT_SECRET_KEY.search(before)):
        return False  # most keys open nothing, so it takes more
    if form == _IN_QUOTES:
        return not _is_between_strings(source, *found.span(form))
    if source[found.end(1) : found.start(form)] == b" " and _IN_PATH.search(before):
        return False  # a file or a package, and its hash
    return form == _IN_ELEMENT or not _is_expression(source, *found.span(form))


def _is_between_strings(source: bytes, start: int, end: int) -> bool:
    """In `"?token=" + a.b + "&c"`, what lies between two quotes is no string."""
    line, quote = line_before(source, start - 1), source[start - 1]
    if line.rstrip().endswith(b",") and not re.search(rb"""\(["'][\w-]+["'],\s*$""", line):
        return True  # neighbours in a list, and not the arguments of `getenv` or `set`
    in_code = line.count(quote) % 2 == 1 or source[end - 1] in b"+,.([{:=?|&"
    return in_code and source[start] in b"+,.%)]}:;?|&=!"


def _is_expression(source: bytes, start: int, end: int) -> bool:
    """A value with no quotes may be code, such as `self.w2v2Model` or `Vec<T1>`."""
    value = source[start:end]
    if source.startswith((b"(", b"[", b"<"), end) or re.search(rb"::|->|<.*>$", value[:300]):
        return True
    longest = max(re.split(rb"[._]", value), key=len)
    is_name = re.fullmatch(rb"[A-Za-z_][\w.]*", value)
    return (
        bool(is_name) and len(longest) < 20 and (b"." in value or not _DIGITS_TWICE.search(value))
    )

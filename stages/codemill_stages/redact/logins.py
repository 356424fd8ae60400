"""Passwords in URLs and in connection strings."""

import re
from collections.abc import Iterator

from codemill_stages.redact.patterns import Range, line_before, looks_random, matches

_URL = (
    r"""://([^\s/:"'`?#]*):([^\s/"'`\\]+)@[A-Za-z0-9\[{$%]"""
    r"|://([A-Za-z0-9_-]{20,})@"  # a token in the user's place
)
_DRIVER = (
    r"""["'`]\w+:([^\s/"'`\\]+)@(?:tcp|unix)\("""  # Go's MySQL driver
    r"""|jdbc:oracle:\w+:\w+/([^\s/"'`\\]+)@"""
)
_SETTING = r"""\b(?i:password|pwd|accountkey|sharedaccesskey)=([^\s;&"'`\\<]{4,})"""
#: Beside one of these, a `password=` is part of a connection string.
_PLACE = (
    rb"(?i:server|host|data source|dsn|endpoint|database|dbname|initial catalog|accountname"
    rb"|uid|user|user id|username)="
)
_PLACE_BEFORE = re.compile(rb"(?:\b" + _PLACE + rb"""[^"'`]*|jdbc:\S*)(?:[;&?]|[^,] |\S,)\Z""")
_PLACE_AFTER = re.compile(rb"(?:; ?|[& ])" + _PLACE)

HINT = f"{_URL}|{_DRIVER}|{_SETTING}"

_TEMPLATE = re.compile(
    rb"[{}<>]|\$\(|\[\^|\.[*+]|^\[.*\]$|^[$:@]\w+$|^%\w+%$|^%\(?\w*\)?[svq]$|^[*.xX?]+$|^\d+[?#]"
    rb"|^(?i:(?:my|your|the|db)?[_-]?(?:pass(?:word|wd)?|pwd|secret|token)|x-oauth-basic)$"
    rb"|^REDACTED"
)


def find(source: bytes, _: str | None) -> Iterator[Range]:
    for url in matches(_URL, source):
        user = 1 if url[2] else 3
        if len(url[user]) >= 20 and looks_random(url[user]):
            yield url.span(user)
        # `guest:guest` is a default that a program needs, and it tells no more than the name.
        if url[2] and url[2] != url[1] and not _TEMPLATE.search(url[2]):
            yield url.span(2)
    for found in matches(_DRIVER, source):
        password = 1 if found[1] else 2
        if not _TEMPLATE.search(found[password]):
            yield found.span(password)
    for found in matches(_SETTING, source):
        if not _TEMPLATE.search(found[1]) and _is_in_connection_string(source, found):
            yield found.span(1)


def _is_in_connection_string(source: bytes, setting: re.Match[bytes]) -> bool:
    line = line_before(source, setting.start())
    if not (_PLACE_BEFORE.search(line) or _PLACE_AFTER.match(source, setting.end())):
        return False
    if any(line.count(quote) % 2 for quote in b"\"'`"):
        return True
    # Outside a string, `user=a;password=b` may be two statements.
    return bool(re.search(rb"\d", setting[1])) and not re.search(rb"[][(),.]", setting[1])

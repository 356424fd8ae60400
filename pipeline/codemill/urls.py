"""Telling URLs from paths, and keeping what is secret in them out of files and messages."""

import re
from typing import Any
from urllib.parse import quote, unquote

from codemill.endings import ARCHIVE, COMPRESSED, DATA_FILE

BUCKET_SCHEMES = ("s3", "gs", "az")
HUB_DATASETS = "hf://datasets/"

# `Path("s3://a/b")` keeps one of the two slashes.
BUCKET_URL = re.compile(rf"({'|'.join(BUCKET_SCHEMES)})://?(.*)", re.I | re.S)
_HUB_URL = re.compile(
    HUB_DATASETS + r"([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?", re.I
)
_GLOB_OR_TEXT = re.compile(r"[*?\[]|\.txt$", re.I)
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):/", re.I)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:", re.I)
_START = re.compile(r"(://|(?:(?<=http)|(?<=https)):/)", re.I)  # a path keeps one of the slashes
_DOMAIN = r"(?:[\w-]++(?:\.[\w-]++)++|localhost|\[[\da-f:.]++\])"
_HOST = rf"""(?:{_DOMAIN}(?::\d++)?|[\w-]++:\d++)(?![^/?\s'"]|[^/?\n@]*+@)"""
# People paste passwords unescaped, so one may hold anything. The first reading that fits is taken.
_CREDENTIALS = re.compile(
    rf"""(?!{_DOMAIN}(?::\d++)?/)(?:
        [^/\n]* @(?={_HOST})                   # with no slash in them
      | [^/\n:]*+ : .*? @(?={_HOST})           # up to what is plainly a host
      | [^/\n:]*+ : (?!\d++/) .* @             # up to the last @
      | [^/\s]* @                              # a token, before a host of one word
      | [^/\s:\[]*+ : (?!\d++(?![^/\s:,.)'"])) [^\s'"]++  # no port: a password that was cut short
    )""",
    re.I | re.X,
)
_QUERY = re.compile(r"""\A([^\s?]*+)\?[^\s'"]*""")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_bucket_url(location: object) -> bool:
    return BUCKET_URL.fullmatch(str(location)) is not None


def is_hub_url(location: object) -> bool:
    return str(location).lower().startswith("hf://")


def hub_source(url: str) -> dict[str, Any]:
    """Give the options of the source that `hf://datasets/OWNER/NAME[@REV][/PATH]` stands for."""
    if not (found := _HUB_URL.fullmatch(url)):
        raise ValueError("write a Hub URL as hf://datasets/OWNER/NAME, then any @REV and /PATH")
    dataset, rev, path = found.groups("")
    is_files = any(
        pattern.search(path) for pattern in (_GLOB_OR_TEXT, DATA_FILE, ARCHIVE, COMPRESSED)
    )
    part = {"data_files": (path,)} if is_files else {"data_dir": path.strip("/")}
    options = {"dataset": HUB_DATASETS + dataset, "rev": unquote(rev), **part}
    return {name: value for name, value in options.items() if value}


def scheme_of(location: object) -> str | None:
    """Of a URL, even if it has been made a `Path`."""
    return found[1] if (found := _SCHEME.match(str(location))) else None


def without_credentials(text: str) -> str:
    """Of any URLs in it. An ssh user name is no secret, and is needed to fetch again."""
    if ":/" not in text:
        return text
    pieces = _START.split(text)
    for place in range(2, len(pieces), 2):
        credentials, rest = _split(pieces[place])
        user = "" if _is_http(pieces[place - 2]) else credentials.partition(":")[0].rstrip("@")
        pieces[place] = (f"{user}@" if user else "") + _QUERY.sub(r"\1", rest)
    return "".join(pieces)


def requestable(url: str) -> str:
    """With its password escaped, so that no client takes part of it for a host and prints that.

    Only HTTP has a use for a password. Any other URL loses it.
    """
    scheme, start, tail = url.partition("://")
    credentials, rest = _split(tail)
    if not credentials.endswith("@"):
        return url
    parts = credentials[:-1].split(":", 1)[: 2 if _is_http(scheme) else 1]
    escaped = (quote(part, safe="%", errors="surrogateescape") for part in parts)
    return f"{scheme}{start}{':'.join(escaped)}@{rest}"


def _split(after_scheme: str) -> tuple[str, str]:
    """The credentials with their `@`, and what follows."""
    end = found.end() if (found := _CREDENTIALS.match(after_scheme)) else 0
    return after_scheme[:end], after_scheme[end:]


def _is_http(up_to_scheme: str) -> bool:
    return up_to_scheme.lower().endswith(("http", "https"))

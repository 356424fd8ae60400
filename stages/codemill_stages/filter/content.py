"""Measures of what a text is made of."""

import re
import string
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

_NOT_LETTERS = bytes(set(range(256)) - set(string.ascii_letters.encode()))
_BLOBS = {
    "base64": r"[A-Za-z0-9+/=\n]{64,}",
    "hex": r"(?:(?:0x|\\x)?[0-9a-fA-F]{2}(?:,\s*|\s+)|\\x[0-9a-fA-F]{2}){8,}",
    "unicode escapes": r"(?:\\u[0-9a-fA-F]{4}){8,}",
}
_UNSEEN = r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|<[^<>]*>"


def may_hold_blobs(texts: pa.ChunkedArray) -> list[bool]:
    """RE2 clears nearly every file at a fortieth of what Python's `re` would need."""
    found = pc.match_substring_regex(texts.cast(pa.binary()), "|".join(_BLOBS.values()))
    return list(found.to_pylist())


def blobs(text: str) -> Iterator[tuple[str, list[int]]]:
    """Each kind of encoded data that it has, and the lengths of its runs."""
    for kind, pattern in _BLOBS.items():
        if pc.match_substring_regex(pa.scalar(text.encode()), pattern).as_py():
            runs = re.findall(pattern, text)
            # A banner of `=` or a column of words is no base64.
            yield kind, [len(run) for run in runs if kind != "base64" or re.search(r"\d", run)]


def is_dense(text: str) -> bool:
    """Few spaces, and the punctuation of code, which long lines of text lack."""
    return text.count(" ") < len(text) / 10 < 3 * sum(map(text.count, ";{}(),"))


def letter_share(text: str, enough: float) -> float:
    """Exact, unless the ASCII letters alone are enough."""
    share = len(text.encode().translate(None, _NOT_LETTERS)) / len(text)
    return share if share >= enough or text.isascii() else sum(map(str.isalpha, text)) / len(text)


def visible_share(html: str) -> float:
    """How much of a page a reader sees. A run of whitespace counts once."""
    seen = pc.replace_substring_regex(pa.scalar(html), _UNSEEN, "").as_py()
    return len(" ".join(seen.split())) / max(len(" ".join(html.split())), 1)

"""Measures of what a text is made of."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2  # type: ignore[import-untyped]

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
    """Each kind of encoded data, and the lengths of its runs."""
    data = text.encode()
    for kind, pattern in _BLOBS.items():
        runs = re2.findall(pattern.encode(), data)
        # A banner of `=` or a column of words is no base64.
        yield kind, [len(run) for run in runs if kind != "base64" or re.search(rb"\d", run)]


def widest_lines(texts: pa.ChunkedArray) -> list[int]:
    """For each text, a number of bytes that none of its lines is longer than."""
    column = texts.cast(pa.large_binary()).combine_chunks()
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
    breaks = np.flatnonzero(np.frombuffer(data or b"", np.uint8) == ord("\n"))
    edges = np.sort(np.concatenate([bounds, breaks]), kind="stable")
    widths = np.diff(edges, append=edges[-1])
    return list(np.maximum.reduceat(widths, edges.searchsorted(bounds))[:-1].tolist())


def is_dense(text: str) -> bool:
    """Few spaces, and the punctuation of code, which long lines of text lack."""
    return text.count(" ") < len(text) / 10 < 3 * sum(map(text.count, ";{}(),"))


def letter_share(text: str, enough: float) -> float:
    """Exact, unless the ASCII letters alone are enough."""
    data = np.frombuffer(text.encode(), np.uint8)
    share = int(np.count_nonzero((data | 0x20) - np.uint8(ord("a")) < 26)) / len(text)
    return share if share >= enough or text.isascii() else sum(map(str.isalpha, text)) / len(text)


def visible_share(html: str) -> float:
    """How much of a page a reader sees. A run of whitespace counts once."""
    seen = pc.replace_substring_regex(pa.scalar(html), _UNSEEN, "").as_py()
    return len(" ".join(seen.split())) / max(len(" ".join(html.split())), 1)

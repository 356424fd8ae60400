"""The licences that source files state in their first comments, for a column of texts at once."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.syntax import lexemes
from codemill_stages._shared.licenses.allowed import is_permissive
from codemill_stages._shared.licenses.texts import comment_license

#: A header must begin in the first bytes of its file, and may then run on to a whole licence text.
_HEAD, _LONGEST = 4_000, 20_000
#: The lines of code that may stand above a file's own notice, and above a stricter one.
_PREAMBLE, _HEAD_LINES = 4, 30

#: Every header has one of these. Documentation says "proprietary" too, but in mid-sentence.
_LEGAL = (
    r"licen[sc]e|copyright|©|permission is|warrant|redistribution|gpl|rights reserved|this software"
    r"|commons clause|-commercial|commercial use|(?:research|academic)(?: use| purposes)? only"
    r"|(?:proprietary|confidential)(?:\.|\r?\n| and)"
)
#: As far as the end of the last paragraph that may be part of a header.
_HEADER = rf"(?is)\A.*(?:{_LEGAL})(?:.*(?:liab|damage|distribution))?(?:[^\n]|\n\r?[^\r\n])*"
#: How a line of a notice begins. A comment that only talks about a licence has no such line.
_NOTICE_LINE = r"""(?mx) ^[^\w\n"'`]*+ (?: Licen[sc]e[ \t]*+: | (?<=@)license\b | (?i:
      spdx-license-identifier: | (?:copyright|(?<=\()c\)|(?<=©))[ \t:]*+(?:\(c\)|©|\d{4})
    | (?:licen[sc]ed|released|distributed)\ under | permission\ is\ hereby
    | proprietary\ and\ confidential | .{0,60}\ is\ free\ software
    | (?:the\ contents\ of\ )?this\ (?:file|program|library|software|source|code|module|work)\b
      .{0,40}\b(?:under|subject\ to|governed\ by)\b ))"""


def header_licenses(texts: pa.Array, languages: pa.Array) -> pa.Array:
    """The SPDX expression in each text's header, or null if that leaves it to the licence file.

    RE2 finds the texts that may have a header, and where that ends. Equal ones are judged once.
    """
    data = pa.chunked_array(texts.cast(pa.large_binary())).combine_chunks()
    heads = pc.binary_slice(data, 0, _HEAD)
    ends = _header_ends(heads)
    if len(long := np.flatnonzero(ends > _HEAD * 3 // 4)):
        ends[long] = _header_ends(pc.binary_slice(data.take(long), 0, _LONGEST))
    rows = np.flatnonzero(ends)
    _, offsets, content = data.buffers()
    starts = np.frombuffer(offsets, np.int64)[data.offset :][rows].tolist()
    view = memoryview(content or b"")
    headers = zip(starts, ends[rows].tolist(), languages.take(rows).to_pylist(), strict=True)
    found = [
        _header_license(bytes(view[start : start + size]), language)
        for start, size, language in headers
    ]
    return pc.replace_with_mask(
        pa.nulls(len(data), pa.string()), ends > 0, pa.array(found, pa.string())
    )


def _header_ends(heads: pa.Array) -> np.ndarray:
    """The bytes of each that may be its header, which are mostly none."""
    rests = pc.replace_substring_regex(heads, _HEADER.encode(), "")
    sizes = pc.subtract(pc.binary_length(heads), pc.binary_length(rests))
    return np.array(sizes.fill_null(0))


@lru_cache(maxsize=1024)
def _header_license(head: bytes, language: str | None) -> str | None:
    text = head.decode(errors="ignore")
    blocks: list[tuple[int, list[str]]] = []  # the lines of code above each, and its comments
    depth = done = 0
    for kind, start, end in lexemes(text, language):
        if kind == "comment":
            gap = text[done:start].removeprefix("<?php")
            depth += sum(bool(line.strip()) for line in gap.split("\n"))
            if depth > _HEAD_LINES:
                break
            if not blocks or gap.strip() or gap.count("\n") > 1:
                blocks.append((depth, []))
            is_word = text[start].isalpha()  # a mark such as REM
            blocks[-1][1].append(text[start:end].partition(" ")[2] if is_word else text[start:end])
            done = end
    legal = [
        (depth, comment)
        for depth, lines in blocks
        if re.search(_NOTICE_LINE if depth else f"(?i){_LEGAL}", comment := "\n".join(lines))
    ]
    found = comment_license("\n\n".join(comment for _, comment in legal))
    if found and is_permissive(found):
        # Further down, it may be that of one borrowed function, which does not free the file.
        return comment_license("\n\n".join(text for depth, text in legal if depth <= _PREAMBLE))
    return found

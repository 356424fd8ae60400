"""The prompts and answers of samples, which is what tells samples of one template apart.

Thousands of different samples may share a long instruction, a schema or worked examples. So what
two samples share in their prompts is no sign of a copy, while what differs there is a sign against.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill.documents import are_files, utf8
from codemill.tokenizer import Conversation
from codemill.toolkit import Hashes, is_in
from codemill_stages._shared import shingles

#: What is compared of a document.
COLUMNS = ("text", "prompt", "conversation", "language", "path")

#: Where the answer starts in a sample that a template has already made into one text.
_ANSWER_MARK = (
    r"(?m)^(?:##+ |\*\*)?(?:(?i:assistant)|Response|Answer|Output|Solution|Completion|Label|SQL|A)"
    r"(?:\*\*|:|$)|ASSISTANT:|\[/INST\]|(?:\|>|_turn>)(?:assistant|model)|<\W(?i:assistant)\W>"
)


def files_of(table: pa.Table) -> pa.ChunkedArray:
    """Each document's path, less the number after the `:` of a row that is known by its line."""
    trimmed = pc.ascii_rtrim(table["path"], "0123456789")
    return pc.if_else(pc.ends_with(trimmed, ":"), trimmed, table["path"])


def is_row(table: pa.Table) -> NDArray[np.bool_]:
    """Whether each document lacks a path or a language, and so may be a sample in one text."""
    return np.asarray(pc.or_(pc.is_null(table["language"]), pc.ends_with(files_of(table), ":")))


def answers(table: pa.Table) -> list[bytes]:
    """Each document's text, or a sample's answers with one token that stands for its prompts.

    That token keeps apart the many samples whose answer is the same short label.
    """
    texts = shingles.without_headers(table)
    for row, parts in _given_parts(table, texts):
        texts[row] = b"\n".join(
            [*parts[1::2], b"%x" % crc32(b"".join(b"".join(parts[::2]).split()))]
        )
    return texts


def parts_of(table: pa.Table, texts: list[bytes]) -> dict[int, list[bytes]]:
    """By row, each sample's prompts and answers in turn. `texts` are `without_headers`."""
    rows = pa.array(np.flatnonzero(is_row(table)))
    rows = rows.filter(pc.match_substring_regex(table["text"].take(rows), _ANSWER_MARK))
    parts = {}
    for row in rows.to_pylist():
        text = texts[row].decode()
        cut = max((mark.start() for mark in re.finditer(_ANSWER_MARK, text)), default=0)
        parts[row] = [text[:cut].encode(), text[cut:].encode()]
    return parts | dict(_given_parts(table, texts))


def repeats(own: Hashes, parts: Hashes, other: Hashes, threshold: float) -> bool:
    """Whether every exchange of a sample is in another document, given their sorted shingles.

    `parts` has the part in which each of `own` first occurs. An exchange is measured as by Jaccard,
    with each shingle that is new standing for one that it has replaced. But of those that are not
    new, only the answer's count.
    """
    is_new = ~is_in(own, other)
    is_answer = parts % 2 == 1
    # What follows the last answer, such as the tools, belongs to the last exchange.
    exchanges = np.minimum(parts // 2, parts[is_answer].max(initial=0) // 2)
    shared, new = np.bincount(exchanges, is_answer & ~is_new), np.bincount(exchanges, is_new)
    return bool((shared >= threshold * (shared + 2 * new)).all())


def _given_parts(table: pa.Table, texts: list[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """The rows that have a prompt or a conversation, each with its prompts and answers in turn."""
    rows = np.flatnonzero(~are_files(table))
    columns = (utf8(table[name].take(rows)) for name in ("prompt", "conversation"))
    for row, prompt, stored in zip(rows.tolist(), *columns, strict=True):
        if stored is None:
            yield row, [prompt, texts[row]]
            continue
        messages, tools = Conversation.from_stored(stored.decode())
        parts = [b""] if messages and messages[0]["role"] == "assistant" else []
        for _, turns in groupby(messages, lambda turn: turn["role"] == "assistant"):
            parts.append(Conversation([*turns]).transcript().encode())
        if tools:
            parts += [b""] * (len(parts) % 2) + [Conversation([], tools).transcript().encode()]
        if len(parts) > 1:  # one without an answer is compared as any text is
            yield row, parts

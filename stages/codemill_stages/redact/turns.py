"""Redacts a conversation text by text, so that no replacement can damage its structure."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from codemill.tokenizer import Conversation, edited, parsed

#: Takes texts and the row that each is from, and gives them redacted.
Scan = Callable[[Sequence[str], Sequence[int]], Sequence[str]]
_Edit = Callable[[str | None, str], str]


def redacted(conversations: dict[int, Conversation], scan: Scan) -> dict[int, Conversation]:
    """Each text is scanned on its own, and then after its key, which may say that it is secret."""
    values: dict[int, Any] = {row: list(it) for row, it in conversations.items()}
    values = _scanned(values, scan, lambda key, text: "")
    values = _scanned(values, scan, _after_key)
    return {row: Conversation(*it) for row, it in values.items()}


def _after_key(key: str | None, text: str) -> str | None:
    is_plain = key not in (None, "role", "content") and set(text).isdisjoint('"\\\n')
    return f'"{key}": "' if is_plain else None


def _scanned(
    values: dict[int, Any], scan: Scan, opening: Callable[[str | None, str], str | None]
) -> dict[int, Any]:
    """`opening` gives what to put before a text, up to its quote, or None to pass over it."""
    texts: list[str] = []
    rows: list[int] = []

    def collect(key: str | None, text: str) -> str:
        if (start := opening(key, text)) is not None:
            texts.append(start + text + start[-1:])
        return text

    def replace(key: str | None, text: str) -> str:
        if (start := opening(key, text)) is None:
            return text
        return next(results).removeprefix(start).removesuffix(start[-1:])

    for row, value in values.items():
        edited(value, _inside_json(collect))
        rows += [row] * (len(texts) - len(rows))
    results = iter(scan(texts, rows))
    return {row: edited(value, _inside_json(replace)) for row, value in values.items()}


def _inside_json(edit: _Edit) -> _Edit:
    """A call's arguments may come as JSON, whose escapes would hide a secret."""

    def outer(key: str | None, text: str) -> str:
        if key != "arguments" or (inner := parsed(text)) is text:
            return edit(key, text)
        changed = edited(inner, edit)
        return text if changed == inner else json.dumps(changed, ensure_ascii=False)

    return outer

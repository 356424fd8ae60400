"""Conversations to the ids of `apply_chat_template`, with the ranges of those that are learned."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import AddedToken, Tokenizer

from codemill.tokenizer.chat.conversation import Conversation
from codemill.tokenizer.chat.script import Range, Script, Writer
from codemill.tokenizer.chat.template import ChatTemplate
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.stream import Ids
from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.vocabulary import Vocabulary

_ANCHOR = "\U0010fffe\U0010ffff"  # stands for the control token before a text


class Chat(NamedTuple):
    ids: Ids
    #: Of `ids`: each answer, with the token that ends it.
    loss_ranges: list[Range]
    #: The texts between its control tokens, end to end.
    text: str


class _Piece(NamedTuple):
    """A text, and the control token that follows it unless it is the last."""

    start: int
    text: str
    control: list[int]


class ChatEncoder:
    def __init__(self, vocabulary: Vocabulary, engine: Engine) -> None:
        self._vocabulary, self._engine = vocabulary, engine
        self._ids = {token: id for id, token in vocabulary.special.items()}
        self._writer = Writer(ChatTemplate(vocabulary.config), _any_of(self._ids))
        #: The source's own marker bytes, which text cannot hold if markers are merged.
        self._escapes = {
            chr(byte): vocabulary.controls[name]
            for byte, name in c.ESCAPES.items()
            if vocabulary.settings.indent == "merged"
        }
        self._cuts = _any_of([*self._ids, *self._escapes])
        self._flags = {it["content"]: it for it in vocabulary.spec["added_tokens"]}

    def write(self, conversation: Conversation, *, prompt: bool = False) -> Script:
        """Raises `ConversationError` if the template cannot write it."""
        return self._writer.write(conversation, prompt=prompt)

    def encode(self, scripts: Sequence[Script], *, check: bool = False) -> list[Chat]:
        cut = [self._pieces(script.text) for script in scripts]
        texts = [
            (piece.text.replace(script.mark, ""), piece.start > 0)
            for script, pieces in zip(scripts, cut, strict=True)
            for piece in pieces
        ]
        rows = iter(self._encode(texts, check=check))
        return [
            self._chat(script, pieces, [next(rows) for _ in pieces])
            for script, pieces in zip(scripts, cut, strict=True)
        ]

    def _pieces(self, text: str) -> list[_Piece]:
        pieces, start = [], 0
        for found in self._cuts.finditer(text):
            token, before = found[0], text[start : found.start()]
            flags = self._flags.get(token, {})
            control = self._escapes[token] if token in self._escapes else self._ids[token]
            pieces.append(
                _Piece(start, before.rstrip() if flags.get("lstrip") else before, [control])
            )
            start = found.end()
            if flags.get("rstrip"):
                start = len(text) - len(text[start:].lstrip())
        return [*pieces, _Piece(start, text[start:], [])]

    def _chat(self, script: Script, pieces: Sequence[_Piece], rows: Sequence[Ids]) -> Chat:
        runs = [
            np.append(row, np.array(it.control, row.dtype))
            for it, row in zip(pieces, rows, strict=True)
        ]
        starts, firsts = [it.start for it in pieces], np.cumsum([0, *map(len, runs)]).tolist()

        def position(place: int, *, is_end: bool) -> int:
            """A token that lies across the edge of an answer belongs to it."""
            number = bisect_right(starts, place) - 1
            (start, text, _), row = pieces[number], rows[number]
            if place >= start + len(text):
                return int(firsts[number] + len(runs[number] if place > start + len(text) else row))
            (head,) = self._encode([(text[: place - start].replace(script.mark, ""), start > 0)])
            shared = int(np.append(head[: len(row)] == row[: len(head)], False).argmin())
            return int(firsts[number] + shared + (is_end and shared < len(head)))

        ranges = [(position(a, is_end=False), position(b, is_end=True)) for a, b in script.answers]
        escaped = {id: text for text, id in self._escapes.items()}
        text = "".join(it.text + "".join(escaped.get(id, "") for id in it.control) for it in pieces)
        return Chat(np.concatenate(runs), ranges, text.replace(script.mark, ""))

    def _encode(self, texts: Sequence[tuple[str, bool]], *, check: bool = False) -> list[Ids]:
        """Each comes with whether it follows a control token."""
        if self._vocabulary.byte_level:
            ids, offsets = self._engine.encode([text for text, _ in texts], check=check)
            return np.split(ids, offsets[1:])[:-1]
        rows = []
        for text, follows in texts:
            own = self._original.encode(_ANCHOR * follows + text, add_special_tokens=False).ids
            if self._vocabulary.special.keys().isdisjoint(own) and _ANCHOR not in text:
                rows.append(np.array(own[follows:], np.uint32))
            else:
                rows.append(self._engine.encode([text])[0])
        return rows

    @cached_property
    def _original(self) -> Tokenizer:
        """Whether SentencePiece's space comes after a control token is up to each tokenizer."""
        tokenizer = Tokenizer.from_str(self._vocabulary.definition)
        tokenizer.add_tokens([AddedToken(_ANCHOR, normalized=False)])
        tokenizer.encode_special_tokens = True
        return tokenizer


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(tokens, key=lambda it: (-len(it), it))
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

"""Conversations to the ids of `apply_chat_template`, with the ranges of those that are learned."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np
from tokenizers import AddedToken, Tokenizer

from codemill._util.arrays import edges
from codemill.tokenizer.chat.answers import Range
from codemill.tokenizer.chat.conversation import Conversation
from codemill.tokenizer.chat.script import Script, Writer
from codemill.tokenizer.chat.template import ChatTemplate
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.stream import Ids
from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.vocabulary import Vocabulary

_SPACE = re.compile(r"\s*")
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
        controls = vocabulary.special_by_token
        eos = vocabulary.settings.controls.get(c.EOS, "")
        self._writer = Writer(ChatTemplate(vocabulary.config), _any_of(controls), eos)
        #: The source's own marker bytes by their ids. Text cannot hold them if markers are merged.
        self._escapes = {
            vocabulary.controls[name]: chr(byte)
            for byte, name in c.ESCAPES.items()
            if vocabulary.settings.indent == "merged"
        }
        self._ids = controls | {text: id for id, text in self._escapes.items()}
        self._cuts = _any_of(self._ids)
        self._flags = {token["content"]: token for token in vocabulary.spec["added_tokens"]}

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
            before = before.rstrip() if flags.get("lstrip") else before
            pieces.append(_Piece(start, before, [self._ids[token]]))
            space = flags.get("rstrip") and _SPACE.match(text, found.end())
            start = (space or found).end()
        return [*pieces, _Piece(start, text[start:], [])]

    def _chat(self, script: Script, pieces: Sequence[_Piece], rows: Sequence[Ids]) -> Chat:
        runs = [
            np.append(row, np.array(piece.control, row.dtype))
            for piece, row in zip(pieces, rows, strict=True)
        ]
        starts, firsts = [piece.start for piece in pieces], edges([*map(len, runs)]).tolist()
        found: list[Range] = []
        places = (place for answer in script.answers for place in answer)
        for number, own in groupby(places, lambda place: bisect_right(starts, place) - 1):
            piece, first = pieces[number], firsts[number]
            counts = self._ids_before(piece, rows[number], list(own), script.mark)
            found += [(first + whole, first + begun) for whole, begun in counts]
        # A token that lies across the edge of an answer belongs to it.
        ranges = [(start[0], end[1]) for start, end in zip(found[::2], found[1::2], strict=True)]
        text = "".join(
            piece.text + "".join(self._escapes.get(id, "") for id in piece.control)
            for piece in pieces
        )
        return Chat(np.concatenate(runs), ranges, text.replace(script.mark, ""))

    def _ids_before(self, piece: _Piece, row: Ids, places: list[int], mark: str) -> list[Range]:
        """For each place in the script, how many of a piece's ids have ended, and have begun."""
        size = len(piece.text)
        inside = [place - piece.start for place in places if place - piece.start < size]
        counts = [len(row) + (place - piece.start > size) for place in places[len(inside) :]]
        behind = [(count, count) for count in counts]
        parts = [piece.text[a:b].replace(mark, "") for a, b in pairwise([0, *inside, size])]
        *offsets, total = accumulate(len(part.encode()) for part in parts)
        vocabulary = self._vocabulary
        if vocabulary.has_bytes and (bounds := edges(vocabulary.token_sizes[row]))[-1] == total:
            whole = (bounds.searchsorted(offsets, "right") - 1).tolist()
            return [*zip(whole, bounds.searchsorted(offsets).tolist(), strict=True), *behind]
        found = []  # the tokenizer changes the text, so only its ids can tell
        for head in self._encode([(text, piece.start > 0) for text in accumulate(parts[:-1])]):
            shared = int(np.append(head[: len(row)] == row[: len(head)], False).argmin())
            found.append((shared, shared + (shared < len(head))))
        return found + behind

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
    longest_first = sorted(tokens, key=lambda token: (-len(token), token))
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

"""What each id stands for, as bytes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from codemill.errors import UsageError
from codemill.syntax import indent
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model.vocabulary import Vocabulary

IdsLike = Sequence[int] | np.ndarray


_CONTEXT = 6  # ids that a tokenizer without bytes sees again, to space the next ones rightly


class Spelling:
    """What each id stands for, with the markers as the bytes that `Restorer` reads."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        ids = vocabulary.controls
        written = {c.NEWLINE: b"\n", c.INDENT: indent.INDENT, c.DEDENT: indent.DEDENT}
        written |= {name: bytes([byte]) for byte, name in (c.ESCAPES | c.TAG_ESCAPES).items()}
        #: The ids that are not the model's to decode.
        self.literal = dict.fromkeys(vocabulary.special, b"")
        self.literal |= {ids[name]: data for name, data in written.items() if name in ids}
        if not vocabulary.has_bytes and "\n" in vocabulary.ids:
            self.literal[vocabulary.ids["\n"]] = b"\n"

    @cached_property
    def table(self) -> list[bytes]:
        """Of a vocabulary that has bytes."""
        old, new = indent.INDENT + indent.DEDENT, b"\xf8\xf8"  # as invalid as they were
        if self.vocabulary.settings.indent == "merged":
            old, new = old + bytes([c.INDENT_BYTE, c.DEDENT_BYTE]), new + old
        markers = bytes.maketrans(old, new)
        tokens = enumerate(self.vocabulary.token_bytes)
        tags = bytes(c.TAG_ESCAPES) if self.vocabulary.settings.layout.inline_tags else b""
        return [self.literal.get(id, data.translate(markers, tags)) for id, data in tokens]

    def checked(self, ids: IdsLike | Any) -> list[int]:
        """Takes a list, a NumPy array or a tensor."""
        try:
            array = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        except ValueError:  # rows of different lengths
            array = np.empty((0, 0))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise UsageError(
                "expected one flat sequence of whole numbers; decode_batch takes several."
            )
        size = self.vocabulary.size
        if array.size and not 0 <= int(array.min()) <= int(array.max()) < size:
            place = next(i for i, id in enumerate(array.tolist()) if not 0 <= id < size)
            raise UsageError(
                f"id {array[place]} at position {place} is outside the vocabulary "
                f"(0 to {size - 1}). Is this the tokenizer that made the ids?"
            )
        return array.tolist()  # type: ignore[no-any-return]

    def shown(self, id: int) -> bytes:
        """A token for people to read: control tokens and markers by name."""
        vocabulary = self.vocabulary
        if id in vocabulary.special:
            return vocabulary.tokens[id].encode()
        if not vocabulary.has_bytes:
            return vocabulary.tokens.get(id, "").replace("\u2581", " ").encode()
        data = self.table[id].replace(indent.INDENT, c.INDENT.encode())
        return data.replace(indent.DEDENT, c.DEDENT.encode())


class ByteReader:
    """Bytes for runs of ids. A vocabulary without bytes needs its own decoder, and context."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._seen: list[int] = []
        self._held: list[int] = []  # part of a character

    def read(self, ids: Sequence[int]) -> bytes:
        if self._spelling.vocabulary.has_bytes:
            return b"".join(map(self._spelling.table.__getitem__, ids))
        chunks = []
        for id in ids:
            if (literal := self._spelling.literal.get(id)) is None:
                self._held.append(id)
            elif literal:
                chunks += [self.flush(), literal]
        return b"".join([*chunks, self._release(final=False)])

    def flush(self) -> bytes:
        data, self._seen = self._release(final=True), []
        return data

    def _release(self, *, final: bool) -> bytes:
        if not self._held:
            return b""
        decode = self._spelling.vocabulary.reference.decode
        text: str = decode(self._seen + self._held, False)[len(decode(self._seen, False)) :]
        if text.endswith("\ufffd") and not final:
            return b""
        self._seen, self._held = (self._seen + self._held)[-_CONTEXT:], []
        return text.encode()


def show(spelling: Spelling, ids: Iterable[int]) -> str:
    gap = b"" if spelling.vocabulary.has_bytes else b" "
    return gap.join(map(spelling.shown, ids)).decode(errors="replace")

"""What the editors' layouts are made of: texts that are clipped, and a model's control tokens."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from codemill import UsageError
from codemill.tokenizer import FIM, METASPACE, Codec, Layout, Mark, all_controls

#: To a token, in all but a few texts. It only spares the encoding of text that will not be sent.
MOST_CHARACTERS = 5
_UNSETTLED = 32  # tokens beside a cut, which may differ from those of the whole text


class Control(NamedTuple):
    """A control token. With no spelling, the server adds it."""

    spelling: str
    id: int


#: Two texts in a row are encoded as one, unless this stands between them.
CUT = Control("", -1)
Piece = str | Control


class Tokens:
    """The recipe's tokenizer or, with no `codec`, what is known of one yet to be trained."""

    def __init__(self, codec: Codec | None, count: Callable[[Sequence[str]], list[int]]) -> None:
        self._codec, self.count = codec, count
        #: Of one text. Chunks and lines come up again in the samples of nearby holes.
        self.size = lru_cache(4096)(self._size)
        if not codec:
            self.layout = Layout()
            self._ids = {name: id for id, name in enumerate(all_controls())}
            self.roles = {name: name for name in self._ids}
            self.start = [Control("", self._ids["<bos>"])]
            return
        vocabulary = codec.vocabulary
        if not vocabulary.has_bytes:
            raise UsageError(
                "complete needs a tokenizer that keeps all text, and this one is neither a "
                "byte-level BPE nor a SentencePiece that codemill knows. Use that of a code model."
            )
        self.layout, self.roles = vocabulary.settings.layout, vocabulary.settings.controls
        self._ids = vocabulary.special_by_token
        self.start = [Control("", id) for id in vocabulary.start_ids]

    def _size(self, text: str) -> int:
        return len(self._codec.engine.encode([text])[0]) if self._codec else self.count([text])[0]

    def find(self, *spellings: str) -> Control | None:
        """The first of these control tokens that it has."""
        token = next(filter(self._ids.__contains__, spellings), None)
        if token and self.layout.leading_space:
            return Control(token.replace(METASPACE, " "), self._ids[token])
        return Control(token, self._ids[token]) if token else None

    @cached_property
    def fim(self) -> list[Control]:
        """The tokens before the prefix, the suffix and, unless it has none, the middle."""
        return [token for role in FIM if (token := self.find(self.roles.get(role, "")))]

    def clipped(self, text: str, most: int, *, keep_end: bool) -> tuple[str, int] | None:
        """Its first or last tokens, and their number. None if their text is encoded otherwise."""
        kept, near_cut = (_tail, _head) if keep_end else (_head, _tail)
        if not self._codec:
            text = text[kept(len(text) * most // max(self.size(text), 1))]
            return text, self.size(text)
        encode, reach = self._codec.engine.encode, MOST_CHARACTERS * most
        ids, _ = encode([seen := text[kept(reach)]])
        if len(text) > reach and len(ids) < most + _UNSETTLED:
            ids, _ = encode([seen := text])
        if len(ids) <= most:
            return text, len(ids)
        vocabulary, data = self._codec.vocabulary, seen.encode()
        sizes = vocabulary.token_sizes
        if sizes[ids].sum() != len(data):  # the tokenizer normalises the text, or drops some
            data = b"".join(vocabulary.token_bytes[id] for id in ids.tolist())
        ids = ids[kept(most)]
        by_cut = ids[near_cut(2 * _UNSETTLED)]
        data = data[kept(sizes[ids].sum())]
        again, _ = encode([data[near_cut(sizes[by_cut].sum())].decode(errors="ignore")])
        if again[near_cut(_UNSETTLED)].tolist() != by_cut[near_cut(_UNSETTLED)].tolist():
            return None
        return data.decode(errors="ignore"), most


def _head(count: int) -> slice:
    return slice(count)


def _tail(count: int) -> slice:
    return slice(-count, None) if count else slice(0)


def spelled_out(pieces: Iterable[Piece]) -> tuple[str, list[Mark]]:
    """A prompt, and where its control tokens are."""
    texts, marks, size = [], [], 0
    for piece in pieces:
        texts.append(piece if isinstance(piece, str) else piece.spelling)
        start, size = size, size + len(texts[-1].encode())
        if isinstance(piece, Control):
            marks.append(Mark(start, size, piece.id))
    return "".join(texts), marks


def last_lines(text: str, count: int) -> str:
    """The one that the text ends in counts, even if it is empty."""
    head, *lines = text.rsplit("\n", count)
    return text[len(head) + 1 :] if len(lines) == count else text


def first_lines(text: str, count: int) -> str:
    *lines, tail = text.split("\n", count)
    return text[: len(text) - len(tail)] if len(lines) == count else text

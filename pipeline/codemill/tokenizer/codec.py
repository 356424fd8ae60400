"""The one encoder, under both the stages and `CodeTokenizer`: documents to ids and back."""

from collections.abc import Sequence

from codemill.arrays import Ints
from codemill.syntax.indent import DEFAULT_UNIT
from codemill.tokenizer.decoding import Decoder, IdsLike, Spelling
from codemill.tokenizer.engine import Engine
from codemill.tokenizer.grammar import Annotated
from codemill.tokenizer.stream import Ids, render
from codemill.tokenizer.vocabulary import Vocabulary


class Codec:
    def __init__(self, vocabulary: Vocabulary, *, fast: bool = True) -> None:
        self.vocabulary = vocabulary
        self.engine = Engine(vocabulary, fast=fast)
        self.spelling = Spelling(vocabulary)

    def encode(self, docs: Sequence[Annotated], *, check: bool = False) -> tuple[Ids, Ints]:
        """All the ids, and where each document's start."""
        stream = render(docs, self.vocabulary.controls, self.vocabulary.settings.indent)
        return stream.splice(*self.engine.encode(stream.pieces, check=check))

    def decoder(self, unit: str | None = None) -> Decoder:
        return Decoder(self.spelling, unit or self.vocabulary.settings.indent_unit or DEFAULT_UNIT)

    def decode(self, ids: IdsLike) -> str:
        decoder = self.decoder()
        return decoder.feed(ids) + decoder.finish()

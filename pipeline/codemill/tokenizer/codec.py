"""The one encoder, under both the stages and `CodeTokenizer`: documents to ids and back."""

from collections.abc import Sequence

from codemill._util.arrays import Ints
from codemill.syntax.indent import DEFAULT_UNIT
from codemill.tokenizer.decoding import Decoder
from codemill.tokenizer.format.grammar import AnnotatedText
from codemill.tokenizer.format.stream import Ids, Stream, render
from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.spelling import IdsLike, Spelling
from codemill.tokenizer.model.vocabulary import Vocabulary


class Codec:
    def __init__(self, vocabulary: Vocabulary, *, fast: bool = True) -> None:
        self.vocabulary = vocabulary
        self.engine = Engine(vocabulary, fast=fast)
        self.spelling = Spelling(vocabulary)

    def render(self, docs: Sequence[AnnotatedText], *, origins: bool = False) -> Stream:
        controls, settings = self.vocabulary.controls, self.vocabulary.settings
        return render(docs, controls, settings.indent, settings.layout, origins=origins)

    def encode(self, docs: Sequence[AnnotatedText], *, check: bool = False) -> tuple[Ids, Ints]:
        """All the ids, and where each document's start."""
        stream = self.render(docs)
        return stream.splice(*self.engine.encode(stream.pieces, check=check))

    def decoder(self, prompt: IdsLike = (), unit: str | None = None) -> Decoder:
        unit = unit or self.vocabulary.settings.indent_unit or DEFAULT_UNIT
        return Decoder(self.spelling, unit, prompt)

    def decode(self, ids: IdsLike) -> str:
        decoder = self.decoder()
        return decoder.feed(ids) + decoder.finish()

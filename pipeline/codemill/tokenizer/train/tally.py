"""All that training needs to know of its text. Tallies of parts add up, in any order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import pyarrow as pa

from codemill.documents import deserialize, serialize
from codemill.errors import UsageError
from codemill.tokenizer.format.batch import Documents
from codemill.tokenizer.format.stream import render
from codemill.tokenizer.train.counting import count_chunks, count_lines, summed, words_in
from codemill.tokenizer.train.options import TrainOptions

MAX_TRAINING_BYTES = 2_000_000_000  # one process holds all its distinct words
_HELD = 16  # tallies of batches, before they are added up


class Tally(NamedTuple):
    #: Each has a `word` and a `count` column. Lines are counted only for `phrases`.
    words: pa.Table
    lines: pa.Table

    @classmethod
    def of(cls, batches: Iterable[Documents], options: TrainOptions) -> Self:
        """It counts in the very pieces that encoding will see."""
        ids, normalizer = dict.fromkeys(options.controls, 0), options.normalizer()
        held, total = list[Self](), 0
        for docs in batches:
            texts = render(docs, ids, options.mode).texts
            if (total := total + texts.nbytes) > MAX_TRAINING_BYTES:
                raise UsageError("over 2 GB of training text, which is the limit. Pass a sample.")
            if normalizer:
                texts = pa.array(map(normalizer.normalize_str, texts.to_pylist()), texts.type)
            lines = count_lines(texts if options.phrases else texts[:0])
            held.append(cls(count_chunks(texts, options), lines))
            if len(held) == _HELD:
                held = [cls.sum(held)]
        chunks = cls.sum(held)
        return cls.sum([chunks._replace(words=words_in(chunks.words, options))])

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self:
        return cls(summed(part.words for part in parts), summed(part.lines for part in parts))

    def to_bytes(self) -> bytes:
        table = pa.concat_tables(self).replace_schema_metadata({"words": str(len(self.words))})
        return bytes(serialize(table))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        table = deserialize(data)
        words = int(table.schema.metadata[b"words"])
        return cls(table[:words], table[words:])

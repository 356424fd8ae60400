"""All that training needs to know of its text. Tallies of parts add up, in any order."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import pyarrow as pa

from codemill.errors import UsageError
from codemill.tokenizer.format.batch import Documents
from codemill.tokenizer.format.stream import render
from codemill.tokenizer.train.counting import count_chunks, summed, words_in
from codemill.tokenizer.train.options import TrainOptions
from codemill.tokenizer.train.phrases import count_lines

MAX_TRAINING_BYTES = 2_000_000_000  # one process holds all its distinct words
_HELD = 16  # tallies of batches, before they are added up


class Tally(NamedTuple):
    #: Each has a `word` and a `count` column. Lines are counted only for `phrases`.
    words: pa.Table
    lines: pa.Table
    #: In bytes of source.
    size: int

    @classmethod
    def of(cls, batches: Iterable[Documents], options: TrainOptions) -> Self:
        """It counts in the very pieces that encoding will see."""
        ids, normalizer = dict.fromkeys(options.controls, 0), options.normalizer()
        held, total = list[Self](), 0
        for docs in batches:
            texts = render(docs, ids, options.mode).texts
            size = texts.nbytes if len(texts) else 0
            if (total := total + size) > MAX_TRAINING_BYTES:
                raise UsageError("over 2 GB of training text, which is the limit. Pass a sample.")
            pieces = texts.to_pylist()
            pieces = list(map(normalizer.normalize_str, pieces)) if normalizer else pieces
            lines = count_lines(pieces if options.phrases else [], options.max_word_length)
            held.append(cls(count_chunks(pieces, options), lines, size))
            if len(held) == _HELD:
                held = [cls.sum(held)]
        chunks = cls.sum(held)
        return cls.sum([chunks._replace(words=words_in(chunks.words, options))])

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self:
        return cls(
            summed(it.words for it in parts),
            summed(it.lines for it in parts),
            sum(it.size for it in parts),
        )

    def to_bytes(self) -> bytes:
        rest = json.dumps([len(self.words), self.size])
        table = pa.concat_tables([self.words, self.lines]).replace_schema_metadata({"rest": rest})
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        table = pa.ipc.open_stream(data).read_all()
        words, size = json.loads(table.schema.metadata[b"rest"])
        return cls(table[:words], table[words:], size)

"""A second phase of merges, across the words of a line, as in SuperBPE (arXiv:2503.13423).

The result is an ordinary BPE whose pre-tokenizer cuts only at line ends and around digits.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import Ints
from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary
from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.bpe import learn_merges
from codemill.tokenizer.train.counting import cut_long_words, table_of
from codemill.tokenizer.train.merges import BYTES, Pair, bpe_tokenizer, spelled, without

#: It means the same to `re` and to `tokenizers`. The bound keeps a minified file cheap.
LINES = r"[0-9]{1,3}|[^\r\n0-9]{1,256}[\r\n]*|[\r\n]+"
_MAX_BYTES = 12_000_000  # of distinct lines; learning from them takes twenty times the memory


def count_lines(pieces: list[str], limit: int) -> pa.Table:
    found = map(re.compile(LINES).findall, cut_long_words(pieces, limit))
    return table_of(Counter(line for lines in found for line in lines))


def with_phrases(
    merges: Sequence[Pair], lines: pa.Table, forbidden: Collection[bytes], room: int, min_count: int
) -> list[Pair]:
    """The merges, and after them those of the lines that they encode: `room` in all at most."""
    so_far = bpe_tokenizer((), merges, patterns.splitter(LINES))
    engine = Engine(Vocabulary(so_far.to_str(), Settings(controls={})))
    texts, counts = _thinned(lines)
    ids, offsets = engine.encode(texts, check=True)
    tokens = [*BYTES, *(left + right for left, right in merges)]
    limit = room - len(merges) + len(forbidden)
    learned = learn_merges(ids, np.diff(offsets), counts, len(tokens), limit, min_count)
    return without(forbidden, [*merges, *spelled(learned, tokens)])[:room]


def _thinned(lines: pa.Table) -> tuple[list[str], Ints]:
    """Every nth occurrence in sorted order, counted n times. No frequent line is left out."""
    lines = lines.sort_by("word")
    sizes, reached = np.asarray(pc.binary_length(lines["word"])), np.cumsum(lines["count"])
    for nth in count(1):
        taken = np.diff(reached // nth, prepend=0)
        if sizes[taken > 0].sum() <= _MAX_BYTES:
            break
    return lines["word"].filter(taken > 0).to_pylist(), nth * taken[taken > 0]

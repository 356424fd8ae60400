"""A second phase of merges, across the words of a line, as in SuperBPE (arXiv:2503.13423).

The result is an ordinary BPE whose pre-tokenizer cuts only at line ends and around digits.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary
from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.bpe import learn_merges
from codemill.tokenizer.train.counting import thinned
from codemill.tokenizer.train.merges import BYTES, Pair, bpe_tokenizer, spelled, without

_MAX_BYTES = 12_000_000  # of distinct lines; learning from them takes twenty times the memory


def with_phrases(
    merges: Sequence[Pair], lines: pa.Table, forbidden: Collection[bytes], room: int, min_count: int
) -> list[Pair]:
    """The merges, and after them those of the lines that they encode: `room` in all at most."""
    so_far = bpe_tokenizer((), merges, patterns.splitter(patterns.LINES))
    engine = Engine(Vocabulary(so_far.to_str(), Settings(controls={})))
    texts, counts = thinned(lines, _MAX_BYTES)
    ids, offsets = engine.encode(texts.to_pylist(), check=True)
    tokens = [*BYTES, *(left + right for left, right in merges)]
    limit = room - len(merges) + len(forbidden)
    learned = learn_merges(ids, np.diff(offsets), counts, len(tokens), limit, min_count)
    return without(forbidden, [*merges, *spelled(learned, tokens)])[:room]

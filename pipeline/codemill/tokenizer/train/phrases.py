"""A second phase of merges, across the words of a line, as in SuperBPE (arXiv:2503.13423).

The result is an ordinary BPE whose pre-tokenizer cuts only at line ends and around digits.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from codemill.tokenizer.model.engine import Engine
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary
from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.bpe import learn_merges
from codemill.tokenizer.train.counting import cut_long_words, table_of
from codemill.tokenizer.train.merges import BYTES, Pair, bpe_tokenizer, spelled

#: It means the same to `re` and to `tokenizers`. The bound keeps a minified file cheap.
LINES = r"[0-9]{1,3}|[^\r\n0-9]{1,256}[\r\n]*|[\r\n]+"


def count_lines(pieces: list[str], limit: int) -> pa.Table:
    found = map(re.compile(LINES).findall, cut_long_words(pieces, limit))
    return table_of(Counter(line for lines in found for line in lines))


def with_phrases(
    merges: Sequence[Pair], lines: pa.Table, forbidden: Collection[bytes], room: int, min_count: int
) -> list[Pair]:
    """The merges, and after them those of the lines that they encode: `room` in all at most."""
    so_far = bpe_tokenizer((), merges, patterns.splitter(LINES))
    engine = Engine(Vocabulary(so_far.to_str(), Settings(controls={})))
    ids, offsets = engine.encode(lines["word"].to_pylist(), check=True)
    tokens = [*BYTES, *(left + right for left, right in merges)]
    limit = room - len(merges) + len(forbidden)
    counts = lines["count"].to_numpy()
    learned = learn_merges(ids, np.diff(offsets), counts, len(tokens), limit, min_count)

    merges, known = list(merges), set(tokens)
    for left, right in spelled(learned, tokens):
        token = left + right
        if left in known and right in known and token not in known and token not in forbidden:
            merges.append((left, right))
            known.add(token)
    return merges[:room]

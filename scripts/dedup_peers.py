"""The other deduplicators, for `benchmark_dedup.py`, which runs this with the Python that has them.

    python scripts/dedup_peers.py PEER TEXTS.parquet

It prints the CPU seconds from texts in memory to verdicts, and the rows that the peer removes. Each
has one thread and the quickest hash function that it offers. None checks a match exactly.
"""

import importlib
import json
import sys
import time
from functools import partial

import numpy as np
import pyarrow.parquet as pq

NGRAM = 5


def word_ngrams(text):
    words = text.split()
    return [*map(" ".join, zip(*(words[start:] for start in range(NGRAM)), strict=False))] or words


def rensa(features, bands, table):
    """Its batch interface, which is its quickest. That flags all copies, with the first one."""
    from rensa import RMinHash, RMinHashLSH

    sets = map(features, table["text"].to_pylist())
    signatures = RMinHash.digest_matrix_from_token_sets(sets, 128, seed=0)
    index = RMinHashLSH(0.7, 128, bands)
    return np.flatnonzero(index.query_duplicate_flags_matrix_one_shot(signatures))


def daft(signs_apart, bands, width, table):
    import daft
    from daft import functions

    text = daft.col("text")
    if signs_apart:  # which gives it codemill's tokens
        text = functions.regexp_replace(text, r"([^\w\s])", " $1 ")
    text = functions.normalize(text, white_space=True)
    hashes = functions.minhash(
        text, num_hashes=bands * width, ngram_size=NGRAM, hash_function="xxhash3_64"
    )
    signed = daft.from_arrow(table).select(hashes).to_arrow()["text"].combine_chunks()
    keys = np.asarray(signed.flatten()).reshape(-1, bands, width)
    return later_in_bucket(keys @ np.random.default_rng(0).integers(2**64, size=width, dtype="u8"))


def text_dedup(bands, width, table):
    """Its function for signatures, without the `datasets` tables that its command keeps them in."""
    from text_dedup.minhash import embed_func, xxh3_32hash

    prime, count = np.uint32(2**32 - 5), bands * width
    embed = partial(
        embed_func,
        idx=0,
        num_perm=count,
        ngram_size=NGRAM,
        min_length=0,
        hashranges=[(start, start + width) for start in range(0, count, width)],
        permutations=np.random.default_rng(0).integers(1, prime, (2, count), np.uint32),
        hash_func=xxh3_32hash,
        dtype=np.uint32,
        max_hash=np.uint32(2**32 - 1),
        modulo_prime=prime,
    )
    keys = ([*map(hash, embed(text)["__signatures__"])] for text in table["text"].to_pylist())
    return later_in_bucket(np.array([*keys]))


def later_in_bucket(keys):
    """The rows that are not the first in all their buckets, which is less work than clustering."""
    firsts = np.zeros(len(keys), int)
    for band in keys.T:
        firsts[np.unique(band, return_index=True)[1]] += 1
    return np.flatnonzero(firsts < keys.shape[1])


#: With the module to import before the clock starts. codemill has 21 bands of six hashes. Narrower
#: bands and single words buy speed and recall with wrong removals.
PEERS = {
    "rensa, 5 words, 32 bands of 4": ("rensa", partial(rensa, word_ngrams, 32)),
    "rensa, single words, 16 bands of 8": ("rensa", partial(rensa, str.split, 16)),
    "daft, 5 tokens, 21 bands of 6": ("daft", partial(daft, True, 21, 6)),
    "daft, 5 words, 21 bands of 6": ("daft", partial(daft, False, 21, 6)),
    "daft, 5 words, 21 bands of 3": ("daft", partial(daft, False, 21, 3)),
    "text-dedup, 5 words, 21 bands of 6": ("text_dedup.minhash", partial(text_dedup, 21, 6)),
}

if __name__ == "__main__":
    (module, peer), table = PEERS[sys.argv[1]], pq.read_table(sys.argv[2], columns=["text"])
    importlib.import_module(module)
    peer(table.slice(0, 10))  # so that nothing is timed that happens only once
    started = time.process_time()
    removed = peer(table)
    print(json.dumps([time.process_time() - started, removed.tolist()]))

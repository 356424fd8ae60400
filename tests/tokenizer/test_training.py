"""Counting and merging, each against a plain reference."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import rustbpe
from hypothesis import given, settings
from hypothesis import strategies as st

from codemill import CodeTokenizer
from codemill.tokenizer.format.grammar import AnnotatedText
from codemill.tokenizer.train import bpe, patterns
from codemill.tokenizer.train.options import TrainOptions
from codemill.tokenizer.train.tally import Tally
from helpers import SAMPLE_TEXTS

SOURCES = [text for text, _ in SAMPLE_TEXTS]
CHARACTERS = [*"   \t\r\n\n\v\x1c\u00a0\x0e\0aasZ11_$.('=é²\u0301円", "'ll", "//"]


def tally(texts, **options):
    docs = [AnnotatedText(text.encode()) for text in texts]
    return Tally.of([docs], TrainOptions(indent=None, **options))


def counts(table):
    return dict(zip(*table.to_pydict().values(), strict=True))


def words(pattern, texts):
    split = patterns.splitter(pattern, drop_rest=True)
    return Counter(word for text in texts for word in patterns.words(split, text))


def several(characters):
    return st.lists(st.lists(st.sampled_from(characters), max_size=40).map("".join), max_size=8)


@pytest.mark.parametrize("name", patterns.PATTERNS)
@given(several(CHARACTERS))
def test_training_sees_the_words_that_encoding_does(name, texts):
    assert counts(tally(texts, pattern=name).words) == words(patterns.PATTERNS[name], texts)


def test_tallies_of_parts_add_up_to_that_of_the_whole():
    parts = [Tally.from_bytes(tally(SOURCES[n::3], phrases=0.2).to_bytes()) for n in range(3)]
    total, whole = Tally.sum(parts), tally(SOURCES, phrases=0.2)
    assert (counts(total.words), counts(total.lines)) == (counts(whole.words), counts(whole.lines))


def one_by_one(words, first, least):
    merges = []
    while True:
        pairs = Counter()
        for word, count in words:
            for pair in pairwise(word):
                pairs[pair] += count
        best = min(pairs, key=lambda it: (-pairs[it], it), default=None)
        if pairs[best] < least:
            return merges
        for word, _ in words:
            for at in range(len(word)):
                if tuple(word[at : at + 2]) == best:
                    word[at : at + 2] = [first + len(merges)]
        merges.append(best)


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.lists(st.integers(0, 5), max_size=12), st.integers(1, 9)), max_size=12),
    st.integers(1, 4),
    st.sampled_from([2, 500]),
)
def test_merging_many_pairs_at_once_is_merging_them_one_by_one(words, least, shortlist):
    tokens = [token for word, _ in words for token in word]
    lengths, weights = np.array([(len(it), n) for it, n in words], np.int64).reshape(-1, 2).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bpe, "_SHORTLIST", shortlist)
        learned = bpe.learn_merges(tokens, lengths, weights, 6, 1000, least)
    assert learned == one_by_one(words, 6, least)


def test_the_tokens_are_those_of_rustbpe():
    trained = CodeTokenizer.train(SOURCES, vocab_size=1200, keywords=False, indent=None, tags=False)
    ours = [
        it for id, it in enumerate(trained._vocabulary.token_bytes) if not trained.is_control(id)
    ]
    theirs = rustbpe.Tokenizer()
    theirs.train_from_iterator(iter(SOURCES), len(ours), pattern=patterns.PATTERNS["default"])
    ranked = sorted(theirs.get_mergeable_ranks(), key=lambda it: it[1])
    assert ours == [bytes(token) for token, _ in ranked]


def test_many_data_languages_do_not_crowd_code_out_of_the_sample(mill):
    data = dict.fromkeys(["a.json", "a.yaml", "a.toml", "a.ini", "a.xml"], "zq\n" * 100)
    files = {f"{n}{name}": text for n in range(4) for name, text in data.items()}
    files |= {f"{n}.py": "xj\n" * 100 for n in range(20)}
    train = {
        "train": {"vocab_size": 400, "keywords": False, "sample_size": 3600, "min_frequency": 500}
    }
    assert mill.repo(files, train).tokenizer.token_to_id("xj")

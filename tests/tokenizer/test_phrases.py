"""`phrases`: tokens that span the words of a line."""

from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from codemill import CodeTokenizer, UsageError
from codemill.tokenizer.train.counting import thinned
from helpers import ATOMS, SAMPLE_TEXTS, languages, texts

IDIOM = "if err != nil {\n"
CORPUS = [*SAMPLE_TEXTS, (IDIOM * 99, "go"), "a <eos> b\n" * 99]
OPTIONS = {"vocab_size": 1200, "keywords": False, "protected_words": ["zyzzyva"]}
BARE = {"bos": False, "eos": False, "indent": False}

lines = st.sampled_from([it for text, _ in SAMPLE_TEXTS for it in text.splitlines(keepends=True)])
sources = texts | st.lists(lines | st.sampled_from([*ATOMS, "ab" * 150]), max_size=12).map("".join)


@pytest.fixture(scope="module")
def trained():
    return CodeTokenizer.train(CORPUS, phrases=True, **OPTIONS)


@pytest.fixture(scope="module")
def reference(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("phrases"))
    loaded = Tokenizer.from_file(str(folder / "tokenizer.json"))
    loaded.encode_special_tokens = True
    return loaded


def test_a_frequent_line_is_one_token_and_files_are_shorter(trained):
    assert trained.pieces(trained.encode(IDIOM, **BARE)) == [IDIOM]
    assert trained.pieces(trained.encode(" zyzzyva", **BARE)) == [" zyzzyva"]
    plain = CodeTokenizer.train(CORPUS, **OPTIONS)
    assert trained.vocab_size == plain.vocab_size == 1200
    short, long = (sum(len(it.encode(*doc)) for doc in SAMPLE_TEXTS) for it in (trained, plain))
    assert short < long


def test_no_phrase_is_a_control_token(trained, reference):
    assert trained.eos_id not in reference.encode("<eos>", add_special_tokens=False).ids
    assert trained.decode(trained.encode("a <eos> b\n<eos>")) == "a <eos> b\n<eos>"


def test_extending_takes_over_no_phrase():
    text = "1<class>2</func>3"
    trained = CodeTokenizer.train([text * 99], phrases=True, **OPTIONS)
    extended = trained.extend(all_languages=True)
    assert extended.is_control(extended.token_to_id("<class>"))
    assert extended.encode(text) == trained.encode(text)
    assert extended.decode(trained.encode(text)) == text


def test_the_fast_engine_takes_it(trained):
    assert trained._codec.engine._fast


@given(sources, languages)
def test_it_is_lossless(trained, text, language):
    assert trained.decode(trained.encode(text, language)) == text


@given(sources.filter(lambda text: not {"\x0e", "\x0f"} & set(text)))
def test_ids_are_those_of_tokenizers(trained, reference, text):
    assert trained.encode(text, indent=False) == reference.encode(text).ids


@given(sources, sources)
def test_a_prompt_that_ends_a_line_starts_its_file(trained, before, after):
    prompt = trained.encode_prompt(before + "\n", indent_unit=4)
    whole = trained.encode(before + "\n" + after.lstrip("\r\n"), indent_unit=4)
    assert whole[: len(prompt)] == prompt


def test_too_many_lines_are_sampled_in_any_order_and_frequent_ones_stay():
    def sampled(counts):
        taken, weights = thinned(pa.table({"word": [*counts], "count": [*counts.values()]}), 1000)
        return taken.to_pylist(), weights

    counts = Counter({f"rare {n:04}\n": 1 for n in range(1000)} | {IDIOM: 500})
    taken, weights = sampled(counts)
    assert 800 < sum(map(len, taken)) <= 1000
    assert weights[taken.index(IDIOM)] == pytest.approx(500, abs=12)
    assert weights.sum() == pytest.approx(counts.total(), abs=12)
    assert sampled(dict(reversed(counts.items())))[0] == taken


@pytest.mark.parametrize("other", [{"model": "word"}, {"pattern": "gpt2"}])
def test_other_models_and_patterns_are_refused(other):
    with pytest.raises(UsageError, match=f"Remove `phrases` or `{min(other)}`"):
        CodeTokenizer.train(CORPUS, phrases=True, **other)

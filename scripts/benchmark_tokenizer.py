"""Measures the tokenizer on repositories that it was not trained on.

python scripts/benchmark_tokenizer.py [CORPUS]
"""

import random
import sys
import time
from pathlib import Path
from statistics import median

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

import corpus
from codemill import CodeTokenizer
from codemill.tokenizer.train.patterns import PATTERNS

HELD_OUT = ("go-google-grpc", "go-github-spf13-cobra", "js-eslint", "js-express", "py-rich")
LANGUAGES = ("go", "python", "javascript")
VARIANTS = {
    "plain BPE": {"indent": None, "tags": []},
    "`merged`": {"tags": []},
    "`atomic`": {"indent": "atomic", "tags": []},
    "`merged` with tags": {},
    "`merged` with `phrases`": {"tags": [], "phrases": True},
    "`merged` with tags and `phrases`": {"phrases": True},
}
CUTS = 500  # for each language


def compression(training, held_out):
    print(f"| bytes per token | {' | '.join(LANGUAGES)} | all | tokens | MB/s |\n|{' --- |' * 7}")
    plain, tokenizers = None, {}
    for name, options in VARIANTS.items():
        tokenizers[name] = tokenizer = CodeTokenizer.train(training, **options)
        tokenizer.encode_batch(*zip(*training[::20], strict=True))  # it starts its engine
        started = time.process_time()
        rows = tokenizer.encode_batch(*zip(*held_out, strict=True))
        seconds = time.process_time() - started
        assert tokenizer.decode_batch(rows) == [text for text, _ in held_out]
        sizes = [
            (language, len(text.encode()), len(ids))
            for (text, language), ids in zip(held_out, rows, strict=True)
        ]
        groups = [[it for it in sizes if it[0] == language] for language in LANGUAGES]
        cells = [
            f"{sum(it[1] for it in group) / sum(it[2] for it in group):.2f}"
            for group in (*groups, sizes)
        ]
        plain = plain or sum(map(len, rows))
        speed = sum(it[1] for it in sizes) / seconds / 1e6
        cells += [f"{sum(map(len, rows)) / plain - 1:+.1%}", f"{speed:.1f}"]
        print(f"| {name} | {' | '.join(cells)} |")
    return tokenizers


def prompts(tokenizer, with_phrases, held_out):
    """How often a prompt that ends at a line end has the ids that its whole file starts with."""
    print(f"\n| | `encode_prompt` | a bare reparse | `tags=False` | `phrases` |\n|{' --- |' * 5}")
    chance = random.Random(0)
    for language in LANGUAGES:
        texts = [
            text
            for text, its in held_out
            if its == language and text.count("\n") > 9 and len(text) < 50_000
        ]
        hits = [0, 0, 0, 0]
        for text in chance.choices(texts, k=CUTS):
            cut = chance.choice(
                [at for at in range(1, len(text)) if text[at - 1] == "\n" != text[at]]
            )
            whole, untagged = (
                tokenizer.encode(text, language),
                tokenizer.encode(text, language, tags=False),
            )
            attempts = [
                (tokenizer.encode_prompt(text[:cut], language), whole),
                (tokenizer.encode(text[:cut], language)[:-2], whole),
                (tokenizer.encode_prompt(text[:cut], language, tags=False), untagged),
                (
                    with_phrases.encode_prompt(text[:cut], language),
                    with_phrases.encode(text, language),
                ),
            ]
            hits = [
                count + (ids == full[: len(ids)])
                for count, (ids, full) in zip(hits, attempts, strict=True)
            ]
        print(f"| {language} | {' | '.join(f'{count / CUTS:.1%}' for count in hits)} |")


def reference_training(texts):
    tokenizer = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(PATTERNS["default"]), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [split, pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=32_000, initial_alphabet=alphabet, show_progress=False),
    )


def training_speed(texts):
    def timed(train):
        started = time.perf_counter()
        train(texts)
        return time.perf_counter() - started

    rounds = [
        (timed(reference_training), timed(lambda it: CodeTokenizer.train(it, indent=None)))
        for _ in range(3)
    ]
    theirs, ours = map(median, zip(*rounds, strict=True))
    size = sum(len(text.encode()) for text in texts) / 1e6
    print(
        f"\n{size:.0f} MB: BpeTrainer {theirs:.1f} s / codemill {ours:.1f} s = {theirs / ours:.1f}"
    )


def main(root):
    training, held_out = [], []
    for path, language, text in corpus.source_files(root):
        (held_out if path.relative_to(root).parts[0] in HELD_OUT else training).append(
            (text, language)
        )
    tokenizers = compression(training, held_out)
    prompts(
        tokenizers["`merged` with tags"], tokenizers["`merged` with tags and `phrases`"], held_out
    )
    training_speed([text for text, _ in training])


if __name__ == "__main__":
    main(corpus.ensure(*map(Path, sys.argv[1:2])) / "subset")

"""The two models, each learned from pieces of text: a byte-level BPE, and whole words."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import rustbpe
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from codemill.errors import UsageError
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import bytelevel
from codemill.tokenizer.train import patterns
from codemill.tokenizer.train.merges import fit, merges_of
from codemill.tokenizer.train.options import TrainOptions

logging.getLogger("rustbpe").setLevel(logging.WARNING)  # it logs every hundredth of its merges


#: A model, and the protected words that are not one token in it, by the option to blame.
Learned = tuple[Tokenizer, dict[str, list[str]]]
#: Once all the text has been read, gives the control tokens that are to follow the model's ids.
Appended = Callable[[], Sequence[str]]


def learn_bpe(
    batches: Iterable[list[str]], protected: Sequence[str], options: TrainOptions, last: Appended
) -> Learned:
    controls = options.controls
    split = patterns.splitter(patterns.PATTERNS.get(options.pattern, options.pattern))
    texts, pattern = _for_the_trainer(batches, options.pattern, options.max_word_length)
    room = options.vocab_size - len(controls) - 256
    tokens = _ranked_tokens(texts, pattern, 256 + room + len(controls), options.min_frequency)

    room = _less(room, appended := last(), options)
    forbidden = {bytelevel.read(name) for name in (*controls, *appended)}
    forms = [form for word in protected for form in (word, " " + word)]
    cut = [form for form in forms if len(patterns.words(split, form)) > 1]
    whole = [form.encode() for form in forms if form not in cut]
    merges, left_out = fit(merges_of(tokens, forbidden), whole, forbidden, room)
    pairs = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in merges]
    names = [*controls, *bytelevel.spell(bytes(range(256))), *map("".join, pairs)]
    tokenizer = Tokenizer(models.BPE({name: id for id, name in enumerate(names)}, pairs))
    tokenizer.pre_tokenizer = _byte_level(split)
    tokenizer.decoder = decoders.ByteLevel()
    no_room = [form.decode().strip() for form in left_out]
    return tokenizer, {"pattern": [form.strip() for form in cut], "vocab_size": no_room}


def _less(room: int, appended: Sequence[str], options: TrainOptions) -> int:
    if room <= len(appended):
        raise UsageError(
            f"vocab_size {options.vocab_size} has no room for the tags of this corpus's "
            f"languages. Make it at least {options.vocab_size + len(appended) - room + 1}."
        )
    return room - len(appended)


def _byte_level(split: pre_tokenizers.PreTokenizer) -> pre_tokenizers.PreTokenizer:
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([split, to_bytes])


def _for_the_trainer(
    batches: Iterable[list[str]], pattern: str, limit: int
) -> tuple[Iterator[str], str]:
    """Texts with no word much over `limit`, and a regex that finds in them what `pattern` would."""
    if pattern not in patterns.PATTERNS:
        # Regex dialects differ, so the one that will encode also cuts for training.
        split, stretch = patterns.splitter(pattern), re.compile(rf"(?s).{{1,{limit}}}")
        pieces = chain.from_iterable(batches)
        words = (word for piece in pieces for word in patterns.words(split, piece))
        return chain.from_iterable(map(stretch.findall, words)), r"[\s\S]+"
    batches = (_cut_long_words(batch, limit) for batch in batches)
    if pattern == "default":
        return chain.from_iterable(map(patterns.packed, batches)), patterns.PACKED
    return chain.from_iterable(batches), patterns.PATTERNS[pattern]


def _cut_long_words(pieces: list[str], limit: int) -> list[str]:
    """No built-in pattern makes a word much longer than a run of spaces, or of anything else."""
    runs = rf"\S{{{limit}}}|\s{{{limit}}}"
    long = pc.match_substring_regex(pa.array(pieces, pa.large_binary()), runs).to_pylist()
    cutter = re.compile(f"({runs})", re.ASCII)
    return [
        fragment
        for piece, is_long in zip(pieces, long, strict=True)
        for fragment in (cutter.split(piece) if is_long else (piece,))
    ]


def _ranked_tokens(
    texts: Iterator[str], pattern: str, size: int, min_frequency: int
) -> list[bytes]:
    """The tokens of two or more bytes, most frequent first."""
    if min_frequency == 1:
        fast = rustbpe.Tokenizer()
        fast.train_from_iterator(texts, size, 64 if pattern == patterns.PACKED else 8192, pattern)
        ranks = {bytes(token): rank for token, rank in fast.get_mergeable_ranks()}
    else:  # rustbpe keeps no counts
        slow = Tokenizer(models.BPE())
        slow.pre_tokenizer = _byte_level(patterns.splitter(pattern, drop_rest=True))
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=min_frequency,
            initial_alphabet=alphabet,
            show_progress=False,
        )
        slow.train_from_iterator(texts, trainer)
        ranks = {bytelevel.read(token): rank for token, rank in slow.get_vocab().items()}
    return sorted((token for token in ranks if len(token) > 1), key=ranks.__getitem__)


def learn_words(
    batches: Iterable[list[str]], protected: Sequence[str], options: TrainOptions, last: Appended
) -> Learned:
    counter = Tokenizer(models.WordLevel())
    counter.pre_tokenizer = split = patterns.splitter(patterns.WORDS, drop_rest=True)
    trainer = trainers.WordLevelTrainer(
        vocab_size=2 * options.vocab_size, min_frequency=options.min_frequency, show_progress=False
    )
    counter.train_from_iterator(batches, trainer)
    ranks = counter.get_vocab()
    ranked = [word for word in sorted(ranks, key=ranks.get) if len(word) <= options.max_word_length]

    controls = options.controls
    room = _less(options.vocab_size - len(controls), appended := last(), options)
    taken = {*controls, *appended}
    sure = ["\n", *protected[: max(room // 2, len(options.own_words()))]]
    candidates = [word for word in dict.fromkeys(sure + ranked) if word not in taken]
    chosen = set(candidates[:room])
    names = [*controls, *(word for word in dict.fromkeys(ranked + sure) if word in chosen)]
    tokenizer = Tokenizer(models.WordLevel({name: id for id, name in enumerate(names)}, c.UNK))
    tokenizer.pre_tokenizer = split
    return tokenizer, {"vocab_size": [word for word in protected if word not in chosen]}

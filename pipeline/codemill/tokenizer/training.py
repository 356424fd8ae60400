"""Learns a vocabulary from the very pieces that encoding will see."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Annotated as With
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
import rustbpe
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from codemill.errors import CodemillError, UsageError
from codemill.options import Amount, Options, Several
from codemill.syntax.indent import Mode, Unit
from codemill.syntax.languages import KINDS, LANGUAGES, Kind
from codemill.tokenizer import bytelevel, patterns
from codemill.tokenizer import controls as c
from codemill.tokenizer.grammar import Annotated
from codemill.tokenizer.merges import fit, merges_of
from codemill.tokenizer.stream import render
from codemill.tokenizer.vocabulary import Settings, Vocabulary

logging.getLogger("rustbpe").setLevel(logging.WARNING)  # it logs every hundredth of its merges

MAX_TRAINING_BYTES = 2_000_000_000  # the trainers count pairs in 32 bits

#: A model, and the protected words that are not one token in it, by the option to blame.
Learned = tuple[Tokenizer, dict[str, list[str]]]


class TrainOptions(Options):
    """Shared by `CodeTokenizer.train` and the `train` stage."""

    model: Literal["bpe", "word"] = Field(
        "bpe", description="Lossless byte-level BPE, or a lossy vocabulary of whole words."
    )
    vocab_size: Amount = Field(32_000, description="Control tokens and protected words included.")
    min_frequency: int = Field(
        1, ge=1, description="Rarer pairs or words are left out. Above 1, BPE trains more slowly."
    )
    pattern: With[str, AfterValidator(patterns.check_pattern)] = Field(
        "default", description="The pre-tokenizer of a BPE: default, gpt2, operators or a regex."
    )
    special_tokens: Several[str] = Field((), description="More control tokens, reached only by id.")
    keywords: bool = Field(
        True, description="Keep keywords, builtins and common Go packages as one token each."
    )
    protected_words: Several[str] = Field((), description="More words to keep as one token each.")
    max_word_length: int = Field(
        128,
        ge=8,
        le=1000,
        description="Longer words are cut for training, where they would stall it.",
    )
    normalize: Literal["nfc", "nfkc"] | None = Field(
        None, description="Lossy: a Unicode normal form."
    )
    lowercase: bool = Field(False, description="Lossy: fold letter case.")
    cjk_spaces: bool = Field(False, description="Lossy: put spaces around CJK characters.")
    model_max_length: Amount | None = Field(None, description="Saved with the tokenizer.")
    tags: Several[Kind] = Field(KINDS, description="The kinds of tag that it is made for.")
    indent: Mode | None = Field("merged", description="The indent mode that it is made for.")
    indent_unit: Unit | None = Field(None, description="`tab` or 1 to 8, in place of detection.")

    @property
    def controls(self) -> list[str]:
        return list(dict.fromkeys([*c.all_controls(), *self.special_tokens]))

    @property
    def mode(self) -> Mode | None:
        """Words do not merge, so their markers are atomic."""
        return "atomic" if self.indent and self.model == "word" else self.indent

    @field_validator("tags", "indent", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any, info: ValidationInfo) -> Any:
        on, off = (KINDS, ()) if info.field_name == "tags" else ("merged", None)
        return on if value is True else off if value is False else value

    @model_validator(mode="after")
    def _fits(self) -> Self:
        least = len(self.controls) + (256 if self.model == "bpe" else 1) + 1
        if self.vocab_size < least:
            raise ValueError(
                f"vocab_size {self.vocab_size} leaves no room to learn anything beside the "
                f"control tokens and bytes. Make it at least {least}"
            )
        if short := [token for token in self.special_tokens if len(token) < 2]:
            raise ValueError(f"the special token {short[0]!r} would be text. Write it like <name>")
        if both := set(self.protected_words) & set(self.controls):
            raise ValueError(f"{both.pop()!r} is a control token, so it cannot be a protected word")
        return self


def train(batches: Iterable[Sequence[Annotated]], options: TrainOptions) -> Vocabulary:
    controls, normalizer = options.controls, _normalizer(options)
    pieces = _pieces(batches, options, normalizer)
    learn = _learn_bpe if options.model == "bpe" else _learn_words
    tokenizer, unprotected = learn(pieces, options)
    if own := [word for word in unprotected["vocab_size"] if word in options.protected_words]:
        raise UsageError(f"vocab_size {options.vocab_size} has no room for {_some(own)}. Raise it.")
    tokenizer.normalizer = normalizer
    tokenizer.add_special_tokens(controls)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{c.BOS} $A {c.EOS}",
        pair=f"{c.BOS} $A {c.EOS} $B:1 {c.EOS}:1",
        special_tokens=[(name, controls.index(name)) for name in (c.BOS, c.EOS)],
    )
    settings = Settings(
        tags=tuple(kind for kind in KINDS if kind in options.tags),
        indent=options.mode,
        indent_unit=options.indent_unit,
        model_max_length=options.model_max_length,
        controls={name: name for name in c.all_controls()},
        pair_separator=(c.EOS,),
        unprotected={
            why: tuple(dict.fromkeys(words)) for why, words in unprotected.items() if words
        },
    )
    return Vocabulary(tokenizer.to_str(), settings)


def _normalizer(options: TrainOptions) -> normalizers.Normalizer | None:
    steps = []
    if options.normalize:
        steps.append(normalizers.NFC() if options.normalize == "nfc" else normalizers.NFKC())
    if options.lowercase:
        steps.append(normalizers.Lowercase())
    if options.cjk_spaces:
        steps.append(normalizers.BertNormalizer(False, True, False, False))
    return normalizers.Sequence(steps) if steps else None


def _pieces(
    batches: Iterable[Sequence[Annotated]],
    options: TrainOptions,
    normalizer: normalizers.Normalizer | None,
) -> Iterator[list[str]]:
    ids, size = dict.fromkeys(options.controls, 0), 0
    for docs in batches:
        if (size := size + sum(len(doc.source) for doc in docs)) > MAX_TRAINING_BYTES:
            raise UsageError(
                "over 2 GB of training text, past which counts overflow. Pass a sample."
            )
        pieces = filter(None, render(docs, ids, options.mode).pieces)
        yield list(map(normalizer.normalize_str, pieces) if normalizer else pieces)
    if not size:
        raise CodemillError("there is no text to train a tokenizer on.")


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


def _protected(options: TrainOptions) -> list[str]:
    """The user's words, then the languages' in turns, so that keywords come before builtins."""
    lists = [language.words.split() for language in LANGUAGES.values() if options.keywords]
    words = [*options.protected_words, *filter(None, chain.from_iterable(zip_longest(*lists)))]
    if normalizer := _normalizer(options):
        words = list(map(normalizer.normalize_str, words))
    return [word for word in dict.fromkeys(words) if word not in options.special_tokens]


def _learn_bpe(batches: Iterable[list[str]], options: TrainOptions) -> Learned:
    controls, limit = options.controls, options.max_word_length
    pattern = patterns.PATTERNS.get(options.pattern, options.pattern)
    split = patterns.splitter(pattern)
    if options.pattern in patterns.PATTERNS:
        batches = (_cut_long_words(batch, limit) for batch in batches)
        if options.pattern == "default":
            batches, pattern = map(patterns.packed, batches), patterns.PACKED
        texts = chain.from_iterable(batches)
    else:  # regex dialects differ, so the one that will encode also cuts for training
        words = (
            word for batch in batches for piece in batch for word in patterns.words(split, piece)
        )
        texts = chain.from_iterable(re.findall(rf"(?s).{{1,{limit}}}", word) for word in words)
        pattern = r"[\s\S]+"
    room = options.vocab_size - len(controls) - 256
    tokens = _ranked_tokens(texts, pattern, 256 + room + len(controls), options.min_frequency)

    forbidden = {bytelevel.read(name) for name in controls}
    forms = [form for word in _protected(options) for form in (word, " " + word)]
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


def _byte_level(split: pre_tokenizers.PreTokenizer) -> pre_tokenizers.PreTokenizer:
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([split, to_bytes])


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


def shortfalls(vocabulary: Vocabulary, options: TrainOptions) -> list[str]:
    """What training could not do as asked, for people to read."""
    unprotected, notes = vocabulary.settings.unprotected, []
    if vocabulary.size < options.vocab_size:
        notes.append(f"the text yields {vocabulary.size:,} of the {options.vocab_size:,} tokens")
    if words := unprotected.get("pattern"):
        notes.append(
            f"the pattern cuts the protected words {_some(words)}, so each is several tokens; "
            "`pattern: operators` would keep identifiers whole"
        )
    if words := unprotected.get("vocab_size"):
        notes.append(f"vocab_size has no room to keep {_some(words)} whole")
    return notes


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:3]) + (f" and {len(words) - 3} more" if len(words) > 3 else "")


def _learn_words(batches: Iterable[list[str]], options: TrainOptions) -> Learned:
    counter = Tokenizer(models.WordLevel())
    counter.pre_tokenizer = split = patterns.splitter(patterns.WORDS, drop_rest=True)
    trainer = trainers.WordLevelTrainer(
        vocab_size=2 * options.vocab_size, min_frequency=options.min_frequency, show_progress=False
    )
    counter.train_from_iterator(batches, trainer)
    ranks = counter.get_vocab()
    ranked = [word for word in sorted(ranks, key=ranks.get) if len(word) <= options.max_word_length]

    room = options.vocab_size - len(options.controls)
    protected = _protected(options)
    sure = ["\n", *protected[: max(room // 2, len(options.protected_words))]]
    chosen = set(
        [word for word in dict.fromkeys(sure + ranked) if word not in options.controls][:room]
    )
    names = [*options.controls, *(word for word in dict.fromkeys(ranked + sure) if word in chosen)]
    tokenizer = Tokenizer(models.WordLevel({name: id for id, name in enumerate(names)}, c.UNK))
    tokenizer.pre_tokenizer = split
    return tokenizer, {"vocab_size": [word for word in protected if word not in chosen]}

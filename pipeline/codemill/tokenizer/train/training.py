"""Learns a vocabulary from a tally of the training text."""

from collections.abc import Iterable
from itertools import chain, zip_longest

from codemill._util.text import first_few
from codemill.errors import CodemillError, UsageError
from codemill.syntax.description import ordered_kinds
from codemill.syntax.languages import BUILT_IN, parsed_languages
from codemill.syntax.rules import Rules
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary, template
from codemill.tokenizer.train.learning import learn_bpe, learn_words
from codemill.tokenizer.train.options import TrainOptions
from codemill.tokenizer.train.tally import Tally


def train_vocabulary(
    tally: Tally, options: TrainOptions, languages: Iterable[str | None]
) -> Vocabulary:
    """Learn from a sample of a corpus that has these `languages`.

    It stores a plugin's rules only for those, so that installing one changes no other tokenizer.
    """
    if not len(tally.words):
        raise CodemillError("there is no text to train a tokenizer on.")
    controls, own_words = options.controls, set(options.own_words())
    rules = Rules.installed({*BUILT_IN, *languages} if options.tags or options.indent else ())
    learn = learn_bpe if options.model == "bpe" else learn_words
    tokenizer, unprotected = learn(tally, _protected(options), options)
    if own := [word for word in unprotected["vocab_size"] if word in own_words]:
        raise UsageError(
            f"vocab_size {options.vocab_size} has no room for {first_few(own, 3)}. Raise it."
        )
    tokenizer.normalizer = options.normalizer()
    tokenizer.add_special_tokens(controls)
    settings = Settings(
        tags=ordered_kinds(options.tags),
        indent=options.mode,
        indent_unit=options.indent_unit,
        model_max_length=options.model_max_length,
        controls={name: name for name in c.all_controls()},
        pair_separator=(c.EOS,),
        unprotected={
            why: tuple(dict.fromkeys(words)) for why, words in unprotected.items() if words
        },
        languages=rules.stored(),
    )
    tokenizer.post_processor = template(settings)
    return Vocabulary(tokenizer.to_str(), settings)


def _protected(options: TrainOptions) -> list[str]:
    """The user's words, then the languages' in turns, so that keywords come before builtins."""
    lists = [language.words.split() for language in parsed_languages().values() if options.keywords]
    words = [*options.own_words(), *filter(None, chain.from_iterable(zip_longest(*lists)))]
    if normalizer := options.normalizer():
        words = list(map(normalizer.normalize_str, words))
    return [word for word in dict.fromkeys(words) if word not in options.special_tokens]


def shortfalls(vocabulary: Vocabulary, options: TrainOptions) -> list[str]:
    """What training could not do as asked, for people to read."""
    unprotected, notes = vocabulary.settings.unprotected, []
    if vocabulary.size < options.vocab_size:
        notes.append(
            f"there is too little text for a vocabulary of {options.vocab_size:,}, "
            f"so it has {vocabulary.size:,} tokens"
        )
    own = set(_protected(options.model_copy(update={"keywords": False})))
    if cut := [word for word in unprotected.get("pattern", ()) if word in own]:
        notes.append(
            f"the pattern cuts the protected words {first_few(cut, 3)}, so each is several tokens; "
            "`pattern: operators` would keep identifiers whole"
        )
    if words := unprotected.get("vocab_size"):
        notes.append(f"vocab_size has no room to keep {first_few(words, 3)} whole")
    if taken := [name for name in options.special_tokens if name in c.SHARED]:
        notes.append(f"the stream also uses your special tokens {first_few(taken, 3)}; rename them")
    return notes

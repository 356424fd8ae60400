"""The options of training, which `CodeTokenizer.train` and the `train` stage share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from tokenizers import normalizers

from codemill._util.text import NotTextError, decode
from codemill.errors import UsageError
from codemill.options import Amount, Location, Options, Several
from codemill.syntax.description import Unit
from codemill.syntax.indent import Mode
from codemill.syntax.languages import KINDS, Kind
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.train import patterns

#: What `true` and `false` stand for.
_SWITCHES = {"tags": (KINDS, ()), "indent": ("merged", None), "phrases": (0.2, 0.0)}


class TrainOptions(Options):
    model: Literal["bpe", "word"] = Field(
        "bpe", description="Lossless byte-level BPE, or a lossy vocabulary of whole words."
    )
    vocab_size: Amount = Field(32_000, description="Control tokens and protected words included.")
    min_frequency: int = Field(1, ge=1, description="Rarer pairs or words are left out.")
    pattern: Annotated[str, AfterValidator(patterns.check_pattern)] = Field(
        "default", description="The pre-tokenizer of a BPE: default, gpt2, operators or a regex."
    )
    phrases: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="The share of merges that may join the words of a line; `true` is 0.2.",
    )
    special_tokens: Several[str] = Field((), description="More control tokens, reached only by id.")
    keywords: bool = Field(
        True, description="Keep keywords, builtins and common Go packages as one token each."
    )
    protected_words: Several[str] = Field((), description="More words to keep as one token each.")
    protected_words_file: Location | None = Field(
        None,
        description="A text file with more such words, between spaces or on lines of their own.",
    )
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

    def normalizer(self) -> normalizers.Normalizer | None:
        steps = []
        if self.normalize:
            steps.append(normalizers.NFC() if self.normalize == "nfc" else normalizers.NFKC())
        if self.lowercase:
            steps.append(normalizers.Lowercase())
        if self.cjk_spaces:
            steps.append(normalizers.BertNormalizer(False, True, False, False))
        return normalizers.Sequence(steps) if steps else None

    def own_words(self) -> list[str]:
        """The protected words that the user has given, in either way."""
        if not (path := self.protected_words_file):
            return list(self.protected_words)
        try:
            return [*self.protected_words, *decode(Path(path).read_bytes()).text.split()]
        except (OSError, NotTextError) as error:
            raise UsageError(f"protected_words_file {path} cannot be read: {error}.") from None

    @field_validator("tags", "indent", "phrases", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any, info: ValidationInfo) -> Any:
        on, off = _SWITCHES[info.field_name or ""]
        return on if value is True else off if value is False else value

    @model_validator(mode="after")
    def _fits(self) -> Self:
        least = len(self.controls) + (256 if self.model == "bpe" else 1) + 1
        if self.vocab_size < least:
            raise ValueError(
                f"vocab_size {self.vocab_size} leaves no room to learn anything beside the "
                f"control tokens and bytes. Make it at least {least}"
            )
        if self.phrases and (self.model, self.pattern) != ("bpe", "default"):
            other = "pattern" if self.model == "bpe" else "model"
            raise ValueError(
                f"phrases need a BPE with the default pattern. Remove `phrases` or `{other}`"
            )
        if short := [token for token in self.special_tokens if len(token) < 2]:
            raise ValueError(f"the special token {short[0]!r} would be text. Write it like <name>")
        if both := set(self.own_words()) & set(self.controls):
            raise ValueError(f"{min(both)!r} is a control token, so it cannot be a protected word")
        return self


def refuse_file_names(words: Sequence[str], folder: Path = Path()) -> None:
    """Among other words, one such as `build` is a word even if a file has that name."""
    for word in words:
        places = (start / os.path.expanduser(word) for start in (folder, Path()))
        like_a_path = len(words) == 1 or "." in word or "/" in word
        if word.lower().endswith(".txt") or (like_a_path and any(map(os.path.isfile, places))):
            raise UsageError(
                f"protected_words takes words, and {word!r} is a file's name. Give the file as "
                "protected_words_file, or write the name in such a file if it is meant as a word."
            )

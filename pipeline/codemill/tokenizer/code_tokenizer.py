"""`CodeTokenizer`: the encoder that builds the shards, for training code and for inference."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import numpy as np

from codemill._util.arrays import Ints
from codemill._util.files import local_target
from codemill.errors import UsageError
from codemill.options import checked
from codemill.syntax.description import as_unit
from codemill.syntax.indent import Mode
from codemill.syntax.languages import BUILT_IN, KINDS, known_language
from codemill.syntax.rules import Rules
from codemill.tokenizer.annotate import EncodeOptions, annotate, as_bytes, tag_kinds
from codemill.tokenizer.batches import padded, truncated
from codemill.tokenizer.chat.conversation import Conversation
from codemill.tokenizer.codec import Codec
from codemill.tokenizer.decoding import Decoder, Sample
from codemill.tokenizer.description import require_layout
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.grammar import AnnotatedText, Middle
from codemill.tokenizer.model import loading
from codemill.tokenizer.model.extending import extended
from codemill.tokenizer.model.spelling import IdsLike, show
from codemill.tokenizer.model.vocabulary import Vocabulary
from codemill.tokenizer.offsets import ids_and_offsets

if TYPE_CHECKING:
    from codemill.tokenizer.chat.encoding import ChatEncoder

log = logging.getLogger(__name__)


class CodeTokenizer:
    """Source code to ids and back, with structure tags and indent tokens.

        tokenizer = CodeTokenizer.load("out/code")
        ids = tokenizer.encode("package a\\n", language="go")
        assert tokenizer.decode(ids) == "package a\\n"

    It never changes once made, so threads can share it. It pickles.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise UsageError("get a tokenizer from CodeTokenizer.load or CodeTokenizer.train.")
        self._vocabulary = vocabulary
        self._settings = vocabulary.settings
        self._codec = Codec(vocabulary)
        self._spelling = self._codec.spelling

    # Making and keeping one

    @classmethod
    def train(
        cls,
        texts: Iterable[str | Path | tuple[str, str]] = (),
        *,
        files: Iterable[str | Path] = (),
        language: str | None = None,
        **options: Any,
    ) -> Self:
        """From texts, (text, language) pairs, files or folders. Takes the options of `train`."""
        from codemill.tokenizer.train.inputs import training_batches
        from codemill.tokenizer.train.options import TrainOptions, refuse_file_names
        from codemill.tokenizer.train.tally import Tally
        from codemill.tokenizer.train.training import shortfalls, train_vocabulary

        valid = checked(TrainOptions, "train", options)
        refuse_file_names(valid.protected_words)
        languages: set[str | None] = set()
        tally = Tally.of(training_batches(texts, files, language, valid, languages), valid)
        vocabulary = train_vocabulary(tally, valid, languages)
        for note in shortfalls(vocabulary, valid):
            log.warning("Training: %s.", note)
        return cls(vocabulary)

    @classmethod
    def load(
        cls,
        location: str | PathLike[str],
        *,
        merges: str | Path | None = None,
        roles: Mapping[str, str] | None = None,
        layout: Mapping[str, Any] | None = None,
    ) -> Self:
        """From a dataset, a tokenizer's folder or file, or a Hub id.

        `roles` names a foreign tokenizer's tokens where they are unusual: `{"eos": "<END>"}`.
        `layout` describes its stream where codemill does not know it: `{"fim": "spm"}`.
        """
        place = location if isinstance(location, str) else Path(location)
        return cls(loading.load(place, merges, roles, layout, warn=True))

    def save(self, folder: str | Path) -> None:
        """Write a folder that `load` and transformers' `AutoTokenizer` read, to serve a model."""
        self._vocabulary.save(local_target(folder))

    def extend(
        self,
        *,
        tags: bool | Collection[str] = True,
        indent: Mode | bool | None = True,
        special_tokens: str | Sequence[str] = (),
        all_languages: bool = False,
    ) -> Self:
        """A tokenizer with the control tokens that it lacks appended. Every existing id stays.

        A foreign one gets all tags and `atomic` indents by default; codemill's keeps its own.
        With `all_languages` it also tags those that have a grammar and are not in its `languages`.
        """
        own = c.INDENT in self._settings.controls
        kinds = tag_kinds(tags, self.tags if own else KINDS)
        mode = (self.indent if own else "atomic") if indent is True else indent or None
        added = [special_tokens] if isinstance(special_tokens, str) else special_tokens
        rules = Rules.installed(None if all_languages else () if self.tags else BUILT_IN)
        unit = self.indent_unit
        return type(self)(extended(self._vocabulary, kinds, mode, unit, added, rules=rules))

    def to_hf(self) -> Any:
        """As a transformers tokenizer, which splits text as `encode(text, indent=False)` does."""
        import transformers

        kind = getattr(transformers, self._vocabulary.config["tokenizer_class"])
        with TemporaryDirectory() as folder:
            self.save(folder)
            tokenizer = kind.from_pretrained(folder)
        tokenizer.name_or_path = ""
        tokenizer.init_kwargs.pop("auto_map", None)  # `save_pretrained` would not write the code
        return tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self._vocabulary.essential_files())

    def __len__(self) -> int:
        return self.vocab_size

    def __repr__(self) -> str:
        return (
            f"CodeTokenizer(vocab_size={self.vocab_size}, tags={self.tags}, indent={self.indent!r})"
        )

    # Encoding

    def encode(
        self,
        text: str,
        language: str | None = None,
        *,
        pair: str | None = None,
        max_length: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[int]:
        """A whole file, as the shards hold it. Without a language it has no tags."""
        pairs = None if pair is None else [pair]
        return self.encode_batch([text], language, pairs=pairs, max_length=max_length, **options)[0]

    def encode_batch(
        self,
        texts: Sequence[str],
        language: str | Sequence[str | None] | None = None,
        *,
        pairs: Sequence[str] | None = None,
        max_length: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[list[int]]:
        """`max_length` truncates. It keeps the EOS, and cuts the longer text of a pair first."""
        texts = texts if isinstance(texts, Sized) else list(texts)
        one = language is None or isinstance(language, str)
        languages: Sequence[Any] = [language] * len(texts) if one else language or ()
        matched = len(texts) == len(languages) == len(pairs or texts)
        if isinstance(texts, str) or isinstance(pairs, str) or not matched:
            raise UsageError("give a list of texts, and as many languages or pairs if in lists.")
        ids, bare = self._vocabulary.controls, options | {"bos": False, "eos": False}
        first = self._vocabulary.start_ids if options.get("bos", True) else []
        last = [ids[c.EOS]] if options.get("eos", True) and c.EOS in ids else []
        between = [self._vocabulary.ids[name] for name in self._settings.pair_separator if pairs]

        def bodies(texts: Sequence[str]) -> list[list[int]]:
            docs = zip(map(as_bytes, texts), languages, strict=True)
            return self._rows([self._annotate(*doc, bare) for doc in docs])

        room = None if max_length is None else max_length - len(first + between + last)
        if room is not None and room < 0:
            raise UsageError(f"max_length {max_length} has no room even for BOS and EOS. Raise it.")
        rows = []
        for a, b in zip(bodies(texts), bodies(pairs) if pairs else [[]] * len(texts), strict=True):
            if room is not None:
                a, b = truncated(a, b, room)
            rows.append(first + a + between + b + last)
        return rows

    def __call__(
        self,
        texts: str | Sequence[str],
        language: str | Sequence[str | None] | None = None,
        *,
        pairs: Sequence[str] | None = None,
        max_length: int | None = None,
        padding: Literal[True, "longest", "max_length"] = "longest",
        padding_side: Literal["right", "left"] = "right",
        truncation: bool = True,
        **options: Unpack[EncodeOptions],
    ) -> dict[str, Ints]:
        """`input_ids` and `attention_mask`. `max_length` is by default `model_max_length`."""
        texts = [texts] if isinstance(texts, str) else texts
        pairs = [pairs] if isinstance(pairs, str) else pairs
        limit = max_length or self.model_max_length
        if padding not in (True, "longest", "max_length") or padding_side not in ("right", "left"):
            raise UsageError("padding is 'longest' or 'max_length', on the 'right' or the 'left'.")
        if padding == "max_length" and not limit:
            raise UsageError("padding='max_length' needs a max_length.")
        cut = limit if truncation else None
        rows = self.encode_batch(texts, language, pairs=pairs, max_length=cut, **options)
        width = limit if limit and padding == "max_length" else 0
        return padded(rows, width, self._vocabulary.padding_id, left=padding_side == "left")

    def encode_prompt(
        self, text: str, language: str | None = None, **options: Unpack[EncodeOptions]
    ) -> list[int]:
        """An unfinished file: no EOS, and no closing tag for what is still open at its end."""
        doc = self._annotate(as_bytes(text), language, options, unfinished=True)
        return self._rows([doc])[0]

    def encode_fim(
        self,
        prefix: str,
        suffix: str,
        language: str | None = None,
        *,
        middle: str | None = None,
        spm: bool | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[int]:
        """A fill-in-the-middle prompt or, with `middle`, the training document that it starts.

        `spm` puts the suffix first, which is the default for a model that knows no other order.
        """
        require_layout(self._vocabulary, "FIM")
        spm = self._settings.layout.suffix_first if spm is None else spm
        head, gap = as_bytes(prefix), as_bytes(middle or "")
        fim = Middle(len(head), len(head + gap), spm)
        doc = self._annotate(head + gap + as_bytes(suffix), language, options, fim=fim)
        return self._rows([replace(doc, eos=doc.eos and middle is not None)])[0]

    def encode_sample(
        self,
        prompt: str,
        code: str | None,
        language: str,
        *,
        task: str | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[int]:
        """`<PROMPT><PYTHON>prompt<CODE>code`. With None for the code, it ends at `<CODE>`."""
        as_bytes(prompt)
        doc = self._annotate(as_bytes(code or ""), known_language(language), options)
        ids = self._rows([replace(doc, prompt=prompt, task=task)])[0]
        return ids[: ids.index(self._vocabulary.controls[c.CODE]) + 1] if code is None else ids

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = False,
    ) -> list[int]:
        """A conversation through the chat template, as the shards hold it. Turns stay text."""
        conversation = Conversation.read(messages, tools)
        script = self._chat.write(conversation, prompt=add_generation_prompt)
        return list(map(int, self._chat.encode([script])[0].ids))

    @cached_property
    def _chat(self) -> ChatEncoder:
        from codemill.tokenizer.chat.choosing import ready_for_chat
        from codemill.tokenizer.chat.encoding import ChatEncoder

        return ChatEncoder(ready_for_chat(self._vocabulary), self._codec.engine)

    def encode_with_offsets(
        self, text: str, language: str | None = None, **options: Unpack[EncodeOptions]
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each one's range of characters in `text`, empty for tags and markers."""
        doc = self._annotate(as_bytes(text), language, options)
        return ids_and_offsets(doc, self._codec)

    def _annotate(
        self, source: bytes, language: str | None, options: Mapping[str, Any], **how: Any
    ) -> AnnotatedText:
        if options.get("repo") or options.get("path"):
            require_layout(self._vocabulary, "repository")
        return annotate(source, language, self._settings, self._vocabulary.rules, options, **how)

    def _rows(self, docs: Sequence[AnnotatedText]) -> list[list[int]]:
        ids, offsets = self._codec.encode(docs)
        return [row.tolist() for row in np.split(ids, offsets[1:])[:-1]]

    # Decoding

    def decode(self, ids: IdsLike, *, show_controls: bool = False) -> str:
        """The source text, without the header. `show_controls` gives the stream as it is."""
        if show_controls:
            return show(self._spelling, self._spelling.checked(ids))
        return self._codec.decode(ids)

    def decode_batch(self, rows: Iterable[IdsLike], *, show_controls: bool = False) -> list[str]:
        return [self.decode(ids, show_controls=show_controls) for ids in rows]

    def decode_sample(self, ids: IdsLike, loss_start: int = 0) -> Sample:
        """The `language`, `task`, `prompt` and `code` of what `encode_sample` gave.

        A completion sample needs its document's `loss_start`, and its `code` is the middle.
        """
        return self._codec.decode_sample(ids, loss_start)

    def decoder(self, prompt: IdsLike = (), *, indent_unit: str | int | None = None) -> Decoder:
        """A decoder for a stream of ids that continues `prompt` at the right indentation.

        `indent_unit` is for ids that declare none, such as a window from the middle of a file.
        """
        return self._codec.decoder(prompt, as_unit(indent_unit) if indent_unit else None)

    def pieces(self, ids: IdsLike) -> list[str]:
        """Each token in readable form. Part of a character shows as its bytes: `\\xe2`."""
        shown = map(self._spelling.shown, self._spelling.checked(ids))
        return [data.decode(errors="backslashreplace") for data in shown]

    # The vocabulary

    def token_to_id(self, token: str) -> int | None:
        """Takes a token as `tokenizer.json` spells it or as it reads: `Ġfunc` or ` func`."""
        return self._vocabulary.find(token)

    def id_to_token(self, id: int) -> str:
        """As `tokenizer.json` spells it; `pieces` gives the readable form."""
        return self._vocabulary.tokens.get(self._spelling.checked([id])[0], "")

    def is_control(self, id: int) -> bool:
        """Whether an id is one that no text can become."""
        return id in self._vocabulary.special

    @property
    def vocab_size(self) -> int:
        return self._vocabulary.size

    @property
    def pad_id(self) -> int | None:
        return self._vocabulary.controls.get(c.PAD)

    @property
    def bos_id(self) -> int | None:
        return self._vocabulary.controls.get(c.BOS)

    @property
    def eos_id(self) -> int | None:
        return self._vocabulary.controls.get(c.EOS)

    @property
    def unk_id(self) -> int | None:
        return self._vocabulary.controls.get(c.UNK)

    @property
    def tags(self) -> tuple[str, ...]:
        return self._settings.tags

    @property
    def languages(self) -> tuple[str, ...]:
        """Those that it tags."""
        return tuple(self._settings.languages) if self.tags else ()

    @property
    def indent(self) -> Mode | None:
        return self._settings.indent

    @property
    def indent_unit(self) -> str | None:
        return self._settings.indent_unit

    @property
    def model_max_length(self) -> int | None:
        return self._settings.model_max_length

    @property
    def lossless(self) -> bool:
        """Whether decoding gives back every text."""
        return self._vocabulary.loss is None


def _unpickle(cls: type[CodeTokenizer], files: Mapping[str, bytes]) -> CodeTokenizer:
    return cls(Vocabulary.from_files(files))

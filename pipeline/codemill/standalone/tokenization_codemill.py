"""Prompts and decoding for a model that knows codemill's indent tokens or tags, without codemill.

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    prompt = tokenizer("def f():\\n")["input_ids"]
    text = tokenizer.decode(new_ids, prompt=prompt, skip_special_tokens=True)

A saved tokenizer has a copy of this file, which codemill itself never runs. It serves
transformers 4 and 5, and tests hold it to the ids of `CodeTokenizer`.
"""

import copy
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, wraps
from itertools import groupby
from types import SimpleNamespace
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast, TextGenerationPipeline, TextStreamer

from .codemill_decoder import (
    DEDENT,
    DEDENT_TOKEN,
    ESCAPES,
    INDENT,
    INDENT_TOKEN,
    NEWLINE,
    UNITS,
    StreamDecoder,
    bytes_of,
    could_be_mistaken,
    marker_table,
    special_ids,
    unit_named,
    written_by,
)
from .codemill_grammar import (
    DEFAULT_UNIT,
    SUFFIX_FIRST,
    Form,
    arranged,
    detect_unit,
    edited,
    header_line,
    inline_reasoning,
)

_NO_WORDS = (b"\n", b"\x0e", b"\x0f", INDENT, DEDENT)
#: Breaks a control token that a turn of a chat spells. Digits pass through any template's filters.
_MARK = "7391605284" * 4

#: Text, a control token's id, or None between two texts that are encoded apart.
Items = Iterator[str | int | None]


class Format:
    """One tokenizer's token format: what each id stands for, and how a prompt is laid out."""

    def __init__(self, definition: str, settings: Mapping[str, Any]) -> None:
        spec = json.loads(definition)
        added = {token["id"]: token for token in spec["added_tokens"]}
        ids = spec["model"]["vocab"] | {token["content"]: id for id, token in added.items()}
        self.ids: dict[str, int] = {name: ids[own] for name, own in settings["controls"].items()}
        self.mode, self.unit = settings["indent"], settings["indent_unit"]
        self.layout = {name for name, on in settings["layout"].items() if on}
        self._layout = SimpleNamespace(**settings["layout"])
        self._named = self.ids | {token: ids[token] for token in self._layout.after_bos}
        self.words = spec["model"]["type"] == "WordLevel"

        controls = [*settings["controls"].values(), *self._layout.after_bos, *settings["reserved"]]
        special = special_ids(spec, ids, controls)
        #: The tokens that no text may become.
        self.special: dict[int, str] = {id: token for token, id in ids.items() if id in special}
        for id in added.keys() & special:
            added[id]["special"] = True
        bare = dict.fromkeys(["post_processor", "padding", "truncation"])
        self._engine = Tokenizer.from_str(json.dumps(spec | bare))

        markers = marker_table(self.mode)
        #: What each id stands for.
        self.bytes: dict[int, bytes] = written_by(self.ids, self.special)
        for token, id in ids.items():
            data = token.encode() if self.words or id in added else bytes_of(token)
            self.bytes.setdefault(id, data.translate(markers))

    def encode(self, text: str, **options: Any) -> list[int]:
        self._engine.encode_special_tokens = True  # a copy or a pickle forgets it
        ids, items = [], self._prompt(text, **options)
        for is_text, run in groupby(items, lambda item: isinstance(item, str)):
            if is_text:
                ids += self._engine.encode("".join(map(str, run))).ids
            else:
                ids += [id for id in run if id is not None]
        return ids

    def _prompt(
        self,
        text: str,
        *,
        bos: bool = True,
        suffix: str | None = None,
        spm: bool | None = None,
        indent: bool = True,
        indent_unit: str | int | None = None,
        repo: str | None = None,
        path: str | None = None,
    ) -> Items:
        fim, layout, unit = suffix is not None, self._layout, None
        if self.mode and indent:
            whole = f"{text}\0{suffix}" if fim else text
            unit = unit_named(indent_unit or self.unit or detect_unit(whole.encode()))
        form = Form(
            bos=bos,
            eos=False,
            repo=repo is not None,
            path=path is not None,
            fim=fim,
            spm=layout.fim in SUFFIX_FIRST if spm is None else spm,
            mistakable=layout.path_in_comment and could_be_mistaken(text.encode(), goes_on=fim),
        )
        texts = {
            "repo": self._text(header_line("repo", layout, repo)),
            "path": self._text(header_line("path", layout, path)),
            "text": self._indented(text, unit),
            "prefix": self._indented(text, unit, unwind=True),
            "suffix": self._indented(suffix or "", unit),
        }
        for piece in arranged(form, layout, self.ids, [own for own in UNITS if UNITS[own] == unit]):
            if isinstance(piece, str):
                yield self._control(piece)
            else:
                yield from texts.get(piece.name, ())
                yield from [] if piece.joins else [None]

    def _control(self, name: str) -> int:
        if name not in self._named:
            raise ValueError(f"this tokenizer has no {name} token, so its model knows none.")
        return self._named[name]

    def _text(self, text: str) -> Items:
        pieces = re.split("([\x0e\x0f])", text) if self.mode == "merged" else [text]
        for place, piece in enumerate(pieces):
            yield self.ids[ESCAPES[ord(piece)]] if place % 2 else piece

    def _indented(self, text: str, unit: str | None, *, unwind: bool = False) -> Items:
        """With `unwind`, a text that ends inside a line's indentation first drops to level 0."""
        if unit is None:
            yield from self._text(text)
            return
        marks: list[str | int] = ["\n", "\x0e", "\x0f"]
        if self.mode == "atomic":
            marks = [self.ids[name] for name in (NEWLINE, INDENT_TOKEN, DEDENT_TOKEN)]
        (newline, gained, lost), lines, level = marks, text.split("\n"), 0
        for number, line in enumerate(lines, start=1):
            before, last = level, number == len(lines)
            if line.strip(" \t\r"):
                level = (len(line) - len(line.lstrip(unit[0]))) // len(unit)
                line = line[level * len(unit) :]
            elif line and last and unwind:
                level = 0
            yield from [gained] * (level - before) + [lost] * (before - level)
            yield from self._text(line)
            yield from [] if last else [newline]


class Decoder(StreamDecoder):
    """Decodes for transformers, which may ask to see the BOS, the EOS and a chat's tokens."""

    def __init__(self, format: Format, prompt: Any = (), skip_special_tokens: bool = True) -> None:
        self._format, self._after_word, ids = format, False, format.ids
        own = {*ids.values()} - {ids.get(name) for name in ("<bos>", "<eos>", "<pad>", "<unk>")}
        shown = () if skip_special_tokens else format.special.keys() - own
        self._specials = {id: format.special[id].encode() for id in shown}
        super().__init__(ids, format.layout, format.unit or DEFAULT_UNIT, prompt)

    def _checked(self, ids: Any) -> list[int]:
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        ids = [ids] if isinstance(ids, int) else ids
        if any(isinstance(id, list) for id in ids):
            raise ValueError("expected the ids of one sequence, such as input_ids[0].")
        return [*map(int, ids)]

    def _bytes(self, ids: list[int], *, final: bool) -> bytes:
        chunks = []
        for data in filter(None, (self._shown(id) or self._format.bytes.get(id) for id in ids)):
            gap, self._after_word = self._after_word, self._format.words and data not in _NO_WORDS
            chunks.append(b" " + data if gap and self._after_word else data)
        self._after_word &= not final
        return b"".join(chunks)

    def _shown(self, id: int) -> bytes:
        return self._specials.get(id, b"")


def _marked(value: Any, starts: re.Pattern[str]) -> Any:
    """Conversations or tools with `_MARK` after each match in their texts, but for think tags."""

    def mark(_: str | None, text: Any) -> Any:
        return starts.sub(rf"\g<0>{_MARK}", text) if isinstance(text, str) else text

    if isinstance(value, (list, tuple)):
        return [_marked(item, starts) for item in value]
    marked = edited(value, mark, sequences=(list, tuple))
    if isinstance(value, dict) and (found := inline_reasoning(value)):
        marked["content"] = f"{found[0]}{mark(None, found[1])}</think>{mark(None, found[2])}"
    return marked


class CodemillTokenizer(PreTrainedTokenizerFast):  # type: ignore[misc]
    """Encodes each text as a prompt: with indent tokens, and without tags or an EOS.

    A call also takes `suffix` and `spm` for FIM, `indent`, `indent_unit`, `repo` and `path`.
    """

    _OPTIONS = ("suffix", "spm", "indent", "indent_unit", "repo", "path")
    _PADDING = ("pad_to_multiple_of", "padding_side", "return_attention_mask", "return_tensors")
    _REFUSED = ("is_split_into_words", "return_offsets_mapping", "return_overflowing_tokens")

    @cached_property
    def _format(self) -> Format:
        return Format(self.backend_tokenizer.to_str(), self.init_kwargs["codemill"])

    def _add_tokens(self, *args: Any, **options: Any) -> Any:
        self.__dict__.pop("_format", None)
        return super()._add_tokens(*args, **options)

    def stream_decoder(self, prompt: Any = (), skip_special_tokens: bool = True) -> Decoder:
        return Decoder(self._format, prompt, skip_special_tokens)

    def _decode(
        self, token_ids: Any, skip_special_tokens: bool = False, prompt: Any = (), **_: Any
    ) -> str:
        decoder = self.stream_decoder(prompt, skip_special_tokens)
        return decoder.feed(token_ids) + decoder.finish()

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **options: Any
    ) -> Any:
        ids = self.encode(text, pair, add_special_tokens=add_special_tokens, **options)
        return self.convert_ids_to_tokens(ids)

    def apply_chat_template(
        self, conversation: Any, tools: Any = None, *args: Any, **options: Any
    ) -> Any:
        """As in training, only the template writes control tokens, and a turn's text stays text."""
        options["tokenizer_kwargs"] = {**(options.get("tokenizer_kwargs") or {}), "is_chat": True}
        given = [conversation, tools]
        spellings = "|".join(map(re.escape, self._format.special.values()))
        marked = _marked(given, re.compile(f"(?={spellings})."))
        if marked == given or not options.get("tokenize", True):
            return super().apply_chat_template(*given, *args, **options)
        return super(CodemillTokenizer, self._unmarking()).apply_chat_template(
            *marked, *args, **options
        )

    def _unmarking(self) -> "CodemillTokenizer":
        """A copy that first finds the control tokens, and then takes `_MARK` out of the rest."""
        spec = json.loads(self.backend_tokenizer.to_str())
        for token in spec["added_tokens"]:
            token["normalized"] &= token["id"] not in self._format.special
        steps = [{"type": "Replace", "pattern": {"String": _MARK}, "content": ""}]
        steps += filter(None, [spec["normalizer"]])
        spec["normalizer"] = {"type": "Sequence", "normalizers": steps}
        twin = copy.copy(self)
        twin._tokenizer = Tokenizer.from_str(json.dumps(spec))
        return twin

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> Any:
        if stock := self._for_chat(text, options):
            return super()._encode_plus(text, text_pair, **stock)
        return self._prompts(text, text_pair, options)

    def _batch_encode_plus(self, batch_text_or_text_pairs: Any, **options: Any) -> Any:
        """Only transformers 4 has this."""
        if stock := self._for_chat(batch_text_or_text_pairs, options):
            stock.pop("is_chat", None)
            return super()._batch_encode_plus(batch_text_or_text_pairs, **stock)
        return self._prompts(batch_text_or_text_pairs, None, options)

    def _for_chat(self, text: Any, options: dict[str, Any]) -> dict[str, Any] | None:
        """The options for the base class, if this is a chat or starts as a rendered one does."""
        split = options.get("split_special_tokens")
        split = self.split_special_tokens if split is None else split
        controls = () if split else (*self._format.special.values(),)
        texts = [text] if isinstance(text, str) else text
        chats = [isinstance(text, str) and text.startswith(controls) for text in texts]
        if not (options.get("is_chat") or any(chats)):
            return None
        if not (options.get("is_chat") or all(chats)):
            raise ValueError("only some of these texts start with a control token. Split them.")
        appends_eos = self.num_special_tokens_to_add() > 1
        return options | {"add_special_tokens": False} if appends_eos else options

    def _prompts(self, text: Any, pair: Any, options: Mapping[str, Any]) -> Any:
        texts = [text] if isinstance(text, str) else text
        whole = all(isinstance(text, str) for text in texts)
        if pair or any(map(options.get, self._REFUSED)) or not whole:
            raise ValueError(
                "this tokenizer makes prompts of whole texts. For pairs, words, offsets or "
                "overflowing tokens, load it without trust_remote_code."
            )
        own = {name: options[name] for name in self._OPTIONS if name in options}
        own["bos"] = options.get("add_special_tokens", True)
        suffix = own.pop("suffix", None)
        suffixes = suffix if isinstance(suffix, list) else [suffix] * len(texts)
        cuts = options.get("truncation_strategy", "do_not_truncate") != "do_not_truncate"
        limit = options.get("max_length") if cuts else None
        rows = [self._fitted(*ends, limit, own) for ends in zip(texts, suffixes, strict=True)]
        return self.pad(
            {"input_ids": rows if texts is text or options.get("return_tensors") else rows[0]},
            padding=options.get("padding_strategy", False),
            max_length=options.get("max_length"),
            verbose=False,
            **{name: options[name] for name in self._PADDING if name in options},
        )

    def _fitted(
        self, text: str, suffix: str | None, limit: int | None, options: Mapping[str, Any]
    ) -> list[int]:
        """Truncation cuts the text and not the ids, which keeps the header and the level."""

        def without(count: int) -> list[int]:
            head, tail = text, suffix
            if self.truncation_side == "left":
                head = text[count:]
            elif suffix is None:
                head = text[: len(text) - count]
            else:
                tail = suffix[: max(len(suffix) - count, 0)]
            return self._format.encode(head, suffix=tail, **options)

        if len(ids := without(0)) <= (limit or len(ids)):
            return ids
        counts = range(len(text) + len(suffix or ""))
        ids = without(bisect_left(counts, True, key=lambda cut: len(without(cut)) <= (limit or 0)))
        if len(ids) > (limit or 0):
            raise ValueError(f"this prompt cannot be cut to {limit} tokens. Raise max_length.")
        return ids


# transformers' pipeline and streamers decode new ids without their prompt, which loses the level.
# They have no hook for that, so these take their methods' places, for this tokenizer alone.


def _replaces(kind: type, name: str) -> Callable[[Callable[..., Any]], None]:
    def replace(ours: Callable[..., Any]) -> None:
        stock = getattr(kind, name)

        @wraps(stock)
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(self.tokenizer, CodemillTokenizer):
                return ours(self, stock, *args, **kwargs)
            return stock(self, *args, **kwargs)

        setattr(kind, name, method)

    return replace


@_replaces(TextGenerationPipeline, "postprocess")
def _postprocess(pipeline: Any, stock: Any, outputs: Any, **options: Any) -> Any:
    records, text = stock(pipeline, outputs, **options), outputs["prompt_text"]
    prompt = () if outputs["input_ids"] is None else outputs["input_ids"][0]
    full = "return_type" not in options or options["return_type"].name == "FULL_TEXT"
    skip = options.get("skip_special_tokens") is not False
    for record, ids in zip(records, outputs["generated_sequence"][0], strict=True):
        if isinstance(text, str) and "generated_text" in record:
            new = pipeline.tokenizer.decode(ids[len(prompt) :], skip, prompt=prompt)
            record["generated_text"] = text + new if full else new
    return records


@_replaces(TextStreamer, "put")
def _put(streamer: Any, _: Any, ids: Any) -> None:
    if len(ids.shape) > 1 and len(ids) > 1:
        raise ValueError("a streamer takes one prompt at a time.")
    ids, tokenizer = ids.reshape(-1), streamer.tokenizer
    if streamer.next_tokens_are_prompt:
        skip = streamer.decode_kwargs.get("skip_special_tokens", False)
        streamer.decoder = tokenizer.stream_decoder(ids, skip)
        streamer.next_tokens_are_prompt = False
        text = "" if streamer.skip_prompt else tokenizer.decode(ids, skip)
    else:
        text = streamer.decoder.feed(ids)
    if text:
        streamer.on_finalized_text(text)


@_replaces(TextStreamer, "end")
def _end(streamer: Any, _: Any) -> None:
    text = "" if streamer.next_tokens_are_prompt else streamer.decoder.finish()
    streamer.next_tokens_are_prompt = True
    streamer.on_finalized_text(text, stream_end=True)

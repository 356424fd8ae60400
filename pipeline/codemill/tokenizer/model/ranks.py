"""Reads the BPEs that are stored as ranked tokens: tiktoken's files and Mistral's `tekken.json`.

Each becomes a `tokenizers` BPE that gives the same ids.
"""

import json
import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from codemill._util.hashing import sha256
from codemill.errors import UsageError
from codemill.tokenizer.model import bytelevel
from codemill.tokenizer.model.config import CONFIG

TEKKEN, TIKTOKEN_FILES = "tekken.json", ("tiktoken.model", "tokenizer.model")

# `GPT2` and `CL100K` are spelled exactly as fastokens knows them, which makes it four times faster.
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_ENDINGS, _LEAD = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _SPACES = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
CL100K = rf"{_ENDINGS}|{_LEAD}\p{{L}}+|{_SIGNS}[\r\n]*|{_SPACES}"
_O200K = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_ENDINGS}?|{_LEAD}{_UPPER}+{_LOWER}*{_ENDINGS}?"
    rf"|{_SIGNS}[\r\n/]*|{_SPACES}"
)


def _numbered(first: int, names: str) -> dict[int, str]:
    return {id: f"<|{name}|>" for id, name in enumerate(names.split(), start=first)}


#: A tiktoken file holds neither its pattern nor its special tokens. These are from tiktoken's
#: `openai_public.py` and Meta's llama-models, by the start of each file's SHA-256.
_ENCODINGS = {
    "306cd27f03c1a714": (GPT2, _numbered(50256, "endoftext")),  # r50k_base
    "94b5ca7dff4d0076": (GPT2, _numbered(50256, "endoftext")),  # p50k_base
    "223921b76ee99bde": (
        CL100K,
        _numbered(100257, "endoftext fim_prefix fim_middle fim_suffix")
        | {100276: "<|endofprompt|>"},
    ),
    "446a9538cb6c348e": (_O200K, {199999: "<|endoftext|>", 200018: "<|endofprompt|>"}),
    "82e9d31979e92ab9": (  # Llama 3
        CL100K,
        _numbered(128000, "begin_of_text end_of_text")
        | _numbered(128004, "finetune_right_pad_id step_id start_header_id end_header_id")
        | _numbered(128008, "eom_id eot_id python_tag image")
        | {128255: "<|reserved_128255|>"},
    ),
}

#: The special tokens of a `tekken.json` that lists none, as in mistral-common.
_TEKKEN_TOKENS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)


def from_tekken(data: bytes) -> Tokenizer:
    """The special tokens take the first ids, and the ranks follow them."""
    tekken = json.loads(data)
    config = tekken["config"]
    first, size = config["default_num_special_tokens"], config["default_vocab_size"]
    ranked = tekken["vocab"][: size - first]
    ids = {b64decode(token["token_bytes"]): first + token["rank"] for token in ranked}
    listed = {token["rank"]: token["token_str"] for token in tekken.get("special_tokens") or ()}
    special = listed or dict(enumerate(_TEKKEN_TOKENS.split()))
    return _bpe(ids, config["pattern"], special, "<SPECIAL_{}>")


def from_tiktoken(data: bytes, config: Mapping[str, Any]) -> Tokenizer:
    """`config` may give the pattern, as `pat_str`, and special tokens."""
    if not re.match(rb"[\w+/]+=* \d+\s", data):
        raise UsageError(
            "this tokenizer's model is not a tiktoken file. If it is SentencePiece's, convert it: "
            "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) writes a tokenizer.json."
        )
    pattern, special = _ENCODINGS.get(sha256(data)[:16], (None, {}))
    if not (pattern := config.get("pat_str", pattern)):
        raise UsageError(
            "a tiktoken file does not say how to split text, and codemill does not know this one. "
            f"Copy `pat_str` from the model's code into a {CONFIG} beside it, with the special "
            'tokens: {"pat_str": "...", "added_tokens_decoder": {"ID": {"content": "TOKEN"}}}.'
        )
    lines = map(bytes.split, filter(None, data.splitlines()))
    ids = {b64decode(token): int(rank) for token, rank in lines}
    added = config.get("added_tokens_decoder", {})
    special = {int(id): token["content"] for id, token in added.items()} or special
    return _bpe(ids, pattern, special, "<|reserved_{}|>")


def _bpe(
    ids: Mapping[bytes, int], pattern: str, named: Mapping[int, str], unused: str
) -> Tokenizer:
    """Any two tokens that spell a third merge, at its rank. `unused` names the ids left over."""
    vocab = {bytelevel.spell(token): id for token, id in ids.items()}
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(vocab, key=vocab.__getitem__)
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]
    taken = {*vocab.values()}
    if clash := taken & named.keys():
        raise UsageError(f"the special token {named[min(clash)]} has the id of an ordinary token.")
    free = (id for id in range(max(taken | named.keys()) + 1) if id not in taken)
    special = {named.get(id, unused.format(id)): id for id in free}
    tokenizer = Tokenizer(models.BPE(vocab | special, merges, ignore_merges=True))
    tokenizer.add_special_tokens(list(special))
    # To `tokenizers`, `{1,3}+` repeats where tiktoken's is possessive, and `$` ends any line.
    pattern = re.sub(r"(?<=\d\})\+", "", re.sub(r"(?<!\\)\$(?=[|)]|$)", r"\\z", pattern))
    try:
        split = pre_tokenizers.Split(Regex(pattern), "isolated")
    except Exception as error:
        raise UsageError(f"`tokenizers` cannot read the pattern {pattern!r}: {error}") from None
    return bytelevel.wired(tokenizer, split)

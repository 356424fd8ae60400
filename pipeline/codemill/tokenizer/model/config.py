"""transformers' `tokenizer_config.json`: what is kept of an original's, and what is saved."""

from collections.abc import Iterator, Mapping
from typing import Any

from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model.settings import Settings

CONFIG, CHAT_TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
#: The code that transformers runs under `trust_remote_code`, and its class.
MODULES = ("tokenization_codemill.py", "codemill_decoder.py", "codemill_grammar.py")
_CLASS = "tokenization_codemill.CodemillTokenizer"

#: The end of a key that names a token.
TOKEN_KEY = "_token"
_TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens")
#: With the named tokens, all that shapes behaviour and is not in `tokenizer.json` already.
_KEPT = (
    *_TOKEN_LISTS,
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "padding_side",
    "split_special_tokens",
    "truncation_side",
)


def kept(original: Mapping[str, Any]) -> dict[str, Any]:
    """With each token as its text. A saved tokenizer has another class, so its default is added."""
    llama = str(original.get("tokenizer_class")).startswith("Llama")
    config: dict[str, Any] = {"padding_side": "left"} if llama else {}
    for key, value in sorted(original.items()):
        names_token = key.endswith(TOKEN_KEY) and not isinstance(value, bool)
        if value and (names_token or key in _KEPT):
            config[key] = _plain(value)
    return config


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.get("content", value) if isinstance(value, dict) else value


def named_tokens(config: Mapping[str, Any]) -> Iterator[str]:
    """Those that transformers treats as special because a kept config names them."""
    for key, value in config.items():
        if key.endswith(TOKEN_KEY):
            yield value
        elif key in _TOKEN_LISTS:
            yield from value.values() if isinstance(value, dict) else value


def for_transformers(settings: Settings, *, trained: bool, segments: bool) -> dict[str, Any]:
    """An existing model's tokenizer behaves as it did. In a `trained` one, text stays text,
    unless it has a chat template, whose control tokens transformers finds by their spelling."""
    controls, length = settings.controls, settings.model_max_length
    if not settings.config and controls.get(c.EOS) == "<|endoftext|>":
        # GPT-2 leaves these to its class.
        controls = dict.fromkeys((c.BOS, c.UNK), controls[c.EOS]) | controls
    chats = "chat_template" in settings.config
    roles = (c.BOS, c.EOS, c.PAD, c.UNK)
    return {
        # The classes of single models build their own pre-tokenizers, which may give other ids.
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role.strip('<>')}{TOKEN_KEY}": controls[role] for role in roles if role in controls},
        **({"model_max_length": length} if length else {}),
        **({"split_special_tokens": True} if trained and not chats else {}),
        "model_input_names": ["input_ids", *["token_type_ids"] * segments, "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **settings.config,
        **({"auto_map": {"AutoTokenizer": [_CLASS, None]}} if settings.needs_code else {}),
        "codemill": settings.stored(),  # survives `save_pretrained`
    }

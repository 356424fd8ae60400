"""Tokenizers that codemill did not train: reading them, finding their roles, extending them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from codemill.errors import UsageError, suggest
from codemill.options import checked
from codemill.syntax.indent import Mode
from codemill.syntax.languages import KINDS
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import bytelevel
from codemill.tokenizer.model.vocabulary import (
    DEFINITION,
    SETTINGS,
    Settings,
    Vocabulary,
    is_byte_level,
    token_ids,
)

CONFIG, MERGES, VOCABULARIES = "tokenizer_config.json", "merges.txt", ("vocab.json", "vocab.txt")

#: What well-known families call each role.
_ALIASES = {
    c.EOS: ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<EOS>", "[SEP]"),
    c.PAD: ("<pad>", "<PAD>", "[PAD]", "<|pad|>"),
    c.UNK: ("<unk>", "<UNK>", "[UNK]"),
    **{name: (name, f"<|{name[1:-1]}|>") for name in (*c.FIM, c.REPO_NAME, c.FILE_SEP)},
}
_SPECIAL = (
    "<s>",
    "<mask>",
    "<bos>",
    *(alias for aliases in _ALIASES.values() for alias in aliases),
)


def adopt(files: Mapping[str, bytes]) -> Vocabulary:
    """From a `tokenizer.json`, or from a vocabulary and its merges."""
    try:
        definition = _text(files[DEFINITION]) if DEFINITION in files else _from_merges(files)
        spec = json.loads(definition)
        if repairs := _repairs(spec):
            spec |= repairs
            definition = json.dumps(spec, ensure_ascii=False)
        config = json.loads(files.get(CONFIG, b"{}"))
        if "codemill" in config:  # one of ours, from the Hub or saved by transformers
            settings = json.dumps(config["codemill"]).encode()
            return Vocabulary.from_files({DEFINITION: definition.encode(), SETTINGS: settings})
        return Vocabulary(definition, _settings(spec, config), spec)
    except UsageError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        names = " and ".join(sorted(set(files) - {CONFIG}))
        raise UsageError(f"cannot read {names} as a tokenizer: {error!r}") from None


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data))


def _lines(data: bytes) -> list[str]:
    return _text(data).replace("\r\n", "\n").rstrip("\n").split("\n")


def _from_merges(files: Mapping[str, bytes]) -> str:
    if "vocab.json" in files:
        vocab = json.loads(files["vocab.json"])
    else:
        vocab = {token: id for id, token in enumerate(_lines(files["vocab.txt"]))}
    merges = []
    for number, line in enumerate(_lines(files[MERGES]), start=1):
        if not line.strip() or (number == 1 and line.startswith("#version")):
            continue  # any other line that starts with # is a merge
        pair = tuple(line.split())
        if len(pair) != 2 or not all(token in vocab for token in (*pair, "".join(pair))):
            raise UsageError(
                f"{MERGES}:{number}: {line!r:.60} is not two tokens of the vocabulary that make a "
                "third. Do the two files belong together?"
            )
        merges.append(pair)
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([token for token in _SPECIAL if token in vocab])
    if "<s>" in vocab and "</s>" in vocab:
        tokenizer.post_processor = processors.RobertaProcessing(
            ("</s>", vocab["</s>"]), ("<s>", vocab["<s>"]), add_prefix_space=False
        )
    return str(tokenizer.to_str())


def _repairs(spec: Mapping[str, Any]) -> dict[str, Any]:
    """What has to change for the tokenizer to decode, and to give the same whole ids every time."""
    repairs: dict[str, Any] = {key: None for key in ("truncation", "padding") if spec.get(key)}
    if "added_tokens" not in spec:
        repairs["added_tokens"] = []
    if spec["model"].get("dropout"):
        repairs["model"] = spec["model"] | {"dropout": None}
    if is_byte_level(spec) and not spec.get("decoder"):
        repairs["decoder"] = json.loads(decoders.ByteLevel().__getstate__())
    return repairs


def _template(processor: Mapping[str, Any] | None) -> tuple[list[str], list[str], list[str]]:
    """The tokens that a post-processor puts before a text, after it, and inside a pair."""
    match processor:
        case {"type": "Sequence", "processors": inner}:
            return max(map(_template, inner), default=([], [], []))
        case {"type": "RobertaProcessing", "cls": [first, _], "sep": [last, _]}:
            return [first], [last], [last, last]
        case {"type": "BertProcessing", "cls": [first, _], "sep": [last, _]}:
            return [first], [last], [last]
        case {"type": "TemplateProcessing", "single": single, "pair": pair}:
            before, after = _around_texts(single)
            return before, after, _around_texts(pair)[1]
    return [], [], []


def _around_texts(template: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """`<s> $A </s> $B` gives `[["<s>"], ["</s>"], []]`."""
    runs: list[list[str]] = [[]]
    for item in template:
        if "SpecialToken" in item:
            runs[-1].append(item["SpecialToken"]["id"])
        else:
            runs.append([])
    return runs


def _settings(spec: Mapping[str, Any], config: Mapping[str, Any]) -> Settings:
    """Roles come from its own template and config first, and then from their usual names."""
    ids = token_ids(spec)
    added = {token["content"] for token in spec["added_tokens"]}
    before, after, inside = _template(spec.get("post_processor"))

    def configured(key: str) -> list[str]:
        value = config.get(key)
        return [value["content"] if isinstance(value, dict) else value] if value else []

    candidates = {role: [it for it in aliases if it in added] for role, aliases in _ALIASES.items()}
    candidates[c.BOS] = before[:1]  # only if it adds one itself
    candidates[c.EOS][:0] = after[-1:] + configured("eos_token")
    candidates[c.PAD][:0] = configured("pad_token")
    controls = {
        role: found[0]
        for role, names in candidates.items()
        if (found := [n for n in names if n in ids])
    }
    length = config.get("model_max_length")
    return Settings(
        controls=controls,
        pair_separator=tuple(inside or ([controls[c.EOS]] if c.EOS in controls else [])),
        model_max_length=int(length) if length and length < 10**9 else None,
    )


def _check_not_text(vocabulary: Vocabulary, tokens: Iterable[str]) -> None:
    """Text that spells a control token is encoded in smaller pieces. A character has none."""
    for token in tokens:
        text = bytelevel.read(token).decode(errors="replace") if vocabulary.byte_level else token
        if min(len(token), len(text)) < 2:
            raise UsageError(f"{token!r} is needed for text, so it cannot be a control token.")


def with_roles(vocabulary: Vocabulary, roles: Mapping[str, str]) -> Vocabulary:
    """Name the tokens that play roles such as `eos` or `fim_prefix`."""
    known = {name.strip("<>"): name for name in c.all_controls() if "/" not in name}
    for role, token in roles.items():
        if role not in known:
            raise UsageError(f"there is no role {role!r}. {suggest(role, known)}")
        if token not in vocabulary.ids:
            raise UsageError(f"this tokenizer has no token {token!r} to play the role {role}.")
    controls = vocabulary.settings.controls | {known[role]: token for role, token in roles.items()}
    _check_not_text(vocabulary, roles.values())
    steering = [own for name, own in controls.items() if name not in (c.BOS, c.PAD, c.UNK)]
    if twice := [token for token in roles.values() if steering.count(token) > 1]:
        raise UsageError(
            f"{twice[0]!r} cannot play two roles. Add tokens of their own with `extend`."
        )
    settings = vocabulary.settings.model_copy(update={"controls": controls})
    return Vocabulary(vocabulary.definition, settings, vocabulary.spec)


def extended(
    vocabulary: Vocabulary,
    tags: Collection[str],
    indent: Mode | None,
    indent_unit: str | None = None,
    special_tokens: Sequence[str] = (),
) -> Vocabulary:
    """With the control tokens that it lacks appended. It gets no BOS if it had none."""
    if not vocabulary.byte_level:
        raise UsageError(
            "only a byte-level BPE can be extended: others change the text wherever a tag cuts it."
        )
    _check_not_text(vocabulary, special_tokens)
    controls = vocabulary.settings.controls
    missing = [name for name in c.all_controls() if name not in (*controls, c.BOS, c.UNK)]
    tokenizer = Tokenizer.from_str(vocabulary.definition)
    tokenizer.add_special_tokens([*missing, *special_tokens])
    changes = {
        "controls": controls | {name: name for name in missing},
        "tags": tuple(kind for kind in KINDS if kind in tags),
        "indent": indent,
        "indent_unit": indent_unit,
    }
    settings = checked(Settings, "extend", vocabulary.settings.model_dump() | changes)
    return Vocabulary(tokenizer.to_str(), settings)

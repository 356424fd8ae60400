"""A `tokenizer.json` together with what codemill has to remember beside it."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers
from pydantic import Field, ValidationError

from codemill._util.files import json_bytes, replacing
from codemill._util.hashing import digest, sha256
from codemill.errors import CodemillError, UsageError
from codemill.options import Options
from codemill.syntax.indent import Mode
from codemill.syntax.languages import Kind
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import bytelevel

FORMAT_VERSION = 1
DEFINITION, SETTINGS = "tokenizer.json", "codemill.json"


class Settings(Options):
    format_version: int = FORMAT_VERSION
    #: The kinds of tag and the indent mode that it was made for.
    tags: tuple[Kind, ...] = ()
    indent: Mode | None = None
    #: Overrides detection.
    indent_unit: str | None = None
    model_max_length: int | None = None
    #: For each control token of the grammar that it has, its own name for it.
    controls: dict[str, str]
    #: What stands between the two texts of a pair.
    pair_separator: tuple[str, ...] = ()
    #: Words that were to be one token and are not, by the reason.
    unprotected: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class Vocabulary:
    """Everything costly is worked out on first use."""

    def __init__(
        self, definition: str, settings: Settings, spec: dict[str, Any] | None = None
    ) -> None:
        self.definition = definition
        self.settings = settings
        self._spec = spec

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Vocabulary":
        try:
            stored = json.loads(files[SETTINGS])
            if (version := stored["format_version"]) > FORMAT_VERSION:
                raise CodemillError(
                    f"this tokenizer has format version {version}, and this codemill reads up to "
                    f"{FORMAT_VERSION}. Upgrade codemill."
                )
            return cls(files[DEFINITION].decode("utf-8-sig"), Settings.model_validate(stored))
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise CodemillError(f"{SETTINGS} is damaged: {error}") from None

    def essential_files(self) -> dict[str, bytes]:
        """What `from_files` needs."""
        return {
            DEFINITION: self.definition.encode(),
            SETTINGS: json_bytes(self.settings.model_dump()),
        }

    @property
    def digest(self) -> str:
        return digest([*map(sha256, self.essential_files().values())])

    def save(self, folder: Path) -> None:
        """The essential files, and what transformers and other tools look for."""
        config = {"tokenizer_class": "PreTrainedTokenizerFast", **self.transformers_options()}
        files = self.essential_files() | {
            "tokenizer_config.json": json_bytes(config),
            "vocab.json": json.dumps(self.ids, ensure_ascii=False).encode(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            with replacing(folder / name) as file:
                file.write(data)

    def transformers_options(self) -> dict[str, Any]:
        controls, length = self.settings.controls, self.settings.model_max_length
        roles = (c.BOS, c.EOS, c.PAD, c.UNK)
        return {
            **{f"{role.strip('<>')}_token": controls[role] for role in roles if role in controls},
            **({"model_max_length": length} if length else {}),
            "codemill": self.settings.model_dump(mode="json"),  # survives `save_pretrained`
            "split_special_tokens": True,  # text stays text
            "clean_up_tokenization_spaces": False,
        }

    @cached_property
    def spec(self) -> dict[str, Any]:
        try:
            return self._spec or dict(json.loads(self.definition))
        except ValueError as error:
            raise CodemillError(f"{DEFINITION} is damaged: {error}") from None

    @cached_property
    def reference(self) -> tokenizers.Tokenizer:
        """The `tokenizers` tokenizer, set to take text as text and to add nothing."""
        try:
            reference = tokenizers.Tokenizer.from_str(self.definition)
        except Exception as error:
            raise UsageError(f"`tokenizers` cannot load this {DEFINITION}: {error}") from None
        reference.encode_special_tokens = True
        reference.post_processor = None
        return reference

    @cached_property
    def ids(self) -> dict[str, int]:
        return token_ids(self.spec)

    def find(self, token: str) -> int | None:
        """By its own spelling, by a control token's name in the grammar, or by how it reads."""
        readable = bytelevel.spell(token.encode(errors="replace")) if self.byte_level else token
        return self.ids.get(token, self.controls.get(token, self.ids.get(readable)))

    @cached_property
    def tokens(self) -> dict[int, str]:
        return {id: token for token, id in self.ids.items()}

    @cached_property
    def size(self) -> int:
        """One more than the largest id."""
        return max(self.ids.values()) + 1

    @cached_property
    def controls(self) -> c.ControlIds:
        return c.ControlIds({name: self.ids[own] for name, own in self.settings.controls.items()})

    @cached_property
    def special(self) -> dict[int, str]:
        """The tokens that no text may become. `<unk>` is not one: it is how text is lost."""
        added = {token["id"] for token in self.spec["added_tokens"] if token["special"]}
        model = self.spec["model"]
        unknown = self.ids.get(model.get("unk_token") or "", model.get("unk_id"))
        return {id: self.tokens[id] for id in (added | set(self.controls.values())) - {unknown}}

    @cached_property
    def byte_level(self) -> bool:
        return is_byte_level(self.spec)

    @cached_property
    def token_bytes(self) -> list[bytes]:
        """Each token of a byte-level vocabulary as the bytes that it stands for."""
        table = [b""] * self.size
        for token, id in self.ids.items():
            table[id] = bytelevel.read(token)
        for added in self.spec["added_tokens"]:
            table[added["id"]] = added["content"].encode()
        return table

    @cached_property
    def loss(self) -> str | None:
        """Why decoding may not give back the text, or None if it always does."""
        if not self.byte_level:
            return "it is not a byte-level BPE"
        spelled = zip(bytelevel.UTF8_BYTES, bytelevel.spell(bytelevel.UTF8_BYTES), strict=True)
        if missing := [byte for byte, token in spelled if token not in self.ids]:
            shown = ", ".join(f"0x{byte:02x}" for byte in missing[:12])
            return f"it drops the bytes {shown}{' and more' if len(missing) > 12 else ''}"
        if any(_steps(self.spec.get("normalizer"))):
            return "it normalises text"
        for step in _steps(self.spec["pre_tokenizer"]):
            if step.get("add_prefix_space"):
                return "it adds a space in front"
            keeps = step["type"] in ("ByteLevel", "Split", "Digits", "Punctuation")
            if not keeps or step.get("behavior") == "Removed":
                return "its pre-tokenizer removes text"
        added = (token for token in self.spec["added_tokens"] if not token["special"])
        if any(token["lstrip"] or token["rstrip"] for token in added):
            return "some of its added tokens swallow spaces"
        return None


def token_ids(spec: Mapping[str, Any]) -> dict[str, int]:
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, list):  # Unigram keeps (token, score) pairs
        vocab = {token: id for id, (token, _) in enumerate(vocab)}
    return {**vocab, **{token["content"]: token["id"] for token in spec["added_tokens"]}}


def is_byte_level(spec: Mapping[str, Any]) -> bool:
    return any(step["type"] == "ByteLevel" for step in _steps(spec.get("pre_tokenizer")))


def _steps(component: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    if component and component["type"] == "Sequence":
        for inner in component.get("pretokenizers") or component.get("normalizers") or ():
            yield from _steps(inner)
    elif component:
        yield component

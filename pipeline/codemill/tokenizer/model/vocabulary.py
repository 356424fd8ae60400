"""A `tokenizer.json` together with what codemill has to remember beside it."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from pydantic import ValidationError
from pydantic_core import to_json

from codemill._util.arrays import Ints
from codemill._util.files import replacing
from codemill._util.hashing import digest, sha256
from codemill._util.text import first_few
from codemill.errors import CodemillError, UsageError
from codemill.standalone.codemill_decoder import bytes_of, special_ids
from codemill.syntax.rules import Rules
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import bytelevel, format1
from codemill.tokenizer.model.config import CHAT_TEMPLATE, CONFIG, MODULES, for_transformers
from codemill.tokenizer.model.settings import FORMAT_VERSION, Settings

DEFINITION, SETTINGS = "tokenizer.json", "codemill.json"

#: SentencePiece's spelling of a space, and of the bytes that it falls back on.
METASPACE = "\u2581"
_FALLBACK = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_SPELL_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": METASPACE}


class Vocabulary:
    """Everything costly is worked out on first use."""

    def __init__(self, definition: str, settings: Settings) -> None:
        self.definition = definition
        self.settings = settings

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Vocabulary":
        try:
            stored = json.loads(files[SETTINGS])
            if (version := stored["format_version"]) > FORMAT_VERSION:
                raise CodemillError(
                    f"this tokenizer has format version {version}, and this codemill reads up to "
                    f"{FORMAT_VERSION}. Upgrade codemill."
                )
            stored = format1.with_rules(stored)
            del stored["format_version"]
            return cls(files[DEFINITION].decode("utf-8-sig"), Settings.model_validate(stored))
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise CodemillError(f"{SETTINGS} is damaged: {error}") from None

    def essential_files(self) -> dict[str, bytes]:
        """What `from_files` needs."""
        return {
            DEFINITION: self.definition.encode(),
            SETTINGS: to_json(self.settings.stored(), indent=2),
        }

    @property
    def digest(self) -> str:
        return digest([*map(sha256, self.essential_files().values())])

    def save(self, folder: Path) -> None:
        """The essential files, and what transformers and other tools look for."""
        files = self.essential_files() | {
            CONFIG: to_json(self.config, indent=2),
            "vocab.json": json.dumps(self.ids, ensure_ascii=False).encode(),
        }
        if self.settings.needs_code:
            package = resources.files("codemill.standalone")
            files |= {name: (package / name).read_bytes() for name in MODULES}
        due = template(self.settings)
        if self.trained and self.spec["post_processor"] != json.loads(due.__getstate__()):
            tokenizer = tokenizers.Tokenizer.from_str(self.definition)
            tokenizer.post_processor = due
            files[DEFINITION] = tokenizer.to_str().encode()
        folder.mkdir(parents=True, exist_ok=True)
        # transformers would prefer these files of an earlier tokenizer to what is saved.
        stale = [CHAT_TEMPLATE] if "chat_template" in self.settings.config else []
        for name in ("special_tokens_map.json", "added_tokens.json", *stale):
            (folder / name).unlink(missing_ok=True)
        for name, data in files.items():
            with replacing(folder / name) as file:
                file.write(data)

    def with_settings(self, **changes: Any) -> "Vocabulary":
        return Vocabulary(self.definition, self.settings.model_copy(update=changes))

    @property
    def config(self) -> dict[str, Any]:
        """For transformers, with the original's `chat_template`, `bos_token` and so on."""
        segments = self.spec["model"].get("continuing_subword_prefix") == "##"  # as in BERT
        return for_transformers(self.settings, trained=self.trained, segments=segments)

    @property
    def trained(self) -> bool:
        """Whether codemill trained it."""
        first = (c.PAD, c.BOS, c.EOS, c.UNK, c.NEWLINE)
        return [*map(self.ids.get, first)] == [*range(len(first))]

    @cached_property
    def rules(self) -> Rules:
        return Rules.from_stored(self.settings.languages)

    @cached_property
    def _parsed(self) -> tuple[dict[str, Any], dict[str, int]]:
        try:
            return parse(self.definition)
        except (ValueError, KeyError, TypeError) as error:
            raise CodemillError(f"{DEFINITION} is damaged: {error}") from None

    @property
    def spec(self) -> dict[str, Any]:
        return self._parsed[0]

    @cached_property
    def engine_definition(self) -> str:
        """With every control token marked `special`, which keeps an engine from matching it."""
        spec, changes = self.spec, dict[str, Any]()
        added = [
            token | {"special": token["special"] or token["id"] in self.special}
            for token in spec["added_tokens"]
        ]
        if added != spec["added_tokens"]:
            changes["added_tokens"] = added
        if "RobertaProcessing" in str(spec.get("post_processor")):  # fastokens does not know it
            changes["post_processor"] = None
        if self.settings.layout.leading_space:  # the stream has it where it belongs
            changes |= {"normalizer": _SPELL_SPACES, "pre_tokenizer": None}
        return json.dumps(spec | changes) if changes else self.definition

    @cached_property
    def reference(self) -> tokenizers.Tokenizer:
        """The `tokenizers` tokenizer, set to take text as text and to add nothing."""
        definition = self.engine_definition
        try:
            reference = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:
            raise UsageError(f"`tokenizers` cannot load this {DEFINITION}: {error}") from None
        reference.encode_special_tokens = True
        reference.post_processor = None
        return reference

    @cached_property
    def ids(self) -> dict[str, int]:
        return self._parsed[1]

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
        names = {own: own for own in self.settings.layout.after_bos} | self.settings.controls
        return c.ControlIds({name: self.ids[own] for name, own in names.items()})

    @property
    def padding_id(self) -> int:
        return self.controls.get(c.PAD, self.controls.get(c.EOS, 0))

    @property
    def start_ids(self) -> list[int]:
        """The BOS and the tokens that always follow it."""
        names = (c.BOS, *self.settings.layout.after_bos) if c.BOS in self.controls else ()
        return [self.controls[name] for name in names]

    @cached_property
    def special(self) -> dict[int, str]:
        """The tokens that no text may become."""
        settings = self.settings
        controls = [*settings.controls.values(), *settings.layout.after_bos, *settings.reserved]
        return {id: self.tokens[id] for id in special_ids(self.spec, self.ids, controls)}

    @cached_property
    def special_by_token(self) -> dict[str, int]:
        return {token: id for id, token in self.special.items()}

    @cached_property
    def byte_level(self) -> bool:
        return is_byte_level(self.spec)

    @cached_property
    def has_bytes(self) -> bool:
        """Whether each token stands for the same bytes wherever it is."""
        if self.byte_level or self.settings.layout.leading_space:
            return True
        spec = self.spec  # Gemma's SentencePiece puts no space in front
        unspaced = all(step["type"] == "Split" for step in _steps(spec.get("pre_tokenizer")))
        spells_spaces = [*_steps(spec.get("normalizer"))] == [_SPELL_SPACES]
        return bool(spec["model"].get("byte_fallback")) and unspaced and spells_spaces

    @cached_property
    def token_bytes(self) -> list[bytes]:
        """What each token stands for, if it `has_bytes`."""
        table = [b""] * self.size
        if not self.byte_level:
            for token, id in self.ids.items():
                table[id] = _FALLBACK.get(token) or token.replace(METASPACE, " ").encode()
            return table
        for token, id in self.ids.items():
            table[id] = bytes_of(token)
        for added in self.spec["added_tokens"]:
            table[added["id"]] = added["content"].encode()
        return table

    @cached_property
    def token_sizes(self) -> Ints:
        return np.fromiter(map(len, self.token_bytes), np.int64)

    @cached_property
    def loss(self) -> str | None:
        """Why decoding may not give back the text, or None if it always does."""
        if not self.byte_level:
            return "it reads U+2581 as a space" if self.has_bytes else "it is not a byte-level BPE"
        spelled = zip(bytelevel.UTF8_BYTES, bytelevel.spell(bytelevel.UTF8_BYTES), strict=True)
        if missing := [byte for byte, token in spelled if token not in self.ids]:
            return "it drops the bytes " + first_few([f"0x{byte:02x}" for byte in missing], 12)
        if any(_steps(self.spec.get("normalizer"))):
            return "it normalises text"
        for step in _steps(self.spec["pre_tokenizer"]):
            if step.get("add_prefix_space"):
                return "it adds a space in front"
            keeps = step["type"] in ("ByteLevel", "Split", "Digits", "Punctuation")
            if not keeps or (step.get("behavior") == "Removed" and not _matches_everything(step)):
                return "its pre-tokenizer removes text"
        added = (token for token in self.spec["added_tokens"] if token["id"] not in self.special)
        if any(token["lstrip"] or token["rstrip"] for token in added):
            return "some of its added tokens swallow spaces"
        return None

    @cached_property
    def may_lose(self) -> bool:
        """Whether a run must compare ids with texts. Probes do not prove a pattern complete."""
        steps = _steps(self.spec.get("pre_tokenizer"))
        return bool(self.loss) or any(step.get("behavior") == "Removed" for step in steps)


def _matches_everything(step: Mapping[str, Any]) -> bool:
    """Whether a split that keeps only its matches, as Granite's does, keeps all of some probes."""
    if not (step.get("invert") and (pattern := step["pattern"].get("Regex"))):
        return False
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "removed", invert=True)
    characters = [*map(chr, [*range(0x400), *range(0x2000, 0x2100), *range(0xE000, 0x110000, 997)])]
    probes = [*characters, "".join(characters), "a'  b \t\r\n\n 12345\u3000円 \n  "]
    return all("".join(part for part, _ in split.pre_tokenize_str(text)) == text for text in probes)


def template(settings: Settings) -> Any:
    """A trained tokenizer's post-processor. One that is served without code appends no EOS."""
    single = f"{c.BOS} $A {c.EOS}" if settings.needs_code else f"{c.BOS} $A"
    pair = f"{c.BOS} $A {c.EOS} $B:1 {c.EOS}:1"
    return tokenizers.processors.TemplateProcessing(single, pair, [(c.BOS, 1), (c.EOS, 2)])


@lru_cache(maxsize=1)
def parse(definition: str) -> tuple[dict[str, Any], dict[str, int]]:
    """A `tokenizer.json` and the id of each token. A run's stages share them, so change neither."""
    spec = json.loads(definition)
    vocab, added = spec["model"]["vocab"], spec.get("added_tokens", ())
    if isinstance(vocab, list):  # Unigram keeps (token, score) pairs
        vocab = {token: id for id, (token, _) in enumerate(vocab)}
    return spec, vocab | {token["content"]: token["id"] for token in added}


def is_byte_level(spec: Mapping[str, Any]) -> bool:
    return any(step["type"] == "ByteLevel" for step in _steps(spec.get("pre_tokenizer")))


def _steps(component: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    if component and component["type"] == "Sequence":
        for inner in component.get("pretokenizers") or component.get("normalizers") or ():
            yield from _steps(inner)
    elif component:
        yield component

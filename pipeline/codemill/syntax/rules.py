"""The descriptions and queries that decide a tokenizer's tags and indent units.

A tokenizer stores them, so that a later release or plugin cannot change its ids. One that stores
none goes by the first release: five languages, whose files are frozen, and no recovery.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib import resources
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from codemill.errors import CodemillError, UsageError
from codemill.syntax.languages import LANGUAGES, Language, parsed_language, parsed_languages
from codemill.syntax.parsing import parse
from codemill.syntax.spans import Span, spans_in
from codemill.syntax.unfinished import find_open_spans

#: Never stored. They shape no tag, and a tokenizer's file must not name code to import.
_INSTALLED = (
    *("name", "grammar", "distribution", "prefix"),
    *("extensions", "aliases", "interpreters", "words"),
)


class Tagged(NamedTuple):
    spans: list[Span]
    has_errors: bool


@dataclass(frozen=True)
class Rules:
    #: As JSON, by language. These languages are tagged with recovery.
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def installed(cls) -> Self:
        return cls({name: _described(it) for name, it in parsed_languages().items()})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls({name: json.dumps(it) for name, it in stored.items()})

    def stored(self) -> dict[str, Any]:
        return {name: json.loads(it) for name, it in self.descriptions.items()}

    def __contains__(self, name: object) -> bool:
        return name in LANGUAGES or name in self.descriptions

    def language(self, name: str | None) -> Language | None:
        """None for a language that has no tags by these rules."""
        if name is None or name not in self.descriptions:
            return LANGUAGES.get(name or "")
        if not (installed := parsed_language(name)):
            raise UsageError(
                f"this tokenizer tags {name}, whose grammar is not installed. "
                "Install the package that adds the language, or upgrade codemill."
            )
        return _rebuilt(installed, self.descriptions[name])

    def tagged(self, source: bytes, language: Language, kinds: Collection[str]) -> Tagged:
        """`language` is one of its own. Raises `UnparsableError`."""
        root = parse(source, language)
        recover = root.has_error and language.name in self.descriptions
        spans = spans_in(root, source, language, kinds, recover=recover)
        return Tagged(spans, root.has_error)

    def open_spans(self, source: bytes, language: Language, kinds: Collection[str]) -> list[Span]:
        """For an unfinished file."""
        return find_open_spans(source, language, kinds, recover=language.name in self.descriptions)

    def for_languages(self, names: Collection[str]) -> Self:
        """What a tokenizer stores if its corpus needs the rules of these languages.

        The five with tags of their own come together, as do all the built-in ones. A plugin's
        come only by name, so that installing one changes no other corpus's tokenizer.
        """
        wanted = {*names, *LANGUAGES} if names else set()
        if wanted - LANGUAGES.keys():
            folder = resources.files("codemill.syntax.languages")
            wanted |= {it for it in self.descriptions if (folder / f"{it}.toml").is_file()}
        return type(self)({name: it for name, it in self.descriptions.items() if name in wanted})


@cache
def _described(language: Language) -> str:
    return json.dumps({key: it for key, it in asdict(language).items() if key not in _INSTALLED})


@cache
def _rebuilt(installed: Language, description: str) -> Language:
    if description == _described(installed):
        return installed  # whose query may be compiled already
    fields = json.loads(description) | {key: getattr(installed, key) for key in _INSTALLED}
    try:
        return TypeAdapter(Language).validate_python(fields)
    except ValidationError as error:
        raise CodemillError(
            f"this tokenizer's description of {installed.name} is damaged: {error}"
        ) from None

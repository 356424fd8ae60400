"""The descriptions and queries that decide a tokenizer's tags and indent units.

A tokenizer stores them, so that a later release or plugin cannot change its ids.
"""

import json
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import ValidationError

from codemill.errors import CodemillError, UsageError
from codemill.syntax.languages import Language, language_adapter, parsed_language, parsed_languages

#: Never stored. They shape no tag, and a tokenizer's file must not name code to import.
_INSTALLED = ("name", "grammar", "distribution", "extensions", "aliases", "interpreters", "words")


@dataclass(frozen=True)
class Rules:
    #: As JSON, by language.
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def installed(cls, only: Container[str | None] | None = None) -> Self:
        """The rules of every language that has a grammar here, or of `only` some."""
        names = (name for name in parsed_languages() if only is None or name in only)
        return cls({name: _described(parsed_languages()[name]) for name in names})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls({name: json.dumps(fields) for name, fields in stored.items()})

    def stored(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self.descriptions.items()}

    def language(self, name: str | None) -> Language | None:
        """None for a language that has no tags by these rules."""
        if name not in self.descriptions:
            return None
        if not (installed := parsed_language(name)):
            raise UsageError(
                f"this tokenizer tags {name}, whose grammar is not installed. "
                "Install the package that adds the language, or upgrade codemill."
            )
        return _rebuilt(installed, self.descriptions[installed.name])


@cache
def _described(language: Language) -> str:
    fields = asdict(language)
    return json.dumps({key: value for key, value in fields.items() if key not in _INSTALLED})


@cache
def _rebuilt(installed: Language, description: str) -> Language:
    fields = json.loads(description) | {key: getattr(installed, key) for key in _INSTALLED}
    try:
        return language_adapter().validate_python(fields)
    except ValidationError as error:
        raise CodemillError(
            f"this tokenizer's description of {installed.name} is damaged: {error}"
        ) from None

"""What the name of a data file's column suggests that it means."""

import ast
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from codemill import Source

#: The columns that are understood without being named. Those with `max_stars` are The Stack's.
DEFAULTS = {
    "text": ("text", "content", "code"),
    "prompt": ("prompt",),
    "task": ("task",),
    "repo": ("repo", "repo_name", "repository", "repository_name", "max_stars_repo_name"),
    "path": ("path", "file_path", "filepath", "filename", "file_name", "max_stars_repo_path"),
    "language": ("language", "lang"),
    "commit": ("commit", "revision_id", "max_stars_repo_head_hexsha"),
    "license": ("license", "licence", "licenses", "detected_licenses", "max_stars_repo_licenses"),
}
#: Those of a conversation. A row is one if it has messages and no text.
CHAT = {
    "messages": ("messages", "conversations", "conversation"),
    "tools": ("tools",),
    "system": ("system", "system_prompt"),
}
NESTED = ("metadata", "meta")
_EVIDENCE = ("id", "language_score")  # they have no role, but tell what other columns mean
_LONGEST_REPR = 100_000  # characters; Python's parser takes a hundred times that in memory

_WORD = r"(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{1,14}){0,2}|[A-Z]{1,10})"
_WORDS = re.compile(rf"(?=.{{1,32}}\Z)_*{_WORD}(?:[ ._-]{_WORD})*\d?")


class BadRowError(Exception):
    """Says what is wrong, and never quotes the row: it may hold a secret.

    So may its keys. `choices` ends the sentence on a terminal, and stays out of the ledger.
    """

    def __init__(self, problem: str, choices: str = "") -> None:
        super().__init__(problem)
        self.choices = choices


@lru_cache(maxsize=4096, typed=True)
def plain_name(name: object) -> str:
    return str(name).strip().lower()


def listing(keys: Iterable[object]) -> str:
    """Of keys, for an error. Only those that are a few plain words are shown."""
    names = [str(key).strip() for key in keys]
    shown = [name for name in names if _WORDS.fullmatch(name)][:12]
    rest = [f"{len(names) - len(shown):,} not shown"] if len(names) > len(shown) else []
    return ", ".join(shown + rest) or "(it has no columns)"


def named_in(source: Source) -> dict[str, str]:
    named = [("text", source.text), ("prompt", source.prompt), *source.columns.items()]
    return {role: name for role, name in named if name}


def has_code(source: Source, names: Iterable[str]) -> bool:
    wanted = {plain_name(source.text)} if source.text else set(DEFAULTS["text"])
    wanted |= set() if source.text else _chat_names(source, "messages")
    return not wanted.isdisjoint(map(plain_name, names))


def _chat_names(source: Source, *roles: str) -> set[str]:
    named = named_in(source)
    choices = ([named[role]] if role in named else CHAT[role] for role in roles)
    return {plain_name(name) for names in choices for name in names}


def chat_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Those of `names` that hold a conversation's parts, if any holds its messages."""
    names = list(names)
    if source.text or _chat_names(source, "messages").isdisjoint(map(plain_name, names)):
        return []
    return [name for name in names if plain_name(name) in _chat_names(source, *CHAT)]


def useful_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Or all of them if one that is needed is absent, for the error to list."""
    names, named = list(names), set(map(plain_name, named_in(source).values()))
    known = {name for names in DEFAULTS.values() for name in names} | {*NESTED, *_EVIDENCE}
    known |= named | {name.partition(".")[0] for name in named}
    known |= set(map(plain_name, chat_columns(source, names)))
    complete = has_code(source, names) or "." in (source.text or "")
    return [name for name in names if plain_name(name) in known] if complete else names


def as_dict(value: Any) -> Any:
    """From a string, or from an Arrow map's pairs."""
    with suppress(ValueError, TypeError):
        return dict(value) if isinstance(value, list) else parsed(value)
    return value


def parsed(value: Any) -> Any:
    """From JSON, or from the `repr` that pandas puts in a CSV file."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        with suppress(ValueError):
            return from_json(value)
        if isinstance(value, str) and value.startswith(("{", "[")) and len(value) <= _LONGEST_REPR:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(value)
    return value

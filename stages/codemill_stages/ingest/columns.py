"""Which column of a data file means what."""

from collections.abc import Iterable, Mapping
from typing import Any

from codemill import Source
from codemill.toolkit import printable

#: The columns that are understood without being named. Those with `max_stars` are The Stack's.
_DEFAULTS = {
    "text": ("text", "content", "code"),
    "prompt": ("prompt",),
    "task": ("task",),
    "repo": ("repo", "repo_name", "repository", "repository_name", "max_stars_repo_name"),
    "path": ("path", "file_path", "filepath", "filename", "file_name", "max_stars_repo_path"),
    "language": ("language", "lang"),
    "commit": ("commit", "revision_id", "max_stars_repo_head_hexsha"),
    "license": ("license", "licence", "licenses", "detected_licenses", "max_stars_repo_licenses"),
}


_NESTED = ("metadata", "meta")


class BadRowError(Exception):
    """Says what is wrong, and never quotes the row: it may hold a secret."""


def _plain(name: object) -> str:
    return str(name).strip().lower()


def _named(source: Source) -> dict[str, str]:
    named = [("text", source.text), ("prompt", source.prompt), *source.columns.items()]
    return {role: name for role, name in named if name}


def useful_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Or all of them if none is, for the error to list."""
    known = {name for names in _DEFAULTS.values() for name in names} | set(_NESTED)
    known |= {_plain(name).partition(".")[0] for name in _named(source).values()}
    known |= set(map(_plain, _named(source).values()))
    return [name for name in names if _plain(name) in known] or list(names)


class ColumnMap:
    """Where each role is found in rows that have the given keys."""

    def __init__(self, source: Source, keys: Iterable[str]) -> None:
        columns = {_plain(key): key for key in keys}
        self.named = named = _named(source)
        self.keys = {}
        for role, defaults in _DEFAULTS.items():
            names = [_plain(named[role])] if role in named else defaults
            if role not in named:
                names = [name for name in names if name not in map(_plain, named.values())]
                names += [
                    f"{outer}.{name}" for outer in _NESTED for name in names if role != "text"
                ]
            self.keys[role] = [columns[name] for name in names if name in columns]
        listing = ", ".join(map(printable, map(str, list(columns.values())[:12])))
        if missing := [name for role, name in named.items() if not self.keys[role]]:
            raise BadRowError(f"there is no column {missing[0]!r}, only: {listing}")
        if not self.keys["text"]:
            raise BadRowError(
                f"the row has no text, content or code. Add it, or set `text:` to one of: {listing}"
            )

    def values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        texts = [key for key in self.keys["text"] if isinstance(record[key], str | bytes)]
        if len(texts) > 1:
            raise BadRowError(
                f"both {texts[0]!r} and {texts[1]!r} could be the code. Set `text:` to one"
            )
        return {
            role: next((record[key] for key in keys if record[key] is not None), None)
            for role, keys in self.keys.items()
            if keys
        }

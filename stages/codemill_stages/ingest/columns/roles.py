"""Which column of a data file means what."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from codemill import Source
from codemill.toolkit import NotTextError, decode
from codemill_stages.ingest.columns.evidence import Evidence, is_missing, is_null, is_too_long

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
#: Those of a conversation. A row is one if it has messages and no text.
_CHAT = {
    "messages": ("messages", "conversations", "conversation"),
    "tools": ("tools",),
    "system": ("system", "system_prompt"),
}
_NO_CHAT = dict.fromkeys(_CHAT)
NESTED = ("metadata", "meta")
_EVIDENCE = ("id", "language_score")  # they have no role, but tell what other columns mean
_LONGEST_REPR = 100_000  # characters; Python's parser takes a hundred times that in memory

#: What starcoderdata puts before the code. Each part may be absent.
_FIRST_LINE = re.compile(
    r"(?=<)(?:<reponame>(?P<repo>[^<\s]{1,4096}))?(?:<filename>(?P<path>[^<\r\n]{1,4096}))?"
    r"(?:<gh_stars>[\d+-]+)?\r?\n"
)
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


def _named(source: Source) -> dict[str, str]:
    named = [("text", source.text), ("prompt", source.prompt), *source.columns.items()]
    return {role: name for role, name in named if name}


def has_code(source: Source, names: Iterable[str]) -> bool:
    wanted = {plain_name(source.text)} if source.text else set(_DEFAULTS["text"])
    wanted |= set() if source.text else _chat_names(source, "messages")
    return not wanted.isdisjoint(map(plain_name, names))


def _chat_names(source: Source, *roles: str) -> set[str]:
    named = _named(source)
    return {
        plain_name(it) for role in roles for it in ([named[role]] if role in named else _CHAT[role])
    }


def chat_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Those of `names` that hold a conversation's parts, if any holds its messages."""
    names = list(names)
    if source.text or _chat_names(source, "messages").isdisjoint(map(plain_name, names)):
        return []
    return [it for it in names if plain_name(it) in _chat_names(source, *_CHAT)]


def useful_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Or all of them if one that is needed is absent, for the error to list."""
    names, named = list(names), set(map(plain_name, _named(source).values()))
    known = {name for names in _DEFAULTS.values() for name in names} | {*NESTED, *_EVIDENCE}
    known |= named | {name.partition(".")[0] for name in named}
    known |= set(map(plain_name, chat_columns(source, names)))
    complete = has_code(source, names) or "." in (source.text or "")
    return [name for name in names if plain_name(name) in known] if complete else names


class Columns:
    """Finds the roles in the rows of one source, and counts what it does not take as it stands."""

    def __init__(self, source: Source) -> None:
        self.named = _named(source)
        self.counts: Counter[str] = Counter()
        outer = (plain_name(name).rpartition(".")[0] for name in self.named.values())
        self._nested = {*NESTED, *filter(None, outer)}
        self._layouts: dict[tuple[str, ...], tuple[dict[str, list[str]], set[str]]] = {}

    def values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """By role: the first value that is there and can be believed, or None."""
        record = {**record, **dict(self._inner(record))}
        if (keys := tuple(record)) not in self._layouts:
            self._layouts[keys] = self._keys_by_role(keys), set(map(plain_name, keys))
        by_role, names = self._layouts[keys]
        text, in_first_line = self._text(record, by_role["text"]), {}
        chat = self._chat(record, by_role) if "messages" in by_role else _NO_CHAT
        if chat["messages"] is not None and text is not None:
            self.counts["messages ignored (the row has a text)"] += 1
        if isinstance(text, str) and (line := _FIRST_LINE.match(text)):
            text, in_first_line = text[line.end() :], line.groupdict()
            self.counts["first lines read as metadata"] += 1
        values = {"text": text} | (chat if text is None else {})
        evidence = Evidence(text, names)
        for role, candidates in by_role.items():
            if not candidates and role != "text":
                values[role] = in_first_line.get(role)
            elif role != "text" and role not in _CHAT:
                believed = self._believed(role, record, candidates, evidence)
                values[role] = next(believed, in_first_line.get(role))
            if role == "path" and values[role]:
                evidence = evidence._replace(path=str(values[role]))
        return values

    def _chat(self, record: Mapping[str, Any], by_role: Mapping[str, list[str]]) -> dict[str, Any]:
        chat = {}
        for role in _CHAT:
            given = (record[key] for key in by_role.get(role, ()) if not is_null(record[key]))
            chat[role] = next(given if role == "system" else map(_parsed, given), None)
        return chat

    def _inner(self, record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for outer, value in record.items():
            if not isinstance(value, dict) and plain_name(outer) in self._nested:
                value = as_dict(value)
                if not (isinstance(value, dict) or is_missing(value)):
                    self.counts[f"{plain_name(outer)} ignored (not an object)"] += 1
            if isinstance(value, dict):
                yield from ((f"{outer}.{key}", it) for key, it in value.items())

    def _keys_by_role(self, keys: Iterable[str]) -> dict[str, list[str]]:
        columns, named = {plain_name(key): key for key in keys}, self.named
        by_role = {}
        for role, defaults in (_DEFAULTS | _CHAT).items():
            names = [plain_name(named[role])] if role in named else defaults
            if role not in named:
                names = [name for name in names if name not in map(plain_name, named.values())]
                names += [
                    f"{outer}.{name}"
                    for outer in NESTED
                    for name in names
                    if role not in ("text", *_CHAT)
                ]
            by_role[role] = [columns[name] for name in names if name in columns]
        if missing := [name for role, name in named.items() if not by_role[role]]:
            raise BadRowError(f"there is no column {missing[0]!r}", f", only: {listing(keys)}")
        if "messages" in named:
            by_role["text"] = []
        elif "text" in named:
            by_role["messages"] = []
        if not (by_role["text"] or by_role["messages"]):
            raise BadRowError(
                "the row has no text, content or code, and no messages. Add it, or set `text:`",
                f" to one of: {listing(keys)}",
            )
        return {
            role: found
            for role, found in by_role.items()
            if found or role in ("text", "repo", "path")
        }

    def _text(self, record: Mapping[str, Any], keys: list[str]) -> Any:
        texts = [key for key in keys if isinstance(record[key], str | bytes)]
        if len(texts) > 1:
            raise BadRowError(
                f"both {texts[0]!r} and {texts[1]!r} could be the code. Set `text:` to one"
            )
        text = next((record[key] for key in texts or keys if not is_null(record[key])), None)
        if isinstance(text, dict | list):
            raise BadRowError(
                "its text is not a string. If that is a whole column, as pandas writes by default, "
                'save the file with orient="records"'
            )
        return text

    def _believed(
        self, role: str, record: Mapping[str, Any], keys: list[str], evidence: Evidence
    ) -> Iterator[Any]:
        for key in keys:
            if is_null(value := record[key]):
                continue
            name = plain_name(key)
            if isinstance(value, bytes):
                value = self._decoded(name, value)
            if role == "prompt":
                yield value
            elif is_missing(value):
                self.counts[f"{name} ignored (a missing value)"] += bool(str(value).strip("[]{} "))
            elif is_too_long(value):
                self.counts[f"{name} ignored (too long)"] += 1
            elif role not in self.named and (doubt := evidence.doubt(role, name, value)):
                self.counts[f"{name} ignored ({doubt})"] += 1
            else:
                yield value

    def _decoded(self, name: str, value: bytes) -> str:
        try:
            text, encoding, guessed = decode(value)
        except NotTextError as error:
            raise BadRowError(f"its {name} is not text: {error}") from None
        self.counts[f"{name} read as {encoding}"] += guessed
        return text


def as_dict(value: Any) -> Any:
    """From a string, or from an Arrow map's pairs."""
    with suppress(ValueError, TypeError):
        return dict(value) if isinstance(value, list) else _parsed(value)
    return value


def _parsed(value: Any) -> Any:
    """From JSON, or from the `repr` that pandas puts in a CSV file."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        with suppress(ValueError):
            return from_json(value)
        if isinstance(value, str) and value.startswith(("{", "[")) and len(value) <= _LONGEST_REPR:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(value)
    return value

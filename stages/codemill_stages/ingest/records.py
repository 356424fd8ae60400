"""A row of a data file as a document: which column means what, and what is wrong with a bad one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from codemill.documents import Drop, Result
from codemill.hashing import sha256, short_id
from codemill.syntax.languages import LANGUAGES, detect_language, extension
from codemill.text import NotTextError, decode, printable
from codemill.tokenizer.controls import TASKS
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.rows import Rows
from codemill_stages.ingest.sources import BrokenSourceError, Source, without_credentials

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
_LANGUAGES = {
    **{end[1:]: name for name, language in LANGUAGES.items() for end in language.extensions},
    **{name: name for name in LANGUAGES},
    "golang": "go",
    "python3": "python",
}
#: Some SPDX ids as dumps spell them, in lower case.
_SPELLINGS = {"apache": "Apache", "clause": "Clause", "unlicense": "Unlicense", "zlib": "Zlib"}
_SPELLINGS |= {word: word for word in ("only", "or", "later")}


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


class _Layout:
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


def documents(
    records: Iterable[tuple[int, Any]], source: Source, label: str, options: IngestOptions
) -> Result:
    """`records` has each row's number, and its values or a `BadRowError`."""
    rows = Rows(options)
    layouts: dict[tuple[str, ...], _Layout] = {}
    for number, record in records:
        place = f"{label}:{number}"
        row = {"source": source.name, "repo": source.name, "path": place}
        try:
            if isinstance(record, BadRowError):
                raise record
            record = _flat(record)
            if (keys := tuple(record)) not in layouts:
                layouts[keys] = _Layout(source, keys)
            _add(rows, row, layouts[keys], record, source, options)
        except BadRowError as error:
            if options.on_error == "fail":
                raise BrokenSourceError(
                    f"{source.location}:{number}: {error}. "
                    "`--set ingest.on_error=skip` puts such rows in the ledger and goes on."
                ) from None
            rows.drop(row | {"id": short_id(source.name or "", place)}, Drop("broken", str(error)))
    return rows.result()


def _flat(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise BadRowError("the line is not a JSON object. JSONL has one on each line, in no array")
    inner = [(outer, value) for outer, value in record.items() if isinstance(value, dict)]
    return record | {
        f"{outer}.{key}": value for outer, values in inner for key, value in values.items()
    }


def _add(
    rows: Rows,
    row: dict[str, Any],
    layout: _Layout,
    record: Mapping[str, Any],
    source: Source,
    options: IngestOptions,
) -> None:
    values = layout.values(record)
    text, prompt, task = values["text"], values.get("prompt"), values.get("task")
    if not isinstance(text, str | bytes | None) or not isinstance(prompt, str | None):
        raise BadRowError("its text or prompt is not a string")
    if not (isinstance(task, str) and task in TASKS and prompt is not None):
        if task is not None and "task" in layout.named:
            raise BadRowError(f"its task needs a prompt, and must be one of: {', '.join(TASKS)}")
        task = None
    repo, path, commit, stated = (
        _label(values.get(it)) for it in ("repo", "path", "commit", "language")
    )
    path = path and path.lstrip("/")
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text or b""
    row |= {
        "repo": repo or row["repo"],
        "commit": commit,
        "size": len(data),
        "source_sha256": sha256(data),
    }
    row["id"] = short_id(row["source"], row["repo"], path or "\0" + row["source_sha256"])
    row["path"], row["license"] = path or row["path"], _license(values.get("license"))

    shebang = data[:200].decode(errors="replace")
    language = _LANGUAGES.get(stated.lower()) if stated else detect_language(path or "", shebang)
    if language == "typescript" and extension(path or "") == ".tsx":
        language = "tsx"
    unstated = not (stated or extension(path or ""))  # it may well be code
    row["language"] = language = language or (source.language if unstated else None)
    unknown_but_wanted = language is None and unstated and options.languages is None
    drop = options.excludes(row["path"]) or options.too_large(len(data))
    drop = drop or (None if unknown_but_wanted else options.refuses(row["path"], language))
    if drop and stated and drop.reason == "not source":
        drop = drop._replace(detail=f"its language is {stated:.40}; see `other_text`")
    if drop or text is None:
        return rows.drop(row, drop or Drop("no text", "its text is null"))
    try:
        clean, row["encoding"], _ = (
            decode(data, language) if isinstance(text, bytes) else (data.decode(), "utf-8", 0)
        )
        (prompt or "").encode()
    except NotTextError as error:
        return rows.drop(row, Drop(error.reason, error.detail))
    except UnicodeError:
        return rows.drop(row, Drop("encoding", "it holds half of a surrogate pair"))
    row |= {"prompt": prompt, "task": task}
    return rows.keep(row, clean, data if row["encoding"] == "utf-8" else None)


def _label(value: Any) -> str | None:
    return (
        None
        if value is None
        else printable(without_credentials(str(value).strip())).replace("\n", "\\n") or None
    )


def _license(value: Any) -> str | None:
    names = filter(None, map(_label, value if isinstance(value, list) else [value]))
    known = [
        name for name in names if name.lower() not in ("unknown", "none", "other", "noassertion")
    ]
    spelled = [
        re.sub("[a-z]+", lambda word: _SPELLINGS.get(word[0], word[0].upper()), name)
        if name.islower()
        else name
        for name in known
    ]
    return " AND ".join(sorted(set(spelled))) or None

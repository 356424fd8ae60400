"""Finds the text, the path and the other roles in the rows of a data file."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, compress, count, repeat
from operator import is_not, not_
from types import NoneType
from typing import Any, NamedTuple

from codemill import Partition, Source
from codemill.tokenizer import as_tools
from codemill.toolkit import NotTextError, counted, decode, first_few, latest_counts
from codemill_stages.ingest.columns.evidence import (
    PLAIN_PATH,
    Evidence,
    is_missing,
    is_null,
    is_too_long,
    start_of,
)
from codemill_stages.ingest.columns.kept import is_kept
from codemill_stages.ingest.columns.labels import cleaned
from codemill_stages.ingest.columns.names import (
    CHAT,
    DEFAULTS,
    INPUTS,
    LAST_RESORT,
    NESTED,
    REPOSITORIES,
    BadRowError,
    as_dict,
    is_fit_to_show,
    listing,
    named_in,
    plain_name,
    shape_of,
    structured,
)
from codemill_stages.ingest.columns.repositories import OUTER
from codemill_stages.ingest.columns.samples import turns, with_inputs
from codemill_stages.ingest.distinct import Start, once_for_each, rows_where

#: What starcoderdata puts before the code. Each part may be absent.
_FIRST_LINE = re.compile(
    r"(?:<reponame>(?P<repo>[^<\s]{1,4096}))?(?:<filename>(?P<path>[^<\r\n]{1,4096}))?"
    r"(?:<gh_stars>[\d+-]+)?\r?\n"
)
_LABELS = [role for role in DEFAULTS if role != "text"]
#: Starts the name of a count of the rows that have a field which is neither used nor kept.
UNUSED = "_unused "
_MOST_NAMED = 40
_NO_CONTENT = (
    "the row has a blob_id and no content. The contents are in Software Heritage's bucket, as "
    "softwareheritage/content/BLOB_ID. Fetch them, and add each to its row as `content`"
)

#: For each role, the columns that may have it, by their keys.
_Candidates = dict[str, dict[str, Sequence[Any]]]


class _Believed(NamedTuple):
    """On one value of a column that may have a role."""

    value: Any = None
    #: For the summary.
    remarks: tuple[str, ...] = ()
    error: BadRowError | None = None


class Roles:
    """Finds the roles in some rows of a source, and counts what it does not take as it stands.

    Rows with the same keys are taken together, as columns, and each distinct label is judged once.
    """

    def __init__(
        self, source: Source, kept: Sequence[str], alike: Callable[[list[str]], Sequence[Hashable]]
    ) -> None:
        """`alike` gives equal keys to paths that say the same of a file's language."""
        self.named, self._kept, self._alike = named_in(source), kept, alike
        self.counts: Counter[str] = Counter()
        #: By row, the first thing that is wrong with it.
        self.errors: dict[int, BadRowError] = {}
        outer = (plain_name(name).rpartition(".")[0] for name in self.named.values())
        self._nested = {*NESTED, *filter(None, outer)}

    def of(self, records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
        """A column for each role, with each row's first value that can be believed, or None."""
        found = defaultdict[str, list[Any]](lambda: [None] * len(records))
        for rows, columns in self._by_layout(records):
            try:
                own = self._roles(rows, columns)
            except BadRowError as error:
                self.errors = dict.fromkeys(rows, error) | self.errors
                continue
            for role, values in own.items():
                if len(rows) == len(records):
                    found[role] = list(values)
                else:
                    deque(map(found[role].__setitem__, rows, values), 0)
        return {role: found[role] for role in (*DEFAULTS, *found)}

    def _by_layout(
        self, records: Sequence[dict[str, Any]]
    ) -> Iterator[tuple[Sequence[int], dict[str, Sequence[Any]]]]:
        """The rows that have the same keys, and their columns, with those inside `meta` too."""
        layouts: list[Any] = list(map(tuple, records))
        keys = dict.fromkeys(chain.from_iterable(dict.fromkeys(layouts)))
        levels = {"": records}
        for outer in (key for key in keys if plain_name(key) in self._nested):
            levels[f"{outer}."] = self._objects(outer, list(map(dict.get, records, repeat(outer))))
            layouts = list(zip(layouts, map(tuple, levels[f"{outer}."]), strict=True))
        groups: dict[Any, Any] = dict.fromkeys(layouts, range(len(records)))
        if len(groups) > 1:
            groups = {layout: [] for layout in groups}
            deque(map(list.append, map(groups.__getitem__, layouts), count()), 0)
        for rows in groups.values():
            columns: dict[str, Sequence[Any]] = {}
            for prefix, level in levels.items():
                own = list(map(level.__getitem__, rows))
                names = (f"{prefix}{key}" for key in own[0])
                columns |= dict(zip(names, zip(*map(dict.values, own), strict=True), strict=True))
            yield rows, columns

    def _objects(self, outer: str, values: list[Any]) -> list[dict[str, Any]]:
        for row in rows_where(map(is_not, map(type, values), repeat(dict))):
            if not isinstance(value := as_dict(values[row]), dict):
                self.counts[f"{plain_name(outer)} ignored (not an object)"] += not is_missing(value)
            values[row] = value if isinstance(value, dict) else {}
        return values

    def _roles(
        self, rows: Sequence[int], columns: dict[str, Sequence[Any]]
    ) -> dict[str, Sequence[Any]]:
        by_role, names = self._keys_by_role(columns), set(map(plain_name, columns))
        self._count_unused(columns.keys() - chain(*by_role.values()), len(rows))
        given = {role: {key: columns[key] for key in keys} for role, keys in by_role.items()}
        if inputs := list(given.pop("input").values()):
            given["prompt"] = {
                key: with_inputs(own, *inputs) for key, own in given["prompt"].items()
            }
        found = self._turns(given)
        for key, column in given["label"].items():
            marks = [str(label).lower() for label in column]
            found["rejected"] = [mark == "false" for mark in marks]
            self._count_unused([key], sum(mark not in ("true", "false") for mark in marks))
        naming = [key for key in columns if plain_name(key).rpartition(".")[2] in REPOSITORIES]
        if naming and naming != by_role["repo"][:1]:
            found["repos"] = list(zip(*map(columns.__getitem__, naming), strict=True))
        found["text"] = texts = self._texts(rows, given["text"])
        if given["messages"] or "messages" in found:
            found |= self._chats(texts, found.get("messages"), given)
        first_lines = self._take_first_lines(texts)
        paths = [""] * len(rows)
        for role in _LABELS:
            values: list[Any] = [None] * len(rows)
            for place, (key, column) in enumerate(given[role].items()):
                self._count_unused([key], place and len(rows) - values.count(None))
                verdicts = self._verdicts(role, plain_name(key), column, texts, names, paths)
                values = self._filled(rows, values, column, verdicts)
            for place, line in first_lines.items() if role in _FIRST_LINE.groupindex else ():
                values[place] = values[place] or cleaned(role, line[role])
            found[role] = values
            paths = [path or "" for path in values] if role == "path" else paths
        return found

    def _count_unused(self, keys: Iterable[str], rows: int) -> None:
        for key in keys if rows else ():
            if not (plain_name(key) in self._nested or is_kept(key, self._kept)):
                self.counts[UNUSED + (key.strip() if is_fit_to_show(key.strip()) else "")] += rows

    def _turns(self, given: _Candidates) -> dict[str, Sequence[Any]]:
        """Take the rows whose `prompt` or `completion` is a list of turns out of those columns."""
        if [*map(plain_name, given["text"])] != ["completion"] or len(given["prompt"]) != 1:
            return {}
        messages = list(map(turns, *given["prompt"].values(), *given["text"].values()))
        for role in ("prompt", "text"):
            for key, column in given[role].items():
                pairs = zip(column, messages, strict=True)
                given[role][key] = [None if chat else value for value, chat in pairs]
        return {"messages": messages}

    def _chats(
        self, texts: Sequence[Any], messages: Sequence[Any] | None, given: _Candidates
    ) -> dict[str, list[Any]]:
        """Each row's first value for each part of a conversation, if the row has no text."""
        chats: dict[str, list[Any]] = {role: [None] * len(texts) for role in CHAT}
        chats["messages"] = list(messages or chats["messages"])
        for role, found in chats.items():
            for key, column in given[role].items():
                for place in rows_where(map(not_, map(is_null, column))):
                    if texts[place] is None and found[place] is None:
                        value = column[place] if role == "system" else structured(column[place])
                        found[place] = as_tools(value) if plain_name(key) == "functions" else value
                    else:
                        self._count_unused([key], 1)
        return chats

    def _take_first_lines(self, texts: list[Any]) -> dict[int, re.Match[str]]:
        """Remove the line of metadata from the texts that start with one."""
        are_text = set(map(type, texts)) == {str}
        starts = texts if are_text else [own if isinstance(own, str) else "" for own in texts]
        tagged = rows_where(map(str.startswith, starts, repeat("<")))
        found = {place: line for place in tagged if (line := _FIRST_LINE.match(texts[place]))}
        for place, line in found.items():
            texts[place] = texts[place][line.end() :]
        self.counts["first lines read as metadata"] += len(found)
        return found

    def _keys_by_role(self, keys: Iterable[str]) -> dict[str, list[str]]:
        named, columns = self.named, {plain_name(key): key for key in keys}
        free = columns.keys() - map(plain_name, named.values())
        by_role = {}
        for role, defaults in (DEFAULTS | CHAT).items():
            prefixes = ["", *(f"{outer}." for outer in (*NESTED, OUTER) if role in _LABELS)]
            names = [prefix + name for prefix in prefixes for name in defaults]
            names.sort(key=LAST_RESORT.__contains__)
            names = (
                [plain_name(named[role])] if role in named else [*filter(free.__contains__, names)]
            )
            by_role[role] = [columns[name] for name in names if name in columns]
        if missing := [name for role, name in named.items() if not by_role[role]]:
            raise BadRowError(f"there is no column {missing[0]!r}", f", only: {listing(keys)}")
        if "messages" in named:
            by_role["text"] = []
        elif "text" in named:
            by_role["messages"] = []
        if not (by_role["text"] or by_role["messages"]):
            if not (shape := shape_of(columns)):
                raise _no_text(keys)
            for role, name in zip(("text", "prompt"), shape, strict=False):
                by_role[role] = by_role[role] if role in named else [columns[name]]
        is_completion = [*map(plain_name, by_role["text"])] == ["completion"]
        if not (by_role["messages"] or is_completion):
            by_role |= {role: [] for role in CHAT}
        has_label = is_completion and "label" in free and not is_kept(columns["label"], self._kept)
        by_role["label"] = [columns["label"]] if has_label else []
        has_input = [*map(plain_name, by_role["prompt"])] == ["instruction"]
        by_role["input"] = [columns[name] for name in INPUTS if has_input and name in free][:1]
        return by_role

    def _texts(self, rows: Sequence[int], columns: Mapping[str, Sequence[Any]]) -> list[Any]:
        if len(columns) == 1 and set(map(type, only := next(iter(columns.values())))) == {str}:
            return list(only)
        texts: list[Any] = [None] * len(rows)
        for place, row in enumerate(rows) if columns else ():
            try:
                texts[place] = _text({key: column[place] for key, column in columns.items()})
            except BadRowError as error:
                self.errors.setdefault(row, error)
        return texts

    def _verdicts(
        self,
        role: str,
        name: str,
        values: Sequence[Any],
        texts: Sequence[Any],
        columns: Set[str],
        paths: list[str],
    ) -> dict[int, _Believed]:
        """By place, for the values that are not plainly right as they stand."""
        kinds, places = set(map(type, values)), list(range(len(values)))
        if kinds == {str} and role in ("prompt", "path"):
            places = (
                []
                if role == "prompt"
                else list(rows_where(map(not_, map(PLAIN_PATH.fullmatch, values))))
            )
        own = list(map(values.__getitem__, places))
        keys: Sequence[Hashable] = own if kinds <= {str, NoneType} else list(map(repr, own))
        if role == "language":
            keys = list(zip(keys, self._alike(paths), strict=True))

        def judge(number: int, start: Start) -> _Believed:
            return self._verdict(
                role, name, own[number], Evidence(start, columns, paths[places[number]])
            )

        verdicts = once_for_each(keys, judge, lambda number: start_of(texts[places[number]]))
        return dict(zip(places, verdicts, strict=True))

    def _verdict(self, role: str, name: str, value: Any, evidence: Evidence) -> _Believed:
        remarks: tuple[str, ...] = ()
        if isinstance(value, bytes):
            try:
                value, encoding, guessed = decode(value)
            except NotTextError as error:
                return _Believed(error=BadRowError(f"its {name} is not text: {error}"))
            remarks = (f"{name} read as {encoding}",) if guessed else ()
        if is_null(value) or role == "prompt":
            return _Believed(None if is_null(value) else value, remarks)
        doubt: str | None
        if is_missing(value):
            doubt = "a missing value" if str(value).strip("[]{} ") else ""
        elif is_too_long(value.split(",") if role == "repo" and isinstance(value, str) else value):
            doubt = "too long"
        elif role in self.named or not (doubt := evidence.doubt(role, name, value)):
            return _Believed(cleaned(role, value), remarks)
        return _Believed(None, (*remarks, f"{name} ignored ({doubt})") if doubt else remarks)

    def _filled(
        self,
        rows: Sequence[int],
        known: list[Any],
        given: Sequence[Any],
        verdicts: dict[int, _Believed],
    ) -> list[Any]:
        """With a column's values in the places that the columns before it have left empty."""
        has_none = known.count(None) == len(known)
        if not has_none:
            verdicts = {place: own for place, own in verdicts.items() if known[place] is None}
        values = (
            list(given)
            if has_none
            else [new if old is None else old for old, new in zip(known, given, strict=True)]
        )
        if verdicts:
            believed, remarks, errors = zip(*verdicts.values(), strict=True)
            deque(map(values.__setitem__, verdicts, believed), 0)
            self.counts.update(chain.from_iterable(remarks))
            for place, error in compress(zip(verdicts, errors, strict=True), errors):
                self.errors.setdefault(rows[place], error)
        return values


def notes_on_unused(partitions: Sequence[Partition]) -> list[str]:
    counts = latest_counts(partitions).items()
    unused = sorted((-rows, name) for name, rows in counts if rows and name.startswith(UNUSED))
    fields = [
        f"{name.removeprefix(UNUSED) or 'others'} ({counted(-rows, 'row')})"
        for rows, name in unused
    ]
    note = f"these fields are ignored: {first_few(fields, _MOST_NAMED)}. `keep` carries any along"
    return [note] if fields else []


def _no_text(keys: Iterable[str]) -> BadRowError:
    if "blob_id" in map(plain_name, keys):
        return BadRowError(_NO_CONTENT)
    return BadRowError(
        "the row has no text, content or code, and no messages. Add it, or set `text:`",
        f" to one of: {listing(keys)}",
    )


def _text(candidates: Mapping[str, Any]) -> Any:
    texts = [key for key, value in candidates.items() if isinstance(value, str | bytes)]
    if len(texts) > 1:
        raise BadRowError(
            f"both {texts[0]!r} and {texts[1]!r} could be the code. Set `text:` to one"
        )
    text = next(
        (candidates[key] for key in texts or candidates if not is_null(candidates[key])), None
    )
    if isinstance(text, dict | list):
        raise BadRowError(
            "its text is not a string. If that is a whole column, as pandas writes by default, "
            'save the file with orient="records"'
        )
    return text

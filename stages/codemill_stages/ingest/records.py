"""A block of a data file becomes a partition: each row a document, or a line in the ledger."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from operator import contains
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from codemill import (
    Block,
    BrokenSourceError,
    CodemillError,
    Drop,
    Partition,
    Reading,
    Result,
    RowReader,
    Source,
    reasons,
)
from codemill.loading import PartitionCache
from codemill.syntax import TELLING_BYTES, extension, identity_digest, may_declare
from codemill.tokenizer import TASKS, Conversation, ConversationError
from codemill.toolkit import checksum, digest, for_each_distinct, printable
from codemill_stages.ingest.columns.evidence import is_missing
from codemill_stages.ingest.columns.kept import KeptValues, kept_names
from codemill_stages.ingest.columns.labels import cleaned
from codemill_stages.ingest.columns.names import FILES, BadRowError
from codemill_stages.ingest.columns.repositories import files_in
from codemill_stages.ingest.columns.roles import UNUSED, Roles
from codemill_stages.ingest.distinct import Start, once_for_each, rows_where
from codemill_stages.ingest.documents import Documents, short_ids
from codemill_stages.ingest.hive import partition_columns
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.delimited import HEADING
from codemill_stages.ingest.readers.versions import Version, origins_of

_TASK_NAMES = ", ".join(TASKS)
_HALF_A_PAIR = Drop("encoding", "it holds half of a surrogate pair")
_NO_TEXT = Drop("no text", "its text is null")
_NO_ANSWER = Drop("no answer", "it has no assistant's turn to learn")
_REJECTED = Drop("no answer", "its label is false, which marks an answer not to give")
_AS_THEY_ARE = ("commit", "license", "task", "vendored", "generated")
#: The options of a source that decide what becomes of a row.
_MAPPING = {"name", "text", "prompt", "columns", "language"}


def partition_of(
    block: Block, reader: RowReader, reading: Reading, options: IngestOptions, cache: PartitionCache
) -> list[Partition]:
    source, data, problem = reading.source, b"", None
    name = printable(Path(source.path or source.name or "").name)
    label, shared = source.split if source.dataset else name, partition_columns(source.path or "")
    try:
        data = reader.read(block, reading)
    except BrokenSourceError as error:
        problem = Drop(reasons.BROKEN, str(error))
    described: tuple[Any, ...] = (
        source.model_dump(include=_MAPPING),
        label,
        shared,
        options.opt_outs.key,
    )
    if options.opt_outs.key and isinstance(reader, Version):  # its origins can change
        described += (origins_of(source),)
    anywhere = digest(described, problem or checksum(data), identity_digest())
    here = digest(anywhere, block.first)  # for a block with a row that is named by its number
    if found := cache.get(anywhere, here):
        return [found]
    if data and isinstance(reader, Version):
        return [cache.put(anywhere, reader.documents(data, source, options))]

    rows = _Rows([problem] if problem else reader.rows(data, reading), block.first, source, options)
    schema = reader.types(data, reading) if data and options.keep else None
    kept = KeptValues(kept_names(options.keep), schema, reader.untyped)
    documents = rows.documents(label, shared, kept)
    return [cache.put(here if rows.are_numbered else anywhere, documents)]


class _Verdict(NamedTuple):
    language: str | None
    excluded: Drop | None
    refused: Drop | None


class _Rows:
    def __init__(
        self, parsed: Iterable[Any], first: int, source: Source, options: IngestOptions
    ) -> None:
        self._source, self._options = source, options
        self._roles = Roles(source, [*kept_names(options.keep).values()], options.alike)
        self._records = list(parsed)
        self._numbers: Sequence[int] = range(first, first + len(self._records))
        self._notes: dict[int, str] = {}
        self.are_numbered = False
        if set(map(type, self._records)) != {dict}:
            self._sort_out()
        if any(map(contains, self._records, repeat(FILES))):
            self._open_repositories()

    def _sort_out(self) -> None:
        """Leave out what is no row, and put an empty record in the place of a broken one."""
        given = zip(self._numbers, self._records, strict=True)
        numbers, self._records = list[int](), []
        for number, record in given:
            if record == HEADING:
                self._roles.counts["titles and repeated headers ignored"] += 1
            elif isinstance(record, Drop | Mapping):
                if isinstance(record, Drop):
                    self._roles.errors[len(numbers)] = BadRowError(record.detail or record.reason)
                numbers.append(number)
                self._records.append({} if isinstance(record, Drop) else dict(record))
            elif record is not None:
                kind = type(record).__name__
                raise TypeError(f"rows() must give mappings, a Drop or None, not {kind}")
        self._numbers = numbers

    def _open_repositories(self) -> None:
        """Each file takes the number of its repository's row."""
        given, errors = zip(self._numbers, self._records, strict=True), self._roles.errors
        numbers, self._records, self._roles.errors = list[int](), [], {}
        for row, (number, record) in enumerate(given):
            if row in errors:
                self._roles.errors[len(numbers)] = errors[row]
            files = files_in(record, self._source)
            self._roles.counts["rows with no files"] += files == []
            self._records += [record] if files is None else files
            numbers += repeat(number, len(self._records) - len(numbers))
        self._numbers = numbers

    def documents(self, label: str, shared: Mapping[str, str], kept: KeptValues) -> Result:
        """`shared` has the columns that all rows have in common."""
        self._roles.errors = kept.add_all(self._records, shared) | self._roles.errors
        values = self._roles.of(
            [{**shared, **row} for row in self._records] if shared else self._records
        )
        conversations = self._conversations(values)
        self._check_samples(values)
        broken = self._broken(values)
        contents, unreadable = _encoded(values["text"])
        documents = Documents(contents, self._options)
        documents.notes, documents.counts = self._notes, self._roles.counts
        facts = self._names(label, values, documents.hashes, broken)

        if self._options.opt_outs.key:
            self._opt_out(documents, facts, values.get("repos"))
        documents.drops = broken | documents.drops
        languages, excluded, refused = self._judged(values, facts["path"], documents, conversations)
        documents.drop(excluded)
        documents.drop_large(languages)
        documents.drop(refused)
        documents.drop([_REJECTED if mark else None for mark in values.get("rejected", ())])
        prompts, bad_prompts = _prompts(values["prompt"])
        unanswered = {row: _NO_ANSWER for row, own in conversations.items() if not own.answers}
        documents.drops = bad_prompts | unreadable | unanswered | documents.drops

        facts |= {role: values[role] for role in _AS_THEY_ARE if any(values[role])}
        facts |= {"language": languages, "prompt": documents.prompts(prompts)}
        facts |= {"size": documents.sizes, "source_sha256": documents.hashes}
        if broken:
            is_sound = [row not in broken for row in range(len(contents))]
            facts |= {
                name: pc.if_else(is_sound, pa.array(facts[name]), None)
                for name in ("size", "source_sha256")
            }
        if conversations:
            facts["conversation"] = [
                text if row in conversations else None for row, text in enumerate(values["text"])
            ]
        transcripts = {
            row: own.transcript()
            for row, own in conversations.items()
            if row not in documents.drops
        }
        result = documents.result(
            facts, list(map(isinstance, values["text"], repeat(bytes))), transcripts
        )
        return replace(
            result, columns={**result.columns, **kept.columns(len(contents), result.drops)}
        )

    def _opt_out(
        self, documents: Documents, facts: dict[str, Any], lists: Sequence[Any] | None
    ) -> None:
        """An excluded row goes by all its repositories, so that a rebuild leaves it out too."""
        names = facts["repo"]
        if lists:
            names = pa.array(map(_all_names, names.to_pylist(), lists), pa.string())
        documents.drop(drops := for_each_distinct(names, self._options.opt_outs.drop).tolist())
        if lists:
            facts["repo"] = pc.if_else(list(map(bool, drops)), names, facts["repo"])

    def _conversations(self, values: dict[str, list[Any]]) -> dict[int, Conversation]:
        """For the rows that have messages. Their stored form takes the place of their text."""
        found = {}
        for row, messages in enumerate(values.get("messages", ())):
            try:
                if messages is not None and row not in self._roles.errors:
                    found[row] = Conversation.read(
                        messages, values["tools"][row], values["system"][row]
                    )
                    values["text"][row] = found[row].stored()
                    for role in ("prompt", "task"):
                        self._roles.counts[UNUSED + role] += values[role][row] is not None
                        values[role][row] = None
            except ConversationError as error:
                self._roles.errors[row] = BadRowError(str(error))
        return found

    def _check_samples(self, values: dict[str, list[Any]]) -> None:
        errors, prompts, tasks = self._roles.errors, values["prompt"], values["task"]
        for column, kinds in (("text", str | bytes | None), ("prompt", str | None)):
            if not all(issubclass(kind, kinds) for kind in set(map(type, values[column]))):
                for row in rows_where(not isinstance(value, kinds) for value in values[column]):
                    errors.setdefault(row, BadRowError("its text or prompt is not a string"))
        for row, task in enumerate(tasks) if tasks.count(None) < len(tasks) else ():
            if task is None or (
                isinstance(task, str) and task in TASKS and prompts[row] is not None
            ):
                continue
            tasks[row] = None
            if "task" in self._roles.named:
                errors.setdefault(
                    row, BadRowError(f"its task needs a prompt, and must be one of: {_TASK_NAMES}")
                )
            elif prompts[row] is not None:
                self._notes[row] = f"no task, since it is none of {_TASK_NAMES}"

    def _broken(self, values: dict[str, list[Any]]) -> dict[int, Drop]:
        """Stop at the first such row, or else take all of their values away."""
        if (errors := self._roles.errors) and self._options.on_error == "fail":
            row, error = min(errors.items())
            raise CodemillError(
                f"{self._source.location}:{self._numbers[row]}: {error}{error.choices}. "
                "`--set ingest.on_error=skip` puts such rows in the ledger and goes on."
            )
        for column in values.values():
            for row in errors:
                column[row] = None
        return {row: Drop(reasons.BROKEN, str(error)) for row, error in errors.items()}

    def _names(
        self, label: str, values: dict[str, list[Any]], hashes: pa.Array, broken: Mapping[int, Drop]
    ) -> dict[str, Any]:
        """A row with no path is named by its number, and has an id that follows from its text."""
        source = self._source.name or ""
        repos = pa.array(values["repo"], pa.string()).fill_null(source)
        paths = pa.array(values["path"], pa.string())
        identities = pc.coalesce(paths, pc.binary_join_element_wise("", hashes, "\0"))
        if paths.null_count:
            numbers = pa.array(self._numbers, pa.int64()).cast(pa.string())
            paths = pc.coalesce(paths, pc.binary_join_element_wise(label, numbers, ":"))
            self.are_numbered = True
        if broken:
            identities = pc.if_else([row in broken for row in range(len(paths))], paths, identities)
        ids = short_ids(source, repos, identities)
        return {"id": ids, "source": pa.repeat(source, len(paths)), "repo": repos, "path": paths}

    def _judged(
        self,
        values: dict[str, list[Any]],
        names: pa.Array,
        documents: Documents,
        conversations: Mapping[int, Conversation],
    ) -> Iterable[Sequence[Any]]:
        """The columns of a `_Verdict`."""
        options, paths, stated = self._options, values["path"], values["language"]
        if not paths:
            return (), (), ()
        is_nameless = not (all(paths) or all(map(any, zip(paths, stated, strict=True))))
        declares = may_declare(documents.data).tolist() if is_nameless else [False] * len(paths)
        has_globs = options.include or options.exclude or options.other_text
        kinds = options.alike(names.to_pylist() if has_globs else [path or "" for path in paths])
        is_chat = map(conversations.__contains__, range(len(paths)))

        def judge(row: int, start: Start) -> _Verdict:
            path, name = paths[row] or "", names[row].as_py()
            if row in conversations:
                return _Verdict(None, options.excludes(name), None)
            is_open = len(options.possible(path) or "??") > 1 if path else declares[row]
            language = options.language_of(
                path, start() if is_open and not stated[row] else "", stated[row]
            )
            is_silent = not (stated[row] or extension(path))  # on its language, so it may be code
            language = language or (self._source.language if is_silent else None)
            return _Verdict(
                language,
                options.excludes(name),
                self._refusal(name, language, stated[row], is_silent),
            )

        keys = list(zip(kinds, stated, declares, is_chat, strict=True))
        return zip(*once_for_each(keys, judge, partial(_start, documents.data)), strict=True)

    def _refusal(
        self, name: str, language: str | None, stated: str | None, is_silent: bool
    ) -> Drop | None:
        options = self._options
        is_wanted = (
            options.takes_label(stated) if stated else is_silent and options.takes_unlabelled_rows
        )
        drop = options.refuses(name, language) if language or not is_wanted else None
        if drop and stated and drop.reason == reasons.NOT_SOURCE:
            return drop._replace(detail=reasons.unwanted_label(stated))
        return drop


def _prompts(prompts: list[str | None]) -> tuple[pa.Array, dict[int, Drop]]:
    """With the rows whose prompt UTF-8 cannot hold."""
    try:
        return pa.array(prompts, pa.string()), {}
    except UnicodeError:
        drops = _encoded([prompt or "" for prompt in prompts])[1]
        sound = [None if row in drops else own for row, own in enumerate(prompts)]
        return pa.array(sound, pa.string()), drops


def _all_names(repo: str, others: Sequence[Any] | None) -> str:
    names = (cleaned("repo", value) for value in others or () if not is_missing(value))
    return ",".join(dict.fromkeys([repo, *filter(None, names)]))


def _encoded(texts: Sequence[Any]) -> tuple[list[bytes], dict[int, Drop]]:
    """With the rows that have none, or one that UTF-8 cannot hold."""
    try:
        return list(map(str.encode, texts)), {}
    except (TypeError, UnicodeError):
        contents, drops = [], {}
    for row, text in enumerate(texts):
        try:
            contents.append(text.encode() if isinstance(text, str) else text or b"")
        except UnicodeError:
            contents.append(text.encode(errors="surrogatepass"))
            drops[row] = _HALF_A_PAIR
        if text is None:
            drops[row] = _NO_TEXT
    return contents, drops


def _start(contents: pa.Array, row: int) -> str:
    return str(contents[row].as_buffer()[:TELLING_BYTES].to_pybytes().decode(errors="replace"))

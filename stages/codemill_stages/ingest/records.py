"""A row of a data file as a document, or as a row in the ledger that says what is wrong."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from codemill import (
    Block,
    BrokenSourceError,
    CodemillError,
    Draft,
    Drop,
    Reading,
    Result,
    RowReader,
    Source,
)
from codemill.syntax import extension, identity_digest
from codemill.tokenizer import TASKS, Conversation, ConversationError
from codemill.toolkit import (
    Decoded,
    NotTextError,
    checksum,
    decode,
    digest,
    printable,
    sha256,
    short_id,
    without_credentials,
)
from codemill_stages._shared.licenses import from_labels
from codemill_stages.ingest.builder import PartitionBuilder
from codemill_stages.ingest.columns.evidence import is_missing
from codemill_stages.ingest.columns.kept import Kept, kept_names
from codemill_stages.ingest.columns.roles import BadRowError, Columns
from codemill_stages.ingest.hive import partition_columns
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.delimited import HEADING
from codemill_stages.ingest.readers.versions import Version

_TASK_NAMES = ", ".join(TASKS)
_TEXT, _PROMPT = str | bytes | None, str | None
_HALF_A_PAIR = Drop("encoding", "it holds half of a surrogate pair")
_START = 50_000  # bytes, enough to tell a language
_QUOTED = re.compile(r"""['"]([^'"]*)['"]""")


#: The options of a source that decide what becomes of a row.
_MAPPING = {"name", "text", "prompt", "columns", "language"}


def block_drafts(
    blocks: Iterable[Block], reader: RowReader, reading: Reading, options: IngestOptions
) -> Iterator[Draft]:
    """A partition for each."""
    return (_draft(block, reader, reading, options) for block in blocks)


def _draft(block: Block, reader: RowReader, reading: Reading, options: IngestOptions) -> Draft:
    source = reading.source
    label = (
        source.split if source.dataset else printable(Path(source.path or source.name or "").name)
    )
    shared = partition_columns(source.path or "")
    records: Callable[[], Iterable[Any]]
    data = None
    try:
        data = reader.read(block, reading)
        content, records = checksum(data), partial(reader.rows, data, reading)
    except BrokenSourceError as error:
        content, records = str(error), partial(list, [Drop("broken", str(error))])
    anywhere = digest(
        source.model_dump(include=_MAPPING),
        label,
        shared,
        content,
        options.opt_outs.key,
        identity_digest(),
    )
    here = digest(anywhere, block.first)

    def make() -> tuple[str, Result]:
        """Where the block lies matters only if some row is named by its number."""
        if data and isinstance(reader, Version):
            return anywhere, reader.documents(data, source, options)
        schema = reader.types(data, reading) if data and options.keep else None
        kept = Kept(kept_names(options.keep), schema, reader.untyped)
        result = _documents(enumerate(records(), block.first), shared, kept, source, label, options)
        is_numbered = any(path.startswith(f"{label}:") for path in result.columns["path"])
        return here if is_numbered else anywhere, result

    return Draft([anywhere, here], make)


def _documents(
    records: Iterable[tuple[int, Any]],
    shared: Mapping[str, str],
    kept: Kept,
    source: Source,
    label: str,
    options: IngestOptions,
) -> Result:
    """`shared` has the columns that all rows have in common."""
    rows, columns = PartitionBuilder(options), Columns(source)
    for number, record in records:
        if record is None:
            continue
        if record == HEADING:
            columns.counts["titles and repeated headers ignored"] += 1
            continue
        if not isinstance(record, (dict, Drop, Mapping)):
            raise TypeError(
                f"rows() must give mappings, a Drop or None, not {type(record).__name__}"
            )
        place = f"{label}:{number}"
        row = {"source": source.name, "repo": source.name, "path": place}
        try:
            if isinstance(record, Drop):
                raise BadRowError(record.detail or record.reason)
            kept.add(len(rows), record, shared)
            _add(rows, row, columns, {**shared, **record} if shared else record, source, options)
        except BadRowError as error:
            if options.on_error == "fail":
                raise CodemillError(
                    f"{source.location}:{number}: {error}{error.choices}. "
                    "`--set ingest.on_error=skip` puts such rows in the ledger and goes on."
                ) from None
            drop = options.opt_outs.drop(row["repo"] or "") or Drop("broken", str(error))
            rows.drop(row | {"id": short_id(source.name or "", place)}, drop)
    result = rows.result()
    return replace(
        result,
        columns={**result.columns, **kept.columns(len(rows), result.drops)},
        counts={**result.counts, **columns.counts},
    )


def _add(
    rows: PartitionBuilder,
    row: dict[str, Any],
    columns: Columns,
    record: Mapping[str, Any],
    source: Source,
    options: IngestOptions,
) -> None:
    values = columns.values(record)
    text, prompt, task = values["text"], values.get("prompt"), values.get("task")
    if conversation := _conversation(values):
        text, prompt, task = conversation.stored(), None, None
    if not isinstance(text, _TEXT) or not isinstance(prompt, _PROMPT):
        raise BadRowError("its text or prompt is not a string")
    note = ""
    if task is not None and not (isinstance(task, str) and task in TASKS and prompt is not None):
        if "task" in columns.named:
            raise BadRowError(f"its task needs a prompt, and must be one of: {_TASK_NAMES}")
        task, note = None, "" if prompt is None else f"no task, since it is none of {_TASK_NAMES}"
    data, is_whole = _encoded(text or b"")
    path = _path(values.get("path"))
    row |= {
        "repo": _label(values.get("repo")) or row["repo"],
        "commit": _label(values.get("commit")),
        "path": path or row["path"],
        "license": _license(values.get("license")),
        "size": len(data),
        "source_sha256": sha256(data),
    }
    row["id"] = short_id(row["source"], row["repo"], path or "\0" + row["source_sha256"])
    if drop := options.opt_outs.drop(row["repo"]):
        return rows.drop(row, drop)
    if conversation:
        return rows.keep_conversation(row, conversation)

    stated = _label(values.get("language"))
    silent = not (stated or extension(path))  # on its language, so it may well be code
    start = "" if stated else _start(text, data)
    language = options.language_of(path, start, stated) or (source.language if silent else None)
    row["language"] = language
    drop = options.excludes(row["path"]) or options.too_large(len(data), language)
    wanted_anyway = (
        options.takes_label(stated) if stated else silent and options.takes_unlabelled_rows
    )
    if language or not wanted_anyway:
        drop = drop or options.refuses(row["path"], language)
    if drop and stated and drop.reason == "not source":
        drop = drop._replace(detail=f"its language is {stated:.40}; see `other_text`")
    if drop or text is None:
        return rows.drop(row, drop or Drop("no text", "its text is null"))
    if not is_whole:
        return rows.drop(row, _HALF_A_PAIR)
    try:
        decoded = decode(data) if isinstance(text, bytes) else Decoded(text, "utf-8")
        (prompt or "").encode()
    except NotTextError as error:
        return rows.drop(row, Drop(error.reason, error.detail))
    except UnicodeError:
        return rows.drop(row, _HALF_A_PAIR)
    return rows.keep(row | {"prompt": prompt, "task": task}, data, decoded, note)


def _encoded(text: str | bytes) -> tuple[bytes, bool]:
    """With whether it has no half of a surrogate pair."""
    if isinstance(text, bytes):
        return text, True
    try:
        return text.encode(), True
    except UnicodeError:
        return text.encode(errors="surrogatepass"), False


def _start(text: str | bytes | None, data: bytes) -> str:
    if isinstance(text, str) and len(text) == len(data):  # ASCII
        return text[:_START]
    return data[:_START].decode(errors="replace")


def _conversation(values: Mapping[str, Any]) -> Conversation | None:
    if values.get("messages") is None:
        return None
    try:
        return Conversation.read(values["messages"], values["tools"], values["system"])
    except ConversationError as error:
        raise BadRowError(str(error)) from None


def _label(value: Any) -> str | None:
    if value is None:
        return None
    text = without_credentials(str(value).strip())
    return printable(text).replace("\n", "\\n") or None


def _path(value: Any) -> str:
    if isinstance(value, str):
        value = value.replace("\\", "/")  # as Windows writes it
    return (_label(value) or "").lstrip("/")


def _license(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and value.startswith("["):  # a list that was saved in a CSV file
        value = _QUOTED.findall(value) or value
    names = (it for it in (value if isinstance(value, list) else [value]) if not is_missing(it))
    return from_labels(filter(None, map(_label, names)))

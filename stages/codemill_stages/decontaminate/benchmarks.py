"""Reads benchmarks: every text in their rows, and every source file, is a snippet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from codemill import BrokenSourceError, Drop, Reading, RowReader, Source, UsageError
from codemill.endings import DATA_FILE
from codemill.syntax import NOTEBOOK, detect_language, lexemes
from codemill.toolkit import NotTextError, decode, files_at, printable
from codemill_stages.ingest.columns.names import plain_name
from codemill_stages.ingest.notebooks import NotebookError, as_script
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import reader_name
from codemill_stages.ingest.readers.delimited import HEADING, Csv
from codemill_stages.ingest.readers.jsonl import Jsonl
from codemill_stages.ingest.readers.tables import TableFile

#: HumanEval's and MBPP's, and the like. If several fields match a file, the ledger names these.
USUAL_FIELDS = (
    *("prompt", "canonical_solution", "test", "text"),
    *("code", "test_list", "solution", "content"),
)
#: What is called the snippet that a task's signature and solution make together.
FUNCTION = "whole function"


class Snippet(NamedTuple):
    """One text of a benchmark's task."""

    file: Path
    #: The number of the task's row in that file.
    row: int
    name: str
    text: str
    field: str | None = None


class _WholeTable(TableFile):
    def columns(self, source: Source, names: list[str]) -> list[str]:
        return names


_READERS: dict[str, type[RowReader]] = {"csv": Csv, "jsonl": Jsonl, "table": _WholeTable}


def benchmark_files(location: str) -> list[Path]:
    """The files that `location` names or matches, and the data and source files in folders."""
    options = IngestOptions(languages=("programming",))
    files = [
        path
        for name, path in files_at(location)
        if name == "."
        or DATA_FILE.search(path.name)
        or not options.refuses(name, options.language_of(name))
    ]
    if not files:
        raise UsageError(f"there is no benchmark file at {location}.")
    return files


def snippets_in(path: Path, fields: Sequence[str]) -> Iterator[Snippet]:
    """A source file's text, or the texts in a data file's `fields` (by default in all)."""
    try:
        if not DATA_FILE.search(path.name):
            text = decode(path.read_bytes()).text
            is_notebook = detect_language(path.name) == NOTEBOOK
            yield Snippet(path, 0, path.name, as_script(text) if is_notebook else text)
            return
        for number, row in _rows(path):
            task = {plain_name(key): value for key, value in row.items()}
            name = f"{path.name} {task.get('task_id', f'line {number}')}"
            for field in dict.fromkeys(map(plain_name, fields or (*USUAL_FIELDS, *task))):
                shown = field_name(field)
                for text in _texts(task.get(field)):
                    valid = text.encode(errors="replace").decode()
                    yield Snippet(path, number, f"{printable(name)} ({shown})", valid, shown)
            if not fields and (function := _function(task)):
                yield Snippet(path, number, f"{printable(name)} ({FUNCTION})", function, FUNCTION)
    except (NotTextError, NotebookError, BrokenSourceError, RecursionError) as error:
        raise UsageError(f"cannot read the benchmark {path}: {error}.") from None


def field_name(name: str) -> str:
    """As a `Snippet` has it."""
    return printable(plain_name(name))


def _function(task: Mapping[str, Any]) -> str | None:
    """The solved task without its docstring, as it is often kept. Its body may be too short."""
    prompt, body = task.get("prompt"), task.get("canonical_solution")
    if not (isinstance(prompt, str) and isinstance(body, str)):
        return None
    for kind, start, end in reversed([*lexemes(prompt, "python")]):
        if kind == "comment" and prompt[start] != "#":
            prompt = prompt[:start] + prompt[end:]
    return (prompt + body).encode(errors="replace").decode()


def _rows(path: Path) -> Iterator[tuple[int, Mapping[str, Any]]]:
    source, limits = Source.model_construct(path=str(path)), IngestOptions()
    reader = _READERS[reader_name(source)]()
    reading = Reading(
        source,
        block_size=1 << 22,
        max_file_size=limits.max_file_size,
        max_row_size=limits.max_row_size,
        max_expansion=limits.max_expansion,
        skip_broken=False,
        wants=bool,
        scratch=Path(),  # these readers write nothing
        downloads=Path(),
        own_folders=(),
    )
    for block in reader.blocks(reading):
        for number, row in enumerate(
            reader.rows(reader.read(block, reading), reading), block.first
        ):
            if isinstance(row, Mapping):
                yield number, row
            elif isinstance(row, Drop) and row != HEADING:
                raise UsageError(f"{path}:{number}: {row.detail}.")


def _texts(value: Any) -> Iterator[str]:
    """Every text in a value. A list of single lines, such as assertions, is one text."""
    if isinstance(value, bytes):
        with suppress(NotTextError):  # an image
            yield from _texts(decode(value).text)
    elif isinstance(value, str):
        yield value
        if value.startswith(("[", "{")):  # as APPS stores its solutions
            with suppress(ValueError):
                yield from _texts(from_json(value))
    elif isinstance(value, dict):
        yield from (text for item in value.values() for text in _texts(item))
    elif isinstance(value, list | tuple):
        if all(isinstance(item, str) for item in value):
            yield "\n".join(value)
            value = [item for item in value if "\n" in item.strip()]
        yield from (text for item in value for text in _texts(item))

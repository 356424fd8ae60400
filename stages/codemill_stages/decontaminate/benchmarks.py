"""Reads benchmarks: every prompt, solution, test and source file in them is a snippet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill import BrokenSourceError, Drop, UsageError
from codemill.syntax import detect_language
from codemill.toolkit import NotTextError, decode, files_at, printable
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers import JSONL, TABLE, jsonl, tables

#: HumanEval's and MBPP's fields, and those of other files with code in them.
FIELDS = (
    "prompt",
    "canonical_solution",
    "test",
    "text",
    "code",
    "test_list",
    "solution",
    "content",
)


def benchmark_files(location: str, edition: int) -> list[Path]:
    """Those that it names or matches, and the data and source files in such folders."""
    options = IngestOptions(edition=edition)
    files = [
        path
        for name, path in files_at(location)
        if name == "." or _holds_tasks(path) or not options.refuses(name, options.language_of(name))
    ]
    if not files:
        raise UsageError(f"there is no benchmark file at {location}.")
    return files


def _holds_tasks(path: Path) -> bool:
    return bool(JSONL.search(path.name) or TABLE.search(path.name))


def snippets_in(path: Path) -> Iterator[tuple[str, str]]:
    """The name and text of each."""
    try:
        if not _holds_tasks(path):
            yield path.name, decode(path.read_bytes(), detect_language(path.name)).text
            return
        for number, task in _tasks(path):
            if not isinstance(task, dict):
                problem = task.detail if isinstance(task, Drop) else "not an object"
                raise UsageError(f"{path}:{number}: {problem}.")
            task = {str(key).strip().lower(): value for key, value in task.items()}
            name = printable(f"{path.name} {task.get('task_id', f'line {number}')}")
            for field in filter(task.get, FIELDS):
                lines = task[field] if isinstance(task[field], list) else [task[field]]
                text = "\n".join(map(str, lines))
                yield f"{name} ({field})", text.encode(errors="replace").decode()
    except (NotTextError, BrokenSourceError, pa.ArrowException) as error:
        raise UsageError(f"cannot read the benchmark {path}: {error}.") from None


def _tasks(path: Path) -> Iterator[tuple[int, Any]]:
    if TABLE.search(path.name):
        rows = (row for batch in tables.file_batches(str(path)) for row in batch.to_pylist())
        return enumerate(rows, start=1)
    limit = IngestOptions().max_row_size
    data = b"".join(chunk for _, chunk in jsonl.chunks(str(path), 1 << 30, limit, False))
    if data.lstrip().startswith(b"["):  # the sanitised MBPP is one array
        try:
            return enumerate(json.loads(data), start=1)
        except ValueError as error:
            raise UsageError(f"{path} is not valid JSON: {error}.") from None
    return (it for it in enumerate(jsonl.parsed(data, limit), start=1) if it[1] is not None)

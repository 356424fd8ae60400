"""The columns that a shared copy has, and the tables and text files with only those."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.manifest import stages_of
from codemill.dataset.notices import NOTICES
from codemill.dataset.reader import Dataset, index_of
from codemill.dataset.tables.histograms import is_number
from codemill.dataset.tables.scanning import Scan, first_rows
from codemill.dataset.tables.schemas import INDEX, LOSS_RANGES
from codemill.dataset.tables.writing import row_groups, write_table
from codemill.dataset.text.files import BODY, TEXT_FORMATS, TEXT_INDEX, json_line
from codemill.dataset.text.pieces import user_columns
from codemill.documents import DATE, GENERATED_BY, IDENTITY, KIND, LEDGER
from codemill.errors import UsageError, suggest
from codemill.store.exchange import Outbox
from codemill.version_files import INDEX_FILE, LEDGER_FILE

#: The carried columns of text that go into a copy unasked. The card sums them up.
LABELS = KIND, GENERATED_BY, DATE
#: So do those in which a stage describes its samples, unless `redact` came too late for them.
_OF_SAMPLES = {
    "edits": ("style",),
    "complete": ("hole", "hole_path", "text_before", "text_after", "infill"),
}

_OWN = {*INDEX.names, *TEXT_INDEX.names, *BODY.names, LOSS_RANGES.name}
_HOST = r"[A-Za-z][\w+.-]*://[^/]*/?"
_FOLDERS = r"^(?:file://|[~.]*/|[A-Za-z]:[/\\])(?:.*[/\\])?([^/\\]+)/?$"
#: What may say where a thing lies, in the columns that name things. Group 1 is what stays.
_LOCATIONS = {
    **dict.fromkeys(("repo", KIND, DATE), rf"{_FOLDERS}|{_HOST}|[\w.-]+@[\w.-]+:"),
    "path": rf"^{_HOST}()",
    GENERATED_BY: rf"^(?:{_HOST}(?:.*/)?|.*/.*/|.*\\|.*/(.*\.gguf)$)",  # but not `owner/model`
}


def without_locations(table: pa.Table) -> pa.Table:
    """Take the host off each name that is a URL, and the folders off one that is a local path."""
    for place, field in enumerate(table.schema):
        if field.name in _LOCATIONS and is_text(field.type):
            names = pc.replace_substring_regex(table[place], _LOCATIONS[field.name], r"\1")
            table = table.set_column(place, field, names)
    return table


def without_location(column: str, name: str) -> str:
    """The same for one name in one of those columns."""
    return re.sub(_LOCATIONS[column], r"\1", name, flags=re.A)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


@dataclass(frozen=True)
class Columns:
    """A version's carried columns, by the user's names. Nothing has redacted them."""

    #: With their names in the index.
    shared: dict[str, str]
    withheld: list[str]

    @classmethod
    def of(cls, dataset: Dataset, keep: Collection[str]) -> Self:
        """Share those that cannot hold a name or a secret, the labels, and those in `keep`."""
        schema = index_of(dataset).schema
        carried = user_columns(schema)
        carried = {name: stored for name, stored in carried.items() if stored in schema.names}
        for name in sorted({*keep} - {*carried}):
            raise UsageError(f"there is no column {name!r} to keep. {suggest(name, [*carried])}")

        stages = [name for name, _ in stages_of(dataset.manifest)]
        last = takewhile("redact".__ne__, reversed(stages))
        labels = {*LABELS, *(name for stage in last for name in _OF_SAMPLES.get(stage, ()))}

        def is_shared(name: str) -> bool:
            kind = schema.field(carried[name]).type
            is_plain = is_number(kind) or kind == pa.bool_() or pa.types.is_temporal(kind)
            return is_plain or name in keep or (name in labels and is_text(kind))

        shared = {name: stored for name, stored in carried.items() if is_shared(name)}
        return cls(shared, [name for name in carried if name not in shared])

    def in_text(self, name: str) -> bool:
        return name in self.shared or (name in _OWN and name not in self.withheld)

    def index(self, dataset: Dataset) -> Scan:
        index, allowed = index_of(dataset), {*_OWN, *self.shared.values()}
        return index.select(*filter(allowed.__contains__, index.schema.names))


def _write_public(
    name: str, part: Scan, outbox: Outbox, rows: Callable[[pa.Table], pa.Table] = pa.table
) -> tuple[dict[str, Any], str]:
    return write_table(name, lambda: row_groups(map(without_locations, map(rows, part))), outbox)


def write_index(part: Scan, outbox: Outbox) -> tuple[dict[str, Any], str]:
    return _write_public(part.files[0], part, outbox)


def write_ledger(part: Scan, outbox: Outbox) -> tuple[dict[str, Any], str]:
    """Make a ledger from the index, which knows of no file that was left out.

    It has no `source_sha256`, against which a guess at a redacted password could be tested.
    """

    def rows(index: pa.Table) -> pa.Table:
        index = once_each(index)
        known = {name: index[name] for name in (*IDENTITY, "license")}
        known |= {"size": index["text_bytes"], "kept": pa.repeat(True, len(index))}
        columns = (known.get(field.name, pa.nulls(len(index), field.type)) for field in LEDGER)
        return pa.table([*columns], schema=LEDGER)

    return _write_public(part.files[0].replace(INDEX_FILE, LEDGER_FILE), part, outbox, rows)


def write_licenses(part: Scan, outbox: Outbox) -> tuple[dict[str, Any], str]:
    texts = part.select(*NOTICES.names)
    return write_table(part.files[0], lambda: map(without_locations, texts), outbox)


def once_each(index: pa.Table) -> pa.Table:
    """One row for each document, however often that is repeated or cut."""
    index = index.take(first_rows(index))
    return index.filter(pc.equal(index["copy"], 0)) if "copy" in index.column_names else index


def write_text(dataset: Dataset, name: str, columns: Columns, outbox: Outbox) -> dict[str, Any]:
    """Write a text file again, with every row where the index says that it is."""

    def write(folder: Path) -> None:
        (target := folder / name).parent.mkdir()
        (_jsonl if name.endswith(".jsonl") else _parquet)(dataset.file(name), target, columns)

    return outbox.deliver(write)


def _parquet(source: Path, target: Path, columns: Columns) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetFile(source) as file:
        schema = pa.schema(field for field in file.schema_arrow if columns.in_text(field.name))
        groups = (file.read_row_group(n).select(schema.names) for n in range(file.num_row_groups))
        TEXT_FORMATS["parquet"].write(target, schema, map(without_locations, groups))


def _jsonl(source: Path, target: Path, columns: Columns) -> None:
    """The index has the offset of each line, so spaces make up for what a line loses."""
    with source.open("rb") as lines, target.open("wb") as file:
        for line in lines:
            row = {name: value for name, value in json.loads(line).items() if columns.in_text(name)}
            for name in _LOCATIONS:
                if isinstance(value := row.get(name), str):
                    row[name] = without_location(name, value)
            file.write(json_line(row).encode().ljust(len(line) - 1) + b"\n")

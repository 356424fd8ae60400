"""CSV and TSV. A cell may hold line ends, so a file is read from its start to its end."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import IO, Any, ClassVar, NamedTuple

from codemill import Block, BrokenSourceError, Drop, Reading, RowReader, Source, reasons
from codemill.source import StorePath
from codemill.toolkit import counted
from codemill_stages.ingest.columns.names import has_code, listing, plain_name
from codemill_stages.ingest.readers.cuts import SAMPLE_BYTES, Cutter
from codemill_stages.ingest.readers.disk import DAMAGE, decompressed, raise_if_out_of_memory

#: A title above the header, or the header once more.
HEADING = Drop("heading")

_HEAD, _HEAD_ROWS = 1 << 16, 20  # characters and rows, within which the header is looked for
_BLANK = " \t\r\n\x1a\ufeff"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_QUOTING = 'A cell with a separator, quote or line end goes in quotes, with "" for each quote in it'


class _Header(NamedTuple):
    number: int
    names: list[str]
    delimiter: str
    #: Whether a space follows each separator. Otherwise a space there is indentation.
    spaced: bool


class Csv(RowReader):
    """A block is JSON: the header and a run of rows, which are numbered as a spreadsheet does."""

    untyped: ClassVar = True

    def blocks(self, reading: Reading) -> Iterator[Block]:
        first, cutter = 1, Cutter(reading.block_size)
        rows: list[list[str]] = []

        def block() -> Block:
            return Block(json.dumps([header.number - first, header.names, rows]).encode(), first)

        try:
            header = _header(reading.source)
            _check(header.names)
            for cells in _cells(reading.source.original, header, reading.max_row_size):
                rows.append(cells)
                size = 1 + len(cells) + sum(map(len, cells))
                sample = "".join(cell[:: size // SAMPLE_BYTES + 1] for cell in cells)
                if cutter.ends_with(size, sample.encode(errors="replace")):
                    yield block()
                    first, rows = first + len(rows), []
        except (csv.Error, UnicodeError, *DAMAGE) as error:
            raise_if_out_of_memory(error)
            if rows:
                yield block()
            advice = f". {_QUOTING}" if isinstance(error, csv.Error) else ""
            raise BrokenSourceError(
                f"it is cut short or damaged at row {first + len(rows)}: {error}{advice}"
            ) from None
        if rows:
            yield block()

    def rows(self, data: bytes, reading: Reading) -> Iterator[dict[str, Any] | Drop | None]:
        header_at, names, rows = json.loads(data)
        for place, cells in enumerate(rows):
            if place == header_at or not _filled(cells):
                yield None
            elif place < header_at or (len(cells) > 1 and _names(cells) == names):
                yield HEADING
            elif len(cells) < len(names) or _filled(cells[len(names) :]):
                count = counted(len(cells), "cell")
                yield Drop(reasons.BROKEN, f"{count} under {len(names)} names. {_QUOTING}")
            else:
                yield dict(zip(names, map(_value, cells), strict=False))


def holds_code(source: Source) -> bool:
    """Whether it has a column for it. One that cannot be read may have, and its reader will say."""
    with suppress(UnicodeError, *DAMAGE):
        return has_code(source, _header(source).names)
    return True


@contextmanager
def _opened(original: StorePath) -> Iterator[IO[str]]:
    with decompressed(original) as stream:
        encoding = json.detect_encoding(stream.read(4))
    errors = "surrogateescape" if encoding.startswith("utf-8") else "strict"
    with decompressed(original) as stream:
        yield io.TextIOWrapper(stream, encoding, errors, newline="")


def _header(source: Source) -> _Header:
    """The first row that names the code's column, or else the first that is wider than a title."""
    with _opened(source.original) as file:
        lines = io.StringIO(file.read(_HEAD), newline="").readlines()[:_HEAD_ROWS]
    # From a cell that spans lines on, a wrong separator would take lines of code for rows.
    head = [*lines[:1], *takewhile(lambda line: line.count('"') % 2 == 0, lines[1:])]
    found = []
    for delimiter in "\t,;|" if ".tsv" in source.location.lower()[-9:] else ",\t;|":
        widest = 1
        with suppress(csv.Error):
            for number, cells in enumerate(csv.reader(head, delimiter=delimiter), start=1):
                width = _filled(cells)
                if width > widest or width == widest == 1:
                    spaced = width > 1 and all(cell.startswith(" ") for cell in cells[1:] if cell)
                    header = _Header(number, _names(cells), delimiter, spaced)
                    code = has_code(source, header.names)
                    found.append(((code, code or width > 1, -number, width), header))
                widest = max(widest, width)
    return max(found, key=lambda pair: pair[0])[1] if found else _Header(1, [], ",", False)


def _check(names: list[str]) -> None:
    counts = Counter(map(plain_name, names))
    if twice := [name for name, count in counts.items() if name and count > 1]:
        raise BrokenSourceError(f"its header has a name twice ({listing(twice)}). Rename one")


def _cells(original: StorePath, header: _Header, limit: int) -> Iterator[list[str]]:
    left = limit

    def lines(file: IO[str]) -> Iterator[str]:
        nonlocal left
        while line := file.readline(left + 1):
            if (left := left - len(line)) < 0:
                raise csv.Error(f"the row is longer than max_row_size, {limit:,} bytes")
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), limit))  # there is one for the whole process
    with _opened(original) as file:
        for cells in csv.reader(
            lines(file), delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True
        ):
            left = limit
            yield cells


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip(_BLANK)) for cell in cells)


def _names(cells: list[str]) -> list[str]:
    names = [cell.strip(_BLANK + '"') for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _value(cell: str) -> str | bytes | None:
    """A cell that is not UTF-8 is left as bytes, to be decoded as a source file would be."""
    legacy = not cell.isascii() and _NOT_UTF8.search(cell)
    return cell.encode(errors="surrogateescape") if legacy else cell or None

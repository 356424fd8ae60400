"""JSONL and JSON, plain or compressed. A block is a run of whole lines."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

from pydantic_core import from_json

from codemill import Block, BrokenSourceError, Drop, Part, Reading, RowReader, reasons
from codemill.source import StorePath, Survey
from codemill.toolkit import NotTextError, decode
from codemill_stages.ingest.readers import json_values
from codemill_stages.ingest.readers.cuts import Cutter, line_stops
from codemill_stages.ingest.readers.disk import (
    DAMAGE,
    compression_of,
    decompressed,
    raise_if_out_of_memory,
)
from codemill_stages.ingest.readers.line_ranges import line_ranges

_BLOCK = 1 << 18  # fixed, so that a damaged file yields the same rows at any partition size
_RANGE_BLOCK = 1 << 24
_FEW_BLOCKS = 4  # a file of no more is left to one worker
_TOO_LONG = b"\0too long"  # stands in for a line that was not kept in memory
_CUT_OUT = (_TOO_LONG, _TOO_LONG + b"\n")
_NO_OBJECT = Drop(
    reasons.BROKEN,
    "the row is not a JSON object. JSONL has one on each line, and a .json file an array of them",
)
_JSON = re.compile(r"\.json(\.\w+)?$", re.I)
_NOT_IN_LINES = re.compile(rb"\s*(\[|\{[ \t]*\n)")


class Jsonl(RowReader):
    def blocks(self, reading: Reading) -> Iterator[Block]:
        lines = _lines(reading.source.original, reading.max_row_size)
        return _cut(_whole_lines(lines, reading), 1, reading.block_size)

    def parts(self, reading: Reading, survey: Survey) -> Iterable[Part]:
        file, target = reading.source.original, reading.block_size
        is_worth_it = (file.size or 0) > _FEW_BLOCKS * target and _is_plain(file)
        return line_ranges(file, target, survey) if is_worth_it else ()

    def blocks_of(self, part: Part, reading: Reading) -> Iterator[Block]:
        """One, unless it is long for want of line feeds."""
        pieces = _with_lf(_range(reading.source.original, part.handle, part.size or 0))
        if (part.size or 0) > min(_FEW_BLOCKS * reading.block_size, reading.max_row_size):
            return _cut(_whole_lines(pieces, reading), part.first, reading.block_size)
        return _block(b"".join(pieces), part.first)

    def rows(self, data: bytes, reading: Reading) -> Iterable[dict[str, Any] | Drop | None]:
        """Only a block that has a line which is wrong or unusual is parsed line by line."""
        lines = io.BytesIO(data).readlines()
        with suppress(ValueError):
            if max(map(len, lines)) <= reading.max_row_size:
                rows = list(map(from_json, lines))
                if set(map(type, rows)) == {dict}:
                    return rows
        return _parsed(lines, reading.max_row_size)


def _is_plain(file: StorePath) -> bool:
    """Whether each line of the file as it is stored is a row in UTF-8."""
    try:
        head = file.read(0, _BLOCK)
    except OSError:  # `blocks` says what is wrong
        return False
    if compression_of(head):
        return False
    first = next(_with_lf([head.removeprefix(codecs.BOM_UTF8)]))
    return json.detect_encoding(head).startswith("utf-8") and not _is_spread(file, first)


def _is_spread(file: StorePath, first: bytes) -> bool:
    return bool(_JSON.search(file.name) and _NOT_IN_LINES.match(first))


def _range(file: StorePath, start: int, size: int) -> Iterator[bytes]:
    for at in range(start, start + size, _RANGE_BLOCK):
        block = file.read(at, min(_RANGE_BLOCK, start + size - at))
        yield block if at else block.removeprefix(codecs.BOM_UTF8)


def _pieces(file: StorePath) -> Iterator[bytes]:
    """The file as UTF-8 without a byte order mark, and with `\\n` for every line end."""
    with decompressed(file) as stream:
        first = stream.read(_BLOCK)
        blocks: Iterator[bytes] = chain(
            [first.removeprefix(codecs.BOM_UTF8)], iter(partial(stream.read, _BLOCK), b"")
        )
        if not (encoding := json.detect_encoding(first)).startswith("utf-8"):
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding))
        yield from _with_lf(blocks)


def _with_lf(blocks: Iterable[bytes]) -> Iterator[bytes]:
    after_cr = False
    for block in blocks:
        split_crlf, after_cr = after_cr, block.endswith(b"\r")
        block = block.removeprefix(b"\n") if split_crlf else block
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _lines(file: StorePath, limit: int) -> Iterator[bytes]:
    """The file as JSONL, in pieces. Many a `.json` file is that already."""
    pieces = _pieces(file)
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    yield from json_values.as_lines(pieces, limit) if _is_spread(file, first) else pieces


def _whole_lines(blocks: Iterable[bytes], reading: Reading) -> Iterator[bytes]:
    """The same bytes in runs of whole lines. A line over the limit is cut out."""
    unfinished, too_long = bytearray(), False
    for block in blocks:
        first, last = block.find(b"\n"), block.rfind(b"\n") + 1
        line_size = len(unfinished) + (len(block) if first < 0 else first)
        too_long = too_long or line_size > reading.max_row_size
        if too_long:
            unfinished = bytearray(_TOO_LONG)
            if not reading.skip_broken:
                break
            block, last = (b"", 0) if first < 0 else (block[first:], last - first)
        if last:
            yield b"".join([unfinished, memoryview(block)[:last]])
            unfinished, too_long = bytearray(), False
        unfinished += block[last:]
    yield bytes(unfinished)


def _block(data: bytes, first: int) -> Iterator[Block]:
    if data and not data.isspace():
        yield Block(data, first)


def _cut(runs: Iterable[bytes], number: int, target: int) -> Iterator[Block]:
    """Into blocks of about `target` bytes."""
    cutter, pending = Cutter(target), list[bytes]()

    def block() -> Iterator[Block]:
        return _block(b"".join(pending), first)

    first = number
    try:
        for run in runs:
            start, before = 0, number
            stops = (own.tolist() for own in line_stops(run, 0, target))
            for (last, end), lines, marked in zip(pairwise([0, *next(stops)]), *stops, strict=True):
                number = before + lines
                if cutter.ends(end - last, marked):
                    pending.append(run[start:end])
                    yield from block()
                    first, start, pending = number, end, []
            pending.append(run[start:])
    except BrokenSourceError:
        yield from block()
        raise
    except (UnicodeError, *DAMAGE) as error:
        raise_if_out_of_memory(error)
        yield from block()
        raise BrokenSourceError(
            f"it is cut short or damaged at line {number} or later: {error}"
        ) from None
    yield from block()


def _parsed(lines: Iterable[bytes], limit: int) -> Iterator[dict[str, Any] | Drop | None]:
    for line in lines:
        if line in _CUT_OUT or len(line) - line.endswith(b"\n") > limit:
            yield Drop(reasons.BROKEN, f"the line is longer than max_row_size, {limit:,} bytes")
            continue
        try:
            value = from_json(line)
        except ValueError:
            if not line.strip(b" \t\x1a\n"):
                yield None
                continue
            value = _parse_leniently(line.removesuffix(b"\n"))
        yield value if isinstance(value, (dict, Drop)) else _NO_OBJECT


def _parse_leniently(line: bytes) -> Any:
    """Takes what the fast parser does not: a BOM from `cat`, cp1252, a raw tab in a string."""
    try:
        return json.loads(decode(line).text, strict=False)
    except NotTextError as error:
        return Drop(reasons.BROKEN, f"the line is not text: {error}")
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError):
        problem = "too large"
    return Drop(reasons.BROKEN, f"not valid JSON ({problem}); each line must hold one whole object")

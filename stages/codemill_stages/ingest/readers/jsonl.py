"""JSONL and JSON, plain or compressed: cut into lines in the main process, parsed in workers."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from pydantic_core import from_json

from codemill import Block, BrokenSourceError, Drop, Reading, RowReader
from codemill.toolkit import NotTextError, decode
from codemill_stages.ingest.readers import json_values
from codemill_stages.ingest.readers.disk import DAMAGE, decompressed, raise_if_out_of_memory

_BLOCK = 1 << 18  # fixed, so that a damaged file yields the same rows at any partition size
_TOO_LONG = b"\0too long"  # stands in for a line that was not kept in memory
_NO_OBJECT = Drop(
    "broken",
    "the row is not a JSON object. JSONL has one on each line, and a .json file an array of them",
)
_JSON = re.compile(r"\.json(\.\w+)?$", re.I)
_NOT_IN_LINES = re.compile(rb"\s*(\[|\{[ \t]*\n)")


class Jsonl(RowReader):
    def blocks(self, reading: Reading) -> Iterator[Block]:
        path, limit = reading.source.location, reading.max_row_size
        for first, data in _chunks(path, reading.block_size, limit, reading.skip_broken):
            if data and not data.isspace():
                yield Block(data, first)

    def rows(self, data: bytes, reading: Reading) -> Iterator[dict[str, Any] | Drop | None]:
        return _parsed(data, reading.max_row_size)


def _pieces(path: str) -> Iterator[bytes]:
    """The file as UTF-8 without a byte order mark, and with `\\n` for every line end."""
    with decompressed(path) as stream:
        first = stream.read(_BLOCK)
        blocks: Iterator[bytes] = chain(
            [first.removeprefix(codecs.BOM_UTF8)], iter(partial(stream.read, _BLOCK), b"")
        )
        if not (encoding := json.detect_encoding(first)).startswith("utf-8"):
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding))
        after_cr = False
        for block in blocks:
            split_crlf, after_cr = after_cr, block.endswith(b"\r")
            block = block.removeprefix(b"\n") if split_crlf else block
            yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _lines(path: str, limit: int) -> Iterator[bytes]:
    """The file as JSONL, in pieces. Many a `.json` file is that already."""
    pieces = _pieces(path)
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    spread = _JSON.search(path) and _NOT_IN_LINES.match(first)
    return json_values.as_lines(pieces, limit) if spread else pieces


def _chunks(path: str, target: int, limit: int, go_on: bool) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines, each with the number of its first. A line over `limit` is cut out."""
    number, size = 1, 0
    whole: list[bytes | memoryview] = []
    unfinished, too_long = bytearray(), False
    try:
        for block in _lines(path, limit):
            first, last = block.find(b"\n"), block.rfind(b"\n") + 1
            line_size = len(unfinished) + (len(block) if first < 0 else first)
            too_long = too_long or line_size > limit
            if too_long:
                unfinished = bytearray(_TOO_LONG)
                if not go_on:
                    break
                block, last = (b"", 0) if first < 0 else (block[first:], last - first)
            if last:
                whole += [bytes(unfinished), memoryview(block)[:last]]
                size, unfinished, too_long = size + len(unfinished) + last, bytearray(), False
            unfinished += block[last:]
            if size >= target:
                yield number, (data := b"".join(whole))
                number, size, whole = number + data.count(b"\n"), 0, []
    except BrokenSourceError:
        yield number, b"".join(whole)
        raise
    except (UnicodeError, *DAMAGE) as error:
        raise_if_out_of_memory(error)
        yield number, (data := b"".join(whole))
        line = number + data.count(b"\n")
        raise BrokenSourceError(
            f"it is cut short or damaged at line {line} or later: {error}"
        ) from None
    yield number, b"".join([*whole, unfinished])


def _parsed(data: bytes, limit: int) -> Iterator[dict[str, Any] | Drop | None]:
    for line in data.split(b"\n"):
        if line == _TOO_LONG or len(line) > limit:
            yield Drop("broken", f"the line is longer than max_row_size, {limit:,} bytes")
        elif not line.strip(b" \t\x1a"):
            yield None
        else:
            try:
                value = from_json(line, cache_strings="keys")
            except ValueError:
                value = _parse_leniently(line)
            yield value if isinstance(value, dict | Drop) else _NO_OBJECT


def _parse_leniently(line: bytes) -> Any:
    """Takes what the fast parser does not: a BOM from `cat`, cp1252, a raw tab in a string."""
    try:
        return json.loads(decode(line).text, strict=False)
    except NotTextError as error:
        return Drop("broken", f"the line is not text: {error}")
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at column {error.colno}"
    except (ValueError, RecursionError):
        problem = "too large"
    return Drop("broken", f"not valid JSON ({problem}); each line must hold one whole object")

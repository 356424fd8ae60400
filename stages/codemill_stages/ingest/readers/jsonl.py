"""JSONL, plain or compressed: cut at line ends in the main process, parsed in the workers."""

import codecs
import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from codemill import Result
from codemill.runner.ends import Load
from codemill.toolkit import NotTextError, decode, digest, printable, sha256
from codemill_stages.ingest.columns import BadRowError
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.archives import DAMAGE, decompressed
from codemill_stages.ingest.records import documents
from codemill_stages.ingest.sources import BrokenSourceError, Source

_BLOCK = 1 << 18  # fixed, so that a damaged file yields the same rows at any partition size
_TOO_LONG = b"\0too long"  # stands in for a line that was not kept in memory


def _blocks(path: str) -> Iterator[bytes]:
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


def chunks(path: str, target: int, options: IngestOptions) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines, each with the number of its first."""
    number, size = 1, 0
    whole: list[bytes | memoryview] = []
    unfinished, too_long = bytearray(), False
    try:
        for block in _blocks(path):
            first, last = block.find(b"\n"), block.rfind(b"\n") + 1
            line_size = len(unfinished) + (len(block) if first < 0 else first)
            too_long = too_long or line_size > options.max_row_size
            if too_long:
                unfinished = bytearray(_TOO_LONG)
                if options.on_error == "fail":
                    break
                block, last = (b"", 0) if first < 0 else (block[first:], last - first)
            if last:
                whole += [bytes(unfinished), memoryview(block)[:last]]
                size, unfinished, too_long = size + len(unfinished) + last, bytearray(), False
            unfinished += block[last:]
            if size >= target:
                yield number, (data := b"".join(whole))
                number, size, whole = number + data.count(b"\n"), 0, []
    except (UnicodeError, *DAMAGE) as error:
        yield number, (data := b"".join(whole))
        line = number + data.count(b"\n")
        raise BrokenSourceError(
            f"it is cut short or damaged at line {line} or later: {error}"
        ) from None
    yield number, b"".join([*whole, unfinished])


def parsed(data: bytes, first: int, options: IngestOptions) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(data.split(b"\n"), start=first):
        if line == _TOO_LONG or len(line) > options.max_row_size:
            limit = f"{options.max_row_size:,} bytes"
            yield number, BadRowError(f"the line is longer than max_row_size, {limit}")
        elif line.strip(b" \t\x1a"):
            try:
                yield number, from_json(line, cache_strings="keys")
            except ValueError:
                yield number, _parse_leniently(line)


def _parse_leniently(line: bytes) -> Any:
    """Takes what the fast parser does not: a BOM from `cat`, cp1252, a raw tab in a string."""
    try:
        return json.loads(decode(line).text, strict=False)
    except NotTextError as error:
        return BadRowError(f"the line is not text: {error}")
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at column {error.colno}"
    except (ValueError, RecursionError):
        problem = "too large"
    return BadRowError(f"not valid JSON ({problem}); each line must hold one whole object")


def jsonl_loads(source: Source, options: IngestOptions, target: int) -> Iterator[Load]:
    label = printable(Path(source.location).name)
    for first, data in chunks(source.location, target, options):
        if data and not data.isspace():
            key = digest(source.mapping, label, first, sha256(data))
            yield Load(key, partial(_documents, data, first, source, label, options))


def _documents(
    data: bytes, first: int, source: Source, label: str, options: IngestOptions
) -> Result:
    return documents(parsed(data, first, options), source, label, options)

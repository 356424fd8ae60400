"""Counts the work on the two main paths, so that a feature which slows them fails a test."""

import sys
from pathlib import Path

import pytest

import codemill
from helpers import GPT2, code, jsonl, write

ROWS_TO_BIN = [{"encode": {"tokenizer": GPT2}}, {"shard": {"formats": "bin"}}]


def rows(folder, count):
    lines = (
        {"repo": f"r{n % 7}", "path": f"src/f{n}.py", "language": "Python", "text": code(n, 4)}
        for n in range(count)
    )
    return write(folder, {"rows.jsonl": jsonl(lines)}) / "rows.jsonl"


def files(folder, count):
    return write(folder, {f"r{n % 7}/src/f{n}.py": code(n, 4) for n in range(count)}) / "*"


def written():
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["wchar"])


def work(build, source, output):
    """The Python functions that it calls, and the bytes that it writes."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        calls += event == "call"

    before = written()
    sys.setprofile(count)
    try:
        build(source, output)
    finally:
        sys.setprofile(None)
    return calls, written() - before


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the kernel's count of written bytes")
@pytest.mark.parametrize("make, most_calls, most_bytes", [(rows, 2, 6), (files, 25, 9)])
def test_calls_for_each_row_and_bytes_written_for_each_byte_read(
    tmp_path, tokenizer, make, most_calls, most_bytes
):
    tokenizer.save(tmp_path / "tokenizer")

    def build(source, output):
        quiet = {"workers": 0, "progress": False}
        if make is rows:
            return codemill.run(codemill.Recipe([source], ROWS_TO_BIN, output), **quiet)
        return codemill.build(source, output, tokenizer=tmp_path / "tokenizer", **quiet)

    build(make(tmp_path / "first", 50), tmp_path / "warm")
    few, many = (
        work(build, make(tmp_path / f"{n}", n), tmp_path / f"out-{n}") for n in (400, 1200)
    )
    read = sum(len(code(n, 4)) for n in range(400, 1200))
    calls, size = (many[0] - few[0]) / 800, (many[1] - few[1]) / read
    assert calls <= most_calls and size <= most_bytes, (calls, size)

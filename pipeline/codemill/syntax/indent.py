"""Relative indentation: a marker for each level gained or lost.

With a unit of four spaces, writing `>` for INDENT and `<` for DEDENT:

    def f(a,                def f(a,
          b):               >  b):           what is left over stays as it is
        if a:               if a:
            return b        >return b
    f(1, 2)                 <<f(1, 2)

A line of nothing but whitespace is left alone and keeps the level, so no text is ever lost.
"""

import re
from itertools import islice
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BeforeValidator

from codemill._util.arrays import Ints
from codemill.errors import UsageError

#: `merged`: the markers are BPE symbols. `atomic`: they, and the newline, are one id each.
Mode = Literal["merged", "atomic"]

UNITS = ("\t", *(" " * width for width in range(1, 9)))
DEFAULT_UNIT = "    "

# It starts at the line feed, since `re` finds one byte much faster than any of a set.
_BLOCK = re.compile(rb"\n(?:(?<=[{:(\[]\n)|(?<=[{:(\[]\r\n))(?:\r?\n)*([ \t]+)(?=\S)")
_VOTES = 15  # few enough that a file's start, and so a prompt, usually gets the file's unit


def as_unit(unit: str | int) -> str:
    """Takes the unit itself, a number of spaces or "tab"."""
    text = " " * min(unit, 9) if isinstance(unit, int) else "\t" if unit == "tab" else unit
    if text not in UNITS:
        raise UsageError(f"an indent unit is 'tab' or 1 to 8 spaces, not {unit!r}.")
    return text


#: The type of an option that holds a unit.
Unit = Annotated[str, BeforeValidator(as_unit)]


def detect_unit(source: bytes, default: str = DEFAULT_UNIT) -> str:
    """The step by which most of the first blocks are indented."""
    steps = []
    for block in islice(_BLOCK.finditer(source), _VOTES):
        head = source[source.rfind(b"\n", 0, block.start()) + 1 : block.start()]
        steps.append(block[1][len(head) - len(head.lstrip(b" \t")) :].decode())
    units = filter(UNITS.__contains__, dict.fromkeys(steps))
    return max(units, key=lambda unit: (steps.count(unit), unit == default), default=default)


class Lines(NamedTuple):
    """The lines that hold more than whitespace."""

    start: Ints
    #: Where their whole units of indentation end.
    body: Ints
    level: Ints
    #: The index of the text that they are in.
    text: Ints


def measure_lines(data: NDArray[np.uint8], bounds: Ints, units: list[str | None]) -> Lines:
    """Measure the indentation of many texts at once.

    Text `i` is `data[bounds[i] : bounds[i + 1] - 1]`, and a newline separates it from the next.
    Texts whose unit is None are passed over.
    """
    edges = np.concatenate([[0], np.flatnonzero(data == ord("\n")) + 1])
    lines = pa.Array.from_buffers(
        pa.large_string(), len(edges) - 1, [None, pa.py_buffer(edges), pa.py_buffer(data)]
    )

    def leading(characters: str, rows: Ints | None = None) -> Ints:
        some = lines if rows is None else lines.take(rows)
        trimmed = pc.ascii_ltrim(some, characters)
        return np.asarray(pc.subtract(pc.binary_length(some), pc.binary_length(trimmed)), np.int64)

    text = np.repeat(np.arange(len(units)), np.diff(np.searchsorted(edges, bounds)))
    widths = np.array([len(unit or "") for unit in units], np.int64)[text]
    tabbed = np.array([unit == "\t" for unit in units], bool)[text]
    tabs = leading("\t") if tabbed.any() else 0
    spaces = 0 if tabbed.all() else leading(" ")
    run = np.where(tabbed, tabs, spaces)
    after = data[edges[:-1] + run]
    blank = after == ord("\n")
    unsure = np.flatnonzero(~blank & (after <= ord(" ")))
    blank[unsure] = leading(" \t\r\n", unsure) == np.diff(edges)[unsure]
    solid = np.flatnonzero(~blank & (widths > 0))
    start, level = edges[solid], run[solid] // widths[solid]
    return Lines(start, start + level * widths[solid], level, text[solid])

"""Cuts a plain text file into ranges of whole lines. Workers look at its bytes, a stretch each."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from codemill import Part
from codemill.source import StorePath, Survey
from codemill_stages.ingest.readers.cuts import Cutter, line_stops

_STRETCH = 24_000_000  # bytes for one task; past 32 MB, malloc would map fresh pages for each


class _Stop(NamedTuple):
    """The end of a line, where a range may end."""

    end: int
    #: How many lines have ended since the stop before it, or since the start of the stretch.
    lines: int
    marked: bool


def line_ranges(file: StorePath, target: int, survey: Survey) -> Iterator[Part]:
    """A handle is the offset at which a range starts."""
    size, cutter = file.size or 0, Cutter(target)
    stretches = (partial(_stops, file, at, target) for at in range(0, size, _STRETCH))
    start, last, first, lines = 0, 0, 1, 0
    for stops, lines_after in survey(stretches, size):
        for stop in stops:
            lines += stop.lines
            if cutter.ends(stop.end - last, stop.marked):
                yield Part(start, first, stop.end - start)
                start, first, lines = stop.end, first + lines, 0
            last = stop.end
        lines += lines_after
    if start < size:
        yield Part(start, first, size - start)


def _stops(file: StorePath, start: int, target: int) -> tuple[list[_Stop], int]:
    """Those in one stretch, and the lines that end in it after the last.

    It looks back for the start of its first line. A line that is longer still is marked anyway.
    """
    behind = min(start, target // 2 + 1)
    data = file.read(start - behind, behind + _STRETCH + 1)
    limit, has_cr = min(len(data), behind + _STRETCH), b"\r" in data

    def lone_crs(begin: int, end: int) -> int:
        """They end lines too. The byte after the stretch tells whether its last is one."""
        return data.count(b"\r", begin, end) - data.count(b"\r\n", begin, end + 1) if has_cr else 0

    line = data.rfind(b"\n", 0, behind) + 1
    ends, counts, marked = (
        own.tolist() for own in line_stops(memoryview(data)[:limit], line, target)
    )
    stops, lines, last = [], 0, behind
    for end, count, is_marked in zip(ends, counts, marked, strict=True):
        stops.append(_Stop(start - behind + end, count - lines + lone_crs(last, end), is_marked))
        lines, last = count, end
    return stops, lone_crs(last, limit)

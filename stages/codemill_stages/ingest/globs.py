"""Globs as in `.gitignore`. Most runs meet none, so their library is imported on first use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

#: Says whether a path matches; None if no pattern speaks of it.
Verdict = Callable[[str], bool | None]


@cache
def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Of an option's globs. Raises `ValueError` for a bad one."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(globs).match_file


def git_patterns(lines: Sequence[str]) -> Verdict:
    """As git does, pass over lines that are no pattern."""
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError):
            patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    check = GitIgnoreSpec(patterns).check_file
    return lambda path: check(path).include

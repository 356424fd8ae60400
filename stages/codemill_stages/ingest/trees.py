"""A repository as a sorted list of files, wherever its bytes are kept."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from codemill.documents import Drop

SYMLINK = Drop("symlink", "links are never followed")
SPECIAL = Drop("special file", "a device, pipe or socket")


class Member(NamedTuple):
    path: str
    #: Why it cannot be read, or a function that reads it or finds that out.
    content: Drop | Callable[[], bytes | Drop]

    def read(self) -> bytes | Drop:
        return self.content if isinstance(self.content, Drop) else self.content()


class Tree(NamedTuple):
    """Its members can be read until the next tree is asked for."""

    repo: str
    commit: str | None
    members: Sequence[Member]


def broken_tree(repo: str, problem: str) -> Tree:
    """One row in the ledger for what could not be read at all."""
    return Tree(repo, None, [Member(".", Drop("broken", problem))])


def git_patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    """As git does, pass over lines that are no pattern."""
    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError):
            patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    return GitIgnoreSpec(patterns)

"""A repository as a sorted list of files, wherever its bytes are kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from codemill import Drop

SYMLINK = Drop("symlink", "links are never followed")
SPECIAL = Drop("special file", "a device, pipe or socket")


#: Why a file cannot be read, or a function that reads it or finds that out.
Content = Drop | Callable[[], bytes | Drop]


class Member(NamedTuple):
    path: str
    content: Content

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

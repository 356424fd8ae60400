"""Finds files among the paths of a repository."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from codemill_stages._shared.folders import above

#: What `scan` found in each file of one language, by path in sorted order.
Imports = Mapping[str, list[str]]
#: A file with one thing that it imports: a file, a package's files, or nothing in the repository.
Links = Iterator[tuple[str, str | frozenset[str] | None]]


def nearest(paths: Sequence[str], to: str) -> str | None:
    """Of sorted paths, one that shares the most folders with `to`."""
    place = bisect_left(paths, to)
    neighbours = paths[max(place - 1, 0) : place + 1]
    folders = list(above(to))
    return max(neighbours, key=lambda path: sum(map(path.startswith, folders)), default=None)


class Tree:
    """The paths of a repository."""

    def __init__(self, paths: Iterable[str], name: str = "") -> None:
        #: The repository's, without its owner.
        self.name = name
        self.paths = frozenset(paths)
        self._endings: dict[str, list[str]] = {}

    def first(self, paths: Iterable[str]) -> str | None:
        return next(filter(self.paths.__contains__, paths), None)

    def ending(self, steps: str) -> list[str]:
        """The paths whose last steps are these, sorted."""
        if steps not in self._endings:
            backwards, start = self._backwards, steps[::-1]
            first, last = (bisect_left(backwards, start + mark) for mark in "/0")  # "0" is next
            self._endings[steps] = sorted(path[-2::-1] for path in backwards[first:last])
        return self._endings[steps]

    @cached_property
    def _backwards(self) -> list[str]:
        return sorted(path[::-1] + "/" for path in self.paths)


def folder_tree(paths: Iterable[str]) -> Tree:
    """Of the folders that hold any of these."""
    return Tree({folder for path in paths for folder in above(path)})

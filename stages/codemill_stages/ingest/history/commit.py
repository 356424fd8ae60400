"""A commit on its way into a partition."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from codemill import Drop
from codemill_stages.ingest.history.changes import Changed, Side
from codemill_stages.ingest.history.log import Entry


@dataclass
class Commit:
    entry: Entry
    #: With nobody named in it.
    message: str
    drop: Drop | None
    changes: list[Changed] = field(default_factory=list)
    #: Both sides of those, and the unchanged files that are read beside them.
    changed: list[Side] = field(default_factory=list)
    neighbours: list[Side] = field(default_factory=list)
    #: How many of its changed files are not read.
    unread: int = 0

    @property
    def sides(self) -> list[Side]:
        return self.changed + self.neighbours

    def take(self, changes: list[Changed], unread: int) -> None:
        self.changes, self.unread = changes, unread
        self.changed = [side for change in changes for side in change.sides]

    def leave_out(self, drop: Drop) -> None:
        self.drop, self.changes, self.changed, self.neighbours = drop, [], [], []


def sides_of(commits: Iterable[Commit]) -> list[Side]:
    """By path, since git and the cache's compression are quicker on like revisions in a row."""
    return sorted((side for commit in commits for side in commit.sides), key=attrgetter("path"))

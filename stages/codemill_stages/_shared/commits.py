"""Commits, for the stages that take them apart. `documents.py` says how a partition holds them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any, NamedTuple, Self

import pyarrow as pa
from pydantic import PrivateAttr
from pydantic_core import to_json

from codemill import Drop, Partition, Stage, reasons
from codemill.documents import CHANGES, REVISION
from codemill.edits.hunks import changed_range, lines_of
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan

#: What `commits_in` needs, and what it needs of partitions that may hold no commits.
COMMIT_READS = ("path", "commit", "language", "text", "encoding", "newlines")
COMMIT_MAY_READ = (CHANGES, REVISION, "split")

_Work = Callable[[Sequence[Partition]], Sequence[Partition]]
_LOST_FILE = "a file was dropped"
_OLD_REVISION = Drop(reasons.REVISION, "it was read for the samples of commits")


class Link(NamedTuple):
    """A changed file as `CHANGES` stores it. A side that does not exist is None."""

    #: The numbers of its two revisions.
    before: int | None
    after: int | None
    mode: str
    #: As the ledger names each, for a message if it has been dropped.
    names: Sequence[str | None]


class Revision(NamedTuple):
    row: int
    path: str
    language: str | None
    text: str
    #: As the file was saved.
    encoding: str
    newlines: str


class Change(NamedTuple):
    """A new file has no `before`, and a deleted one no `after`."""

    before: Revision | None
    after: Revision | None
    #: Git's, such as 100644.
    mode: str


class Commit(NamedTuple):
    row: int
    id: str
    message: str
    changes: Sequence[Change]
    #: Files that it left alone, none of which is more held out than the commit is.
    neighbours: Sequence[Revision]


def stored(links: Sequence[Link], neighbours: Sequence[int]) -> str:
    return to_json([links, neighbours]).decode()


def links_in(changes: str) -> tuple[list[Link], list[int]]:
    links, neighbours = json.loads(changes)
    return list(map(Link._make, links)), neighbours


def has_commits(partition: Partition) -> bool:
    """For a stage that has `CHANGES` in `may_read`."""
    return CHANGES in partition.columns


def apart(
    partitions: Sequence[Partition], on_files: _Work, on_commits: _Work = list
) -> list[Partition]:
    """Replace the partitions of files and those of commits by what each function returns."""
    files, commits = [*filterfalse(has_commits, partitions)], [*filter(has_commits, partitions)]
    done = iter(files and on_files(files)), iter(commits and on_commits(commits))
    return [next(done[has_commits(partition)]) for partition in partitions]


def commits_in(table: pa.Table) -> Iterator[Commit | tuple[int, Drop]]:
    """Each commit with its texts as they are now, or its row and a reason if a side is gone."""
    rows: list[dict[str, Any]] = table.to_pylist() if CHANGES in table.column_names else []
    numbered = {
        row[REVISION]: row | {"row": place}
        for place, row in enumerate(rows)
        if row[REVISION] is not None
    }
    texts = {number: Revision(*map(row.get, Revision._fields)) for number, row in numbered.items()}  # type: ignore[arg-type]
    for place, row in enumerate(rows):
        if not row[CHANGES]:
            continue
        links, near = links_in(row[CHANGES])
        sides = (pair for link in links for pair in zip(link[:2], link.names, strict=True))
        if lost := [name for number, name in sides if name and number not in texts]:
            yield place, Drop(_LOST_FILE, lost[0])
            continue
        changes = [
            Change(texts.get(link.before), texts.get(link.after), link.mode) for link in links
        ]
        allowed = ("train", row.get("split"))
        near = [own for own in near if own in texts and numbered[own].get("split") in allowed]
        yield Commit(place, row["commit"], row["text"], changes, [texts[number] for number in near])


def changed_lines(change: Change) -> list[str]:
    """Those that only one side has, each after `-` or `+`. It takes linear time, unlike a diff."""
    old, new = (side.text if side else "" for side in (change.before, change.after))
    start, end, _, new_end = changed_range(old, new)
    start, rest = old.rfind("\n", 0, start) + 1, (old.find("\n", end) + 1 or len(old)) - end
    old_lines = Counter(lines_of(old[start : end + rest]))
    new_lines = Counter(lines_of(new[start : new_end + rest]))
    sides = (("-", old_lines - new_lines), ("+", new_lines - old_lines))
    return [sign + line for sign, lines in sides for line in lines.elements()]


class CommitStage(PlanningStage):
    """Makes samples of commits. The last such stage of a recipe drops them and their revisions."""

    _is_last: bool = PrivateAttr(True)

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(super().plan(plan), takes_commits=True)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound = super().bind_later(later).model_copy()
        bound._is_last = not tokenizer_plan(later).takes_commits
        return bound

    def depends_on(self) -> Any:
        return [super().depends_on(), self._is_last]

    def spent(self, table: pa.Table, verdicts: dict[int, Drop]) -> dict[int, Drop]:
        """The drops for a table, given a verdict on each of its commits."""
        if not (self._is_last and CHANGES in table.column_names):
            return {}
        return dict.fromkeys(range(len(table)), _OLD_REVISION) | verdicts

"""Makes the rows of a partition of history: the revisions, and then the commits that link them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from codemill import File, Result
from codemill.documents import CHANGES, DATE, LATER, MADE_FROM, REVISION, all_of, ledger_name
from codemill.options import as_moment
from codemill_stages._shared.commits import Link, stored
from codemill_stages.ingest.documents import Documents, short_ids
from codemill_stages.ingest.files.reading import documents_of
from codemill_stages.ingest.files.surroundings import Inherited
from codemill_stages.ingest.files.surveys import Checkout
from codemill_stages.ingest.history.changes import NO_SOURCE, Side
from codemill_stages.ingest.history.commit import Commit, sides_of
from codemill_stages.ingest.history.trees import Trees
from codemill_stages.ingest.notices import notice_column
from codemill_stages.ingest.options import IngestOptions

_LAST_SECOND = 253_402_300_799  # of the year 9999


@dataclass
class Rows:
    checkout: Checkout
    options: IngestOptions
    #: The commits from after the cutoff, if there is one.
    later: Sequence[str] | None
    #: Without them a commit is only its message.
    with_files: bool

    def of(self, commits: Sequence[Commit], trees: Trees, blobs: Mapping[bytes, bytes]) -> Result:
        distinct: dict[tuple[str, bytes, Inherited], int] = {}
        sides, numbers = list[Side](), dict[Side, int]()
        for side in sides_of(commits):
            key = side.path, side.blob, trees.inherited(side)
            numbers[side] = distinct.setdefault(key, len(sides))
            sides += [side] * (len(distinct) > len(sides))
        if not sides:
            return self._messages(commits, [None] * len(commits), [None] * len(commits))
        names = [ledger_name(side.path, side.commit) for side in sides]
        revisions = documents_of(
            [File(side.path) for side in sides],
            [blobs[side.blob] for side in sides],
            [inherited for *_, inherited in distinct],
            self._labels(names, [side.commit for side in sides]),
            self.options,
            are_revisions=True,
        )
        usable = {side: number for side, number in numbers.items() if number not in revisions.drops}
        licenses = pa.array(revisions.columns["license"]).to_pylist()
        links, terms = zip(*(_linked(own, usable, names, licenses) for own in commits), strict=True)
        messages = self._messages(commits, links, terms)
        if not self.with_files:
            return messages
        origin = {"source": self.checkout.single.name, "repo": self.checkout.repo}
        notices = (origin | notice for notice in trees.notices(sides))
        paths = ([side.path for side in commit.sides if side in usable] for commit in commits)
        columns = notice_column(notices, len(commits))
        columns[MADE_FROM] = pa.array(paths, pa.list_(pa.string()))
        messages = replace(messages, columns={**messages.columns, **columns})
        return _joined(revisions, messages, len(sides))

    def _labels(self, names: Sequence[str], commits: Sequence[str]) -> dict[str, pa.Array]:
        source, repo = self.checkout.single.name, self.checkout.repo
        return {
            "id": short_ids(source, repo, pa.array(names)),
            "source": pa.repeat(source, len(names)),
            "repo": pa.repeat(repo, len(names)),
            "commit": pa.array(commits),
        }

    def _messages(
        self, commits: Sequence[Commit], links: Sequence[str | None], licenses: Sequence[str | None]
    ) -> Result:
        ids, count = [commit.entry.id for commit in commits], len(commits)
        paths = [ledger_name("", id) for id in ids]
        messages = [b"" if commit.drop else commit.message.encode() for commit in commits]
        rows = Documents(messages, self.options)
        rows.drop([commit.drop for commit in commits])
        facts: dict[str, Any] = {"path": paths, "license": licenses, "size": rows.sizes}
        facts |= self._labels(paths, ids) | {"source_sha256": rows.hashes}
        columns = rows.columns(facts, rows.texts([None] * count, [False] * count, {}))
        seconds = (min(commit.entry.seconds, _LAST_SECOND) for commit in commits)
        columns[DATE] = pa.array(as_moment(datetime.fromtimestamp(own, UTC)) for own in seconds)
        columns[CHANGES], columns[REVISION] = pa.array(links, "string"), pa.nulls(count, "int32")
        if self.later is not None:
            columns[LATER] = pa.array(map(set(self.later).__contains__, ids))
        unread = sum(commit.unread for commit in commits if not commit.drop)
        counts = Counter({"commits": count, "files left out of commits": unread})
        return Result(columns, rows.drops, counts=counts)


def _linked(
    commit: Commit, usable: Mapping[Side, int], names: Sequence[str], licenses: Sequence[str | None]
) -> tuple[str | None, str | None]:
    """Its `CHANGES` and its licence. A file that is no text after all is left out of it."""
    links, terms = [], set()
    for change in commit.changes:
        if all(side in usable for side in change.sides):
            old, new = (usable[side] if side else None for side in (change.before, change.after))
            named = [None if number is None else names[number] for number in (old, new)]
            links.append(Link(old, new, change.mode, named))
            terms |= {licenses[usable[side]] for side in change.sides}
    commit.unread += len(commit.changes) - len(links)
    if not links:
        commit.drop = commit.drop or NO_SOURCE
        return None, None
    neighbours = (usable[side] for side in commit.neighbours if side in usable)
    return stored(links, [own for own in neighbours if licenses[own] in terms]), all_of(terms)


def _joined(revisions: Result, commits: Result, count: int) -> Result:
    first = {**revisions.columns, REVISION: pa.array(range(count), "int32")}
    columns = {
        name: pa.concat_arrays([first.get(name, pa.nulls(count, own.type)), own])  # type: ignore[union-attr]
        for name, own in commits.columns.items()
    }
    drops = {**revisions.drops, **{count + row: drop for row, drop in commits.drops.items()}}
    return Result(columns, drops, revisions.notes, {**revisions.counts, **commits.counts})

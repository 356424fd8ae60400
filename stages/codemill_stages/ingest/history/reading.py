"""Reads a batch of commits and their files, and cuts it into partitions."""

import os
import re
from binascii import hexlify
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from os.path import basename, splitext

from codemill import BrokenSourceError, Drop, File, Partition, Reading
from codemill.documents import ledger_name
from codemill.loading import PartitionCache
from codemill.syntax import NOTEBOOK
from codemill.toolkit import digest, grouped, sha256
from codemill_stages._shared.folders import folder_of
from codemill_stages.ingest.files.listing import is_read, stop_if_broken
from codemill_stages.ingest.files.surveys import Checkout
from codemill_stages.ingest.history import changes
from codemill_stages.ingest.history.changes import Diff, Side
from codemill_stages.ingest.history.commit import Commit, sides_of
from codemill_stages.ingest.history.log import Batch, entries, unreadable
from codemill_stages.ingest.history.messages import People
from codemill_stages.ingest.history.rows import Rows
from codemill_stages.ingest.history.trees import Trees
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.git import at_hand
from codemill_stages.ingest.readers.git.command import start
from codemill_stages.ingest.readers.git.objects import missing, objects, sizes_of

#: These are no options, since the ledger has a row for each revision in each partition.
_PARTITION_BYTES, _COMMIT_BYTES, _NEIGHBOUR_BYTES, _NEIGHBOURS = 16_000_000, 2_000_000, 20_000, 2
_SEASON = 90 * 86_400  # seconds
_QUOTED = re.compile(r'["\\]')  # by git, in a patch
#: Files that list a project's people.
_PEOPLE = re.compile(
    r"(?i)(?:authors|contributors|maintainers|credits|thanks|(?:code)?owners|humans|citation)"
    r"(?:\.(?:md|rst|txt|adoc|cff))?|\.mailmap|\.all-contributorsrc"
)


def partitions_of(
    checkout: Checkout,
    batch: Batch,
    key: str,
    with_files: bool,
    reading: Reading,
    options: IngestOptions,
    cache: PartitionCache,
) -> Iterator[Partition]:
    store, is_wanted = at_hand(checkout.store, checkout.head, reading), _wanted(options)
    try:
        commits, diffs = _commits(store, batch, reading, is_wanted)
    except BrokenSourceError as error:
        raise unreadable(checkout, reading, error) from None
    rows = Rows(checkout, options, batch.later, with_files)
    with start(store, "cat-file", "--batch") as process:
        trees = Trees(process, len(checkout.head), options.max_file_size)
        for entry in (own.entry for own in reversed(commits) if own.entry.id in diffs):
            trees.follow(entry, diffs[entry.id].paths)
        kept = [commit for commit in commits if commit.changes]
        drawn = [_drawn(commit) for commit in kept if with_files]
        trees.load(sides_of(kept), drawn)
        for commit, side in zip(kept, drawn, strict=False):
            commit.neighbours = _neighbours(commit, side, trees, is_wanted)
        sizes = sizes_of(store, {side.blob for commit in commits for side in commit.sides})
        for commit in commits:
            _check_sizes(commit, sizes, reading, options)
        for number, group in enumerate(_by_partition(commits, sizes)):
            blobs = [*{side.blob: None for side in sides_of(group)}]
            read = zip(blobs, objects(process, blobs), strict=True)
            contents = {blob: data for blob, data in read if data is not None}
            found = {blob: len(data) for blob, data in contents.items()}
            for commit in group:
                if len(found) < len(blobs):  # git knew the size of one that it cannot read
                    _check_sizes(commit, found, reading, options)
                are_blank = (changes.is_whitespace(own, contents) for own in commit.changes)
                if commit.changes and all(are_blank):
                    commit.leave_out(Drop("whitespace only"))
            yield cache.put(digest(key, number), rows.of(group, trees, contents))


def _wanted(options: IngestOptions) -> Callable[[str], bool]:
    """A notebook is read as a script, to which its edits would not apply."""

    @cache
    def is_wanted(path: str) -> bool:
        if not path.isprintable() or _QUOTED.search(path) or _PEOPLE.fullmatch(basename(path)):
            return False
        return is_read(File(path), options) and NOTEBOOK not in (options.possible(path) or ())

    return is_wanted


def _commits(
    store: str, batch: Batch, reading: Reading, is_wanted: Callable[[str], bool]
) -> tuple[list[Commit], dict[str, Diff]]:
    people, commits = People(set(batch.people)), []
    for entry in entries(store, "--no-walk=unsorted", "--stdin", given=batch.commits):
        message = people.without(entry.message, entry.author) if len(entry.parents) < 2 else ""
        drop = changes.refusal(entry, message, batch.reasons.get(entry.id))
        commits.append(Commit(entry, message, drop))
    left = {commit.entry.id: commit for commit in commits if not commit.drop}
    assert reading.source.history
    diffs = changes.diffs_of(store, [own.entry for own in left.values()])
    for id, (changed, _) in diffs.items():
        chosen = changes.chosen(changed, is_wanted, reading.source.history.max_files)
        if isinstance(chosen, Drop):
            left[id].leave_out(chosen)
        else:
            left[id].take(chosen, len(changed) - len(chosen))
    return commits, diffs


def _drawn(commit: Commit) -> Side:
    """The changed file that gets neighbours."""
    return commit.changes[int(commit.entry.id, 16) % len(commit.changes)].sides[0]


def _neighbours(
    commit: Commit, first: Side, trees: Trees, is_wanted: Callable[[str], bool]
) -> list[Side]:
    """Unchanged files beside one that changed: those that the message names, and then any.

    Commits that are near in time draw the same ones, which are then read and cleaned only once.
    """
    changed, season = {side.path for side in commit.sides}, commit.entry.seconds // _SEASON
    folder, ending = folder_of(first.path), splitext(first.path)[1]
    files = trees.files_in(first.commit, folder) if ending else {}
    drawn = _in_order(tuple(files), ending, season)
    named = [own for own in drawn if own[1] in commit.message] if ending in commit.message else []
    found = {}
    for key, name in chain(named, drawn):
        if (path := folder + name) not in changed and is_wanted(path):
            found[path] = Side(first.commit, path, hexlify(files[key]))
        if len(found) == _NEIGHBOURS:
            break
    return [*found.values()]


@lru_cache(256)
def _in_order(names: tuple[bytes, ...], ending: str, season: int) -> list[tuple[bytes, str]]:
    """Those with this ending, each also as text, in an order that is random for each season."""
    pairs = [(key, name) for key in names if (name := os.fsdecode(key)).endswith(ending)]
    return sorted(pairs, key=lambda pair: sha256(b"%d %s" % (season, pair[0])))


def _check_sizes(
    commit: Commit, sizes: dict[bytes, int], reading: Reading, options: IngestOptions
) -> None:
    """Leave out a commit that is too large or whose files are not there, and large neighbours."""
    limit = min(_NEIGHBOUR_BYTES, options.max_file_size)
    commit.neighbours = [own for own in commit.neighbours if 0 < sizes.get(own.blob, 0) <= limit]
    sides = commit.sides
    if lost := next((side for side in sides if side.blob not in sizes), None):
        commit.leave_out(missing(lost.blob))
        stop_if_broken(File(ledger_name(lost.path, lost.commit)), commit.drop, reading)
    elif (size := sum(sizes[side.blob] for side in sides)) > _COMMIT_BYTES:
        commit.leave_out(Drop("huge", f"its files have {size:,} bytes"))


def _by_partition(commits: Sequence[Commit], sizes: dict[bytes, int]) -> Iterator[list[Commit]]:
    """A revision counts once in each partition, however many of its commits have it."""
    blobs, size = set[bytes](), 0

    def is_full(commit: Commit) -> bool:
        nonlocal blobs, size
        if size > _PARTITION_BYTES:
            blobs, size = set(), 0
        blobs |= (new := {side.blob for side in commit.sides} - blobs)
        size += sum(map(sizes.__getitem__, new))
        return size > _PARTITION_BYTES

    return grouped(commits, is_full)

"""What a commit changed, and whether that is worth reading."""

import os
import re
from collections.abc import Callable, Sequence
from operator import ne
from typing import NamedTuple

from codemill import Drop, reasons
from codemill.toolkit import agreeing
from codemill_stages._shared.file_kinds import LOCK_FILE
from codemill_stages.ingest.history.log import Entry
from codemill_stages.ingest.history.messages import is_bot
from codemill_stages.ingest.readers.git.command import output

#: Renames are looked for among so many files, since a commit with more is huge anyway.
_DIFF = ("diff-tree", "--stdin", "-r", "-z", "--raw", "--no-abbrev", "--root", "-M", "-l64")
_REGULAR = ("100644", "100755")
_BLANK, _NEAR = b" \t\r\n", 200
_LOCK_FILE = re.compile(rf"(?:.*/)?(?:{LOCK_FILE})")
_DETAILS = {
    "reverted": "a later commit undid it",
    "revert": "it undoes an earlier commit",
    "shallow": "the clone lacks its parent",
    reasons.BROKEN: "the clone is partial or damaged, so its history cannot be read",
}
NO_SOURCE = Drop("no source file", "it changes none that `ingest` reads")


class Side(NamedTuple):
    """A file as of some commit."""

    commit: str
    path: str
    blob: bytes


class Changed(NamedTuple):
    """A new file has no `before`, and a deleted one no `after`."""

    before: Side | None
    after: Side | None
    mode: str

    @property
    def sides(self) -> list[Side]:
        return [*filter(None, (self.before, self.after))]


class Diff(NamedTuple):
    #: The regular files that a commit adds, deletes, renames or edits.
    changes: list[Changed]
    #: Of all that it touches, with links and changes of mode.
    paths: set[str]


def refusal(entry: Entry, message: str, reason: str | None) -> Drop | None:
    """What rules a commit out before its files are looked at."""
    if len(entry.parents) > 1 and reason != reasons.BROKEN:
        return Drop("merge")
    if reason:
        return Drop(reason, _DETAILS[reason])
    if is_bot(entry.author):
        return Drop("bot")
    return None if any(map(str.isalnum, message)) else Drop("empty message")


def diffs_of(store: str, commits: Sequence[Entry]) -> dict[str, Diff]:
    parents = {entry.id: "".join(entry.parents) for entry in commits}
    found = {id: Diff([], set()) for id in parents}
    given = "".join(f"{id}\n" for id in parents).encode()
    fields, commit = iter(os.fsdecode(output(store, *_DIFF, given=given)).split("\0")[:-1]), ""
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        old_mode, new_mode, old, new, status = field[1:].split()
        old_path = next(fields)
        new_path = next(fields) if status[0] == "R" else old_path
        before = Side(parents[commit], old_path, old.encode()) if status != "A" else None
        after = Side(commit, new_path, new.encode()) if status != "D" else None
        mode = new_mode if after else old_mode
        found[commit].paths.update((old_path, new_path))
        if mode in _REGULAR and status != "T" and (old_path, old) != (new_path, new):
            found[commit].changes.append(Changed(before, after, mode))
    return found


def chosen(
    changes: Sequence[Changed], is_wanted: Callable[[str], bool], most: int
) -> list[Changed] | Drop:
    """Those that are read, or why the commit is left out."""
    wanted = [own for own in changes if all(is_wanted(side.path) for side in own.sides)]
    if len(wanted) > most:
        return Drop("huge", reasons.past_limit(f"{len(wanted):,} files", "max_files", most))
    if not wanted and changes and all(_LOCK_FILE.fullmatch(own.sides[0].path) for own in changes):
        return Drop("lock files only")
    return wanted or NO_SOURCE


def is_whitespace(change: Changed, contents: dict[bytes, bytes]) -> bool:
    if not (change.before and change.after and change.before.path == change.after.path):
        return False
    old, new = contents[change.before.blob], contents[change.after.blob]
    start = agreeing(min(len(old), len(new)), lambda part: old[part] == new[part])
    near = [data[start : start + _NEAR].translate(None, _BLANK) for data in (old, new)]
    if any(map(ne, *near)):  # which settles nearly all, and is quick
        return False
    return old[start:].translate(None, _BLANK) == new[start:].translate(None, _BLANK)

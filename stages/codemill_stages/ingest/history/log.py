"""Reads a repository's log, for what can be known of a commit only by looking at the others."""

import re
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from codemill import BrokenSourceError, Reading, reasons
from codemill.documents import COMMIT_ID
from codemill.toolkit import grouped
from codemill_stages.ingest.files.surveys import Checkout
from codemill_stages.ingest.history.messages import People, names_of
from codemill_stages.ingest.options import fatal
from codemill_stages.ingest.readers.git import at_hand
from codemill_stages.ingest.readers.git.command import records
from codemill_stages.ingest.readers.git.objects import not_cloned
from codemill_stages.ingest.readers.git.revisions import last_before, seconds_of, shallow_ends

#: The newest batch has about 2**5 commits, and older ones grow to about 2**9. A rerun with new
#: commits reads the newest again, and large batches share more of their revisions.
_FEWEST_BITS, _MOST_BITS = 5, 9
_FORMAT = "--format=%x00%P%x00%ct%x00%an <%ae>%x00%cn <%ce>%x00%B%x00%x00"
_REVERTED = re.compile(f"This reverts (?:commit )?({COMMIT_ID})", re.I)
_REVERT = re.compile(r'Revert:? "(.*)"')


class Entry(NamedTuple):
    id: str
    parents: list[str]
    seconds: int
    #: Each as `name <address>`.
    author: str
    committer: str
    message: str


class Batch(NamedTuple):
    """Some commits, and all else that decides what becomes of them."""

    #: Their ids, newest first, each on a line.
    commits: str
    size: int
    #: For those that are left out because of other commits, the reason.
    reasons: dict[str, str]
    #: Those from after the cutoff, if there is one.
    later: list[str] | None
    #: The authors whom their messages mention.
    people: list[str]


class Log(NamedTuple):
    #: The oldest first.
    batches: list[Batch]
    is_shallow: bool = False


def entries(store: str, *arguments: str, given: str = "") -> Iterator[Entry]:
    command = ("rev-list", "--encoding=UTF-8", _FORMAT, *arguments)
    for record in records(store, b"\0\0\n", *command, given=given.encode()):
        head, parents, seconds, *rest = record.decode(errors="replace").split("\0", 5)
        yield Entry(head.split()[1], parents.split(), int(seconds or 0), *rest)


def log_of(checkout: Checkout, reading: Reading) -> Log:
    store, head = at_hand(checkout.store, checkout.head, reading), checkout.head
    try:
        if not_cloned(store, head):
            raise BrokenSourceError(
                "a partial clone lacks the old files. Clone it with no --filter"
            )
        return _log(store, head, reading)
    except BrokenSourceError as error:
        if not reading.skip_broken:
            raise unreadable(checkout, reading, error) from None
        return Log([Batch(f"{head}\n", 1, {head: reasons.BROKEN}, None, [])])


def unreadable(checkout: Checkout, reading: Reading, error: BrokenSourceError) -> Exception:
    return fatal(reading.source, f"in the history of {checkout.repo}: {error}")


def _log(store: str, head: str, reading: Reading) -> Log:
    history, ends, names = reading.source.history, shallow_ends(store), set[str]()
    assert history
    since = seconds_of(history.since) if history.since else -inf
    until = seconds_of(history.until) if history.until else inf
    reasons = _reverts(_noting(entries(store, head), names), store) | dict.fromkeys(ends, "shallow")
    people, later = People(names), _later(store, head, reading.cutoff)

    def batch(group: list[Entry]) -> Batch:
        ids = [entry.id for entry in group]
        messages = (entry.message for entry in group if len(entry.parents) < 2)
        return Batch(
            "".join(f"{id}\n" for id in ids),
            len(ids),
            {id: reasons[id] for id in ids if id in reasons},
            None if later is None else [id for id in ids if id in later],
            sorted(set[str]().union(*map(people.mentioned_in, messages))),
        )

    chosen = (entry for entry in entries(store, head) if since <= entry.seconds < until)
    batches = [*map(batch, _batches(chosen))]
    return Log(batches[::-1], any("shallow" in own.reasons.values() for own in batches))


def _batches(log: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Cut after a commit whose id ends in more zero bits than that of the cut before it."""
    bits = _FEWEST_BITS

    def is_cut(entry: Entry) -> bool:
        nonlocal bits
        number = int(entry.id[-4:], 16) | 1 << _MOST_BITS
        if (zeros := (number & -number).bit_length() - 1) < bits:
            return False
        bits = min(zeros + 1, _MOST_BITS)
        return True

    return grouped(log, is_cut)


def _noting(log: Iterable[Entry], names: set[str]) -> Iterator[Entry]:
    for entry in log:
        names.update(names_of(entry.author, entry.committer, entry.message))
        yield entry


def _reverts(log: Iterable[Entry], store: str) -> dict[str, str]:
    """The commits that undo others, and those that they undo. The log has the newest first."""
    found, ids, subjects = dict[str, str](), dict[str, str](), set[str]()
    for entry in log:
        subject = entry.message.partition("\n")[0].strip()
        if entry.id.startswith(ids.get(entry.id[:7], "-")) or subject in subjects:
            subjects.discard(subject)
            is_merge = len(entry.parents) > 1
            undone = entries(store, entry.id, f"^{entry.parents[0]}") if is_merge else [entry]
            found |= {own.id: "reverted" for own in undone}
        if named := _REVERTED.findall(entry.message):
            ids |= {id[:7].lower(): id.lower() for id in named}
        if quoted := _REVERT.match(subject):
            subjects.add(quoted[1])  # a rebase or a squash leaves the id wrong, or takes it out
        if named or quoted:
            found.setdefault(entry.id, "revert")
    return found


def _later(store: str, head: str, cutoff: str | None) -> set[str] | None:
    """The commits that were not yet on the main line at the cutoff, whatever their dates."""
    if not cutoff:
        return None
    last = last_before(store, head, cutoff)
    lines = records(store, b"\n", "rev-list", head, *[f"^{last}"] * bool(last))
    return set(map(bytes.decode, lines))

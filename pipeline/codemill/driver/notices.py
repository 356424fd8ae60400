"""Chooses the licence and NOTICE files that a version keeps: those above one of its documents.

One shuffle brings each repository's files together, and another the folders that it gave text from.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.hashing import digest
from codemill.dataset.notices import NOTICES
from codemill.dataset.tables.regrouping import bucket_count, by_name
from codemill.dataset.tables.writing import file_name, write_table
from codemill.documents import MADE_FROM, bare_texts, folders_of
from codemill.recipe.plan import Plan
from codemill.runner.scheduling import call_all
from codemill.runner.state import RunState
from codemill.stage import MapStage
from codemill.store.exchange import Outbox
from codemill.store.partition import Batch, batched
from codemill.store.routing import shuffled
from codemill.store.shuffle import Bucket, Sender
from codemill.version_files import NOTICES_FILE

_GROUP_ROWS = 1000  # a licence has up to 35 kB


class KeptNotices(NamedTuple):
    rows: int
    #: For the manifest's `files` and its `content`.
    files: dict[str, Any]
    content: dict[str, str]


def keep_notices(plan: Plan, state: RunState) -> KeptNotices:
    assert state.input and state.executor
    if not state.input.notices:
        return KeptNotices(0, {}, {})
    call, workspace = partial(call_all, state, "publish"), state.workspace
    count = bucket_count(sum(map(len, state.partitions)))
    batches = batched([*filter(len, state.partitions)], state.executor.workers)

    def by_repo(senders: Iterable[Sender], name: str) -> list[Bucket]:
        routed = (partial(by_name, sender, "repo") for sender in senders)
        return shuffled(routed, count, workspace.shelf, name, call)

    files = by_repo(state.input.notices, "notices")
    folders = by_repo((partial(_folders, batch) for batch in batches), "folders")
    stages = (step.stage for step in plan.steps)
    redactors = [own for own in stages if own.name == "redact" and isinstance(own, MapStage)]
    parts = [file_name(NOTICES_FILE, number, count) for number in range(count)]
    work = zip(parts, files, folders, strict=True)
    written = call(partial(_write, *own, redactors, workspace.outbox) for own in work)
    rows, entries, digests = zip(*written, strict=True)
    stored = {name: entry for own in entries for name, entry in own.items()}
    return KeptNotices(sum(rows), stored, {"notices": digest(digests)} if stored else {})


def _folders(batch: Batch) -> Iterator[pa.Table]:
    """Those that the documents are in, and those of the files that they were made from."""

    def distinct(rows: pa.Table, paths: pa.ChunkedArray, is_own: bool) -> pa.Table:
        table = rows.select(["source", "repo"]).append_column("folder", folders_of(paths))
        table = table.group_by(table.column_names, use_threads=False).aggregate([])
        return table.append_column("is_own", pa.repeat(is_own, len(table)))

    for table in batch.tables(["source", "repo", "path", MADE_FROM]):
        yield distinct(table, table["path"], True)
        if MADE_FROM in table.column_names:
            made = table.take(pc.list_parent_indices(table[MADE_FROM]))
            yield distinct(made, pc.list_flatten(table[MADE_FROM]), False)


def _write(
    name: str, files: Bucket, folders: Bucket, redactors: Sequence[MapStage], outbox: Outbox
) -> tuple[int, dict[str, Any], str]:
    """Write one file of the table, unless it would be empty."""
    used, texts, commits = _used(folders), dict[str, str](), dict[tuple[str, ...], set[str]]()
    for row in (row for table in files for row in table.to_pylist()):
        source, repo, commit, folder, path, text = (row[name] for name in NOTICES.names)
        if (place := (source, repo, folder)) in used:
            # No path leads a later version to the file that a sample was made from.
            key = source, repo, path, folder if used[place] else "", texts.setdefault(text, text)
            commits.setdefault(key, set()).update(filter(None, [commit]))
    if not commits:
        return 0, {}, ""
    redacted = dict(zip(texts, _redacted([*texts], redactors), strict=True))
    rows = [
        (source, repo, min(own, default=None), folder, path, redacted[text])
        for (source, repo, path, folder, text), own in sorted(commits.items())
    ]
    groups = pa.table([*zip(*rows, strict=True)], schema=NOTICES).to_batches(_GROUP_ROWS)
    return len(rows), *write_table(name, lambda: map(pa.table, groups), outbox)


def _used(folders: Bucket) -> dict[tuple[str, str, str], bool]:
    """Each of these folders and those above it, with whether a document's own path leads there."""
    used: dict[tuple[str, str, str], bool] = {}
    for row in (row for table in folders for row in table.to_pylist()):
        folder, is_own = row["folder"].removesuffix("/"), row["is_own"]
        while used.get(place := (row["source"], row["repo"], folder)) not in (True, is_own):
            used[place], folder = is_own, folder.rpartition("/")[0]
    return used


def _redacted(texts: list[str], redactors: Sequence[MapStage]) -> list[str]:
    column = pa.array(texts, pa.string())
    for stage in redactors:
        column = stage.apply(bare_texts(stage.reads, text=column)).columns["text"]
    return list(column.to_pylist())

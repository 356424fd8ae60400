"""Import order: within a repository, a file comes after those that it imports.

Each language has a module here. Its `scan` finds what a text imports, as the text spells it, and
its `link` says which files of the repository those are. `graph` then puts them in order.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from codemill import Context, MapStage, Partition, Result, Shelf
from codemill.documents import serialize
from codemill.toolkit import Ints, edges, name_keys, starts
from codemill_stages.shard.imports.graph import in_order, unmet
from codemill_stages.shard.imports.repository import imports_of, link

_IMPORTS = "_imports"
_GROUP = 200_000  # documents that a worker orders at once, unless one repository has more


class FindImports(MapStage):
    """What each file imports."""

    reads: ClassVar = ("language", "text")
    writes: ClassVar = {_IMPORTS: pa.list_(pa.string())}

    def apply(self, table: pa.Table) -> Result:
        texts, languages = table["text"].to_pylist(), table["language"].to_pylist()
        return Result({_IMPORTS: list(map(imports_of, texts, languages))})


def import_ranks(partitions: Sequence[Partition], context: Context) -> Ints:
    """Each document's place in its repository. It reads `repo`, `path`, `language` and `text`.

    A repository may lie in any partitions, so one round of tasks deals the repositories out into
    groups, and a second orders each group.
    """
    partitions, shelf = context.map(FindImports(), partitions), context.shelf
    firsts = starts(partitions)
    groups = max(context.workers, int(firsts[-1]) // _GROUP)
    dealt = context.call(
        partial(_deal, it, int(first), groups, shelf, f"imports-{number}")
        for number, (it, first) in enumerate(zip(partitions, firsts, strict=False))
    )
    shares = (
        [(f"imports-{n}", int(it[group]), int(it[group + 1])) for n, it in enumerate(dealt)]
        for group in range(groups)
    )
    ranks, imports, in_cycles = np.zeros(firsts[-1], np.int64), 0, 0
    for documents, places, found, broken in context.call(
        partial(_rank, shelf, it) for it in shares
    ):
        ranks[documents] = places
        imports, in_cycles = imports + found, in_cycles + broken
    context.record(imports={"followed": imports - in_cycles, "broken in cycles": in_cycles})
    return ranks


def _deal(partition: Partition, first: int, groups: int, shelf: Shelf, name: str) -> Ints:
    """Shelve the rows of each group in turn. Return where each group starts, and last the end."""
    table = partition.read(["repo", "path", "language", _IMPORTS]).combine_chunks()
    rows = table.append_column("document", [first + np.arange(len(table))]).to_batches()[0]
    group = name_keys(rows["repo"].to_pylist()) % np.uint64(groups)
    shares = (rows.filter(group == it) for it in range(groups))
    parts = [memoryview(serialize(it)) if len(it) else b"" for it in shares]
    shelf.put(name, *parts)
    return edges(np.array(list(map(len, parts))))


def _rank(shelf: Shelf, shares: Sequence[tuple[str, int, int]]) -> tuple[Ints, Ints, int, int]:
    """A group's documents and their ranks, its number of imports, and how many are not met."""
    blobs = (shelf.get(name, start, end) for name, start, end in shares if start < end)
    if not (tables := [pa.ipc.open_stream(it).read_all() for it in blobs]):
        return np.zeros(0, np.int64), np.zeros(0, np.int64), 0, 0
    table = pa.concat_tables(tables).sort_by([("repo", "ascending"), ("path", "ascending")])
    repos, paths, languages, imports = (it.to_pylist() for it in table.columns[:4])
    firsts = [row for row, repo in enumerate(repos) if not row or repo != repos[row - 1]]
    ranks, found, broken = np.zeros(len(table), np.int64), 0, 0
    for start, end in pairwise([*firsts, len(table)]):
        own, files = slice(start, end), end - start
        graph = link(repos[start], paths[own], languages[own], imports[own])
        order = [node for node in in_order(graph) if node < files]
        ranks[own][order] = np.arange(files)
        found += sum(map(len, graph[:files]))
        broken += unmet(graph, order)
    return np.asarray(table["document"]), ranks, found, broken

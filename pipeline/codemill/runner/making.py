"""Turns the documents that a stage has made into partitions of their own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from codemill._util.arrays import groups_of
from codemill._util.hashing import short_id
from codemill._util.text import line_ends
from codemill.documents import (
    CHANGES,
    DOCUMENT,
    MADE_FROM,
    NOTICE_FILES,
    PARENTS,
    REVISION,
    SPLITS,
    Made,
    Result,
    all_of,
    as_array,
    text_hashes,
)
from codemill.store.layer import Packed, pack

#: What a made document may say of itself, beside the columns that its stage writes.
_OWN = ("path", "language", "commit", "prompt", "task", "conversation")
#: These describe a document's text, so that no other document can inherit them.
NOT_INHERITED = frozenset(
    {"text", "size", "source_sha256", "text_sha256", "encoding", "newlines"}
    | {"prompt", "task", "conversation", PARENTS, CHANGES, REVISION, NOTICE_FILES}
)
_PARTITION_BYTES, _ROW_BYTES = 4_000_000, 500


@dataclass(frozen=True)
class Maker:
    #: Tells this stage's documents from those of every other in the recipe.
    name: str
    inherited: Sequence[str]
    writes: Sequence[str]
    types: Mapping[str, pa.DataType]

    def table(self, made: Sequence[Made], given: pa.Table) -> pa.Table:
        """A row for each. `given` has the inherited columns of the rows that the stage saw."""
        for document in made:
            self._check(document, len(given))
        made = sorted(made, key=lambda document: document.parents[0])
        first_parents = given.take([document.parents[0] for document in made])
        columns: dict[str, Any] = {name: first_parents[name] for name in given.column_names}

        def of_parents(column: str) -> list[list[Any]]:
            values = given[column].to_pylist()
            return [[values[row] for row in document.parents] for document in made]

        numbers = list(_numbered([document.parents[0] for document in made]))
        parents, paths = of_parents("id"), columns["path"].to_pylist()
        texts = pa.array([document.text for document in made], pa.string())
        columns |= {
            "id": [short_id(self.name, ids[0], n) for ids, n in zip(parents, numbers, strict=True)],
            "path": [f"{path}#{n}" for path, n in zip(paths, numbers, strict=True)],
            "license": list(map(all_of, of_parents("license"))),
            "text": texts,
            "size": [len(document.text.encode()) for document in made],
            **dict.fromkeys(("source_sha256", "text_sha256"), text_hashes(texts)),
            "encoding": ["utf-8"] * len(made),
            "newlines": [line_ends(document.text) for document in made],
            PARENTS: pa.array(parents, pa.list_(pa.string())),
            MADE_FROM: _files_behind(made, given),
        }
        if "split" in columns:  # so that no text that is held out reaches a training sample
            splits = (filter(None, own) for own in of_parents("split"))
            columns["split"] = [max(own, key=SPLITS.index, default=None) for own in splits]
        for name in {*_OWN, *self.writes} - {"text"}:
            values = columns.get(name, [None] * len(made))
            values = values if isinstance(values, list) else values.to_pylist()
            pairs = zip(made, values, strict=True)
            columns[name] = [document.columns.get(name, value) for document, value in pairs]
        names = dict.fromkeys([*DOCUMENT.names, *sorted(columns)])
        return pa.table(
            {name: as_array(name, columns[name], self.types.get(name)) for name in names}
        )

    def _check(self, document: Made, rows: int) -> None:
        if not (isinstance(document, Made) and isinstance(document.text, str)):
            raise TypeError("each of `made` must be a Made with a text, such as Made('x', [0])")
        if not (len(document.parents) and all(0 <= row < rows for row in document.parents)):
            raise ValueError(f"the parents of a made document must be some of the {rows} rows")
        if strays := document.columns.keys() - {*_OWN, *self.writes}:
            raise TypeError(
                f"a made document cannot set {min(strays)!r}, only {', '.join(_OWN)} and the "
                "columns in `writes`"
            )


def partitions_of(made: pa.Table) -> Iterator[Packed]:
    sizes = made["size"].to_numpy() + _ROW_BYTES
    for run in groups_of(sizes, _PARTITION_BYTES, 1):
        rows = made.take(list(range(run.start, run.stop)))
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        yield pack(Result(columns, counts={"made": len(rows)}), len(rows), {})


def _files_behind(made: Sequence[Made], given: pa.Table) -> pa.Array:
    rows = given.select({"path", MADE_FROM}.intersection(given.column_names)).to_pylist()
    files = [row.get(MADE_FROM) or [row["path"]] for row in rows]
    paths = (sorted({path for row in own.parents for path in files[row]}) for own in made)
    return pa.array(paths, pa.list_(pa.string()))


def _numbered(parents: Sequence[int]) -> Iterator[str]:
    """Each one's place among those with the same parent, from 1."""
    seen = Counter[int]()
    for parent in parents:
        seen[parent] += 1
        yield str(seen[parent])

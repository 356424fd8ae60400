"""Gives each column of `keep` one type for all partitions, however the rows were cut into those."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from codemill import CodemillError, Context, MapStage, Partition, Result, UsageError
from codemill_stages.ingest.columns.evidence import is_missing
from codemill_stages.ingest.columns.kept import AS_TEXT, AS_TYPED, UNTYPED

# With a leading zero or too many digits it is a code, which a number would change.
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,17})", re.A)
_DECIMAL = re.compile(r"[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?", re.A | re.I)
_TRUTHS = {"true": True, "false": False}
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}

#: The types of a column's values, and those that its untyped cells look like.
Seen = tuple[set[pa.DataType], set[pa.DataType]]


def check_kept(partitions: Sequence[Partition], names: Mapping[str, str]) -> None:
    if not names or not any(map(len, partitions)):
        return
    columns = set[str]().union(*(partition.columns for partition in partitions))
    if absent := [given for name, given in names.items() if AS_TEXT + name not in columns]:
        raise UsageError(
            f"ingest.keep has {absent[0]!r}, but no source has such a column. Check its spelling. "
            "One inside another is written as in `info.stars`."
        )


def with_kept(
    partitions: Sequence[Partition], names: list[str], context: Context
) -> Sequence[Partition]:
    if not names:
        return partitions
    schema = _schema(partitions, names, context).serialize().to_pybytes().hex()
    return context.map(_Typed(types=schema), partitions)


def _schema(partitions: Sequence[Partition], names: list[str], context: Context) -> pa.Schema:
    seen: dict[str, Seen] = {name: (set(), set()) for name in names}
    for found in context.call(partial(_seen_in, own, names) for own in partitions):
        for name, (typed, untyped) in found.items():
            seen[name][0].update(typed)
            seen[name][1].update(untyped)
    return pa.schema([(name, _settled(name, *seen[name])) for name in names])


def _seen_in(partition: Partition, names: Iterable[str]) -> dict[str, Seen]:
    found: dict[str, Seen] = {}
    for name in names:
        table = partition.read([AS_TEXT + name, AS_TYPED + name])
        typed, untyped = found[name] = set(), set()
        if AS_TYPED + name in table.column_names:
            typed.add(table[AS_TYPED + name].type)
        elif table.num_columns:
            for line in table[AS_TEXT + name].drop_null().unique().to_pylist():
                if line.startswith(UNTYPED):
                    untyped.add(_type_of(name, _guessed(line[1:])))
                else:
                    typed.add(_type_of(name, json.loads(line)))
    return found


def _type_of(name: str, value: Any) -> pa.DataType:
    if type(value) is int and abs(value) >= 2**63:
        return pa.float64()
    try:
        return _SCALARS[type(value)] if type(value) in _SCALARS else pa.array([value]).type
    except (pa.ArrowException, OverflowError):
        raise _mixed(name, "a list with values of several types") from None


def _guessed(cell: str) -> Any:
    word = cell.strip()
    if _DECIMAL.fullmatch(word):
        return int(word) if _INTEGER.fullmatch(word) else float(word)
    return None if is_missing(word) else _TRUTHS.get(word.lower(), cell)


def _settled(name: str, typed: set[pa.DataType], untyped: set[pa.DataType]) -> pa.DataType:
    """Cells are text, unless all of them fit the type of the other values."""
    for kinds in (typed | untyped, typed | {pa.string()}):
        if (kind := _common(kinds)) is not None:
            return pa.string() if pa.types.is_null(kind) else kind
    kinds = (typed | untyped) - {pa.null()}
    raise _mixed(name, f"values of the types {' and '.join(sorted(map(str, kinds))[:4])}")


def _common(kinds: set[pa.DataType]) -> pa.DataType | None:
    schemas = [pa.schema([("value", kind)]) for kind in sorted({pa.null(), *kinds}, key=str)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _mixed(name: str, what: str) -> CodemillError:
    return CodemillError(
        f"the column {name!r} has {what}. Give it one type in the sources, or take it out of "
        "ingest.keep."
    )


class _Typed(MapStage):
    #: An Arrow schema, in hex.
    types: str

    def _schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.types)))

    def also_reads(self) -> Sequence[str]:
        names = self._schema().names
        return ["id", *(start + name for name in names for start in (AS_TEXT, AS_TYPED))]

    def also_writes(self) -> Sequence[str]:
        return list(self._schema().names)

    def apply(self, table: pa.Table) -> Result:
        return Result({field.name: _column(table, field) for field in self._schema()})


def _column(table: pa.Table, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    name, kind = field.name, field.type
    if AS_TEXT + name not in table.column_names:
        return pa.nulls(len(table), kind)
    try:
        if AS_TYPED + name in table.column_names:
            return table[AS_TYPED + name].cast(kind)
        return pa.array([_value(line, kind) for line in table[AS_TEXT + name].to_pylist()], kind)
    except (pa.ArrowException, OverflowError):
        raise _mixed(name, f"a value that does not fit {kind}, the type of the others") from None


def _value(line: str | None, kind: pa.DataType) -> Any:
    if line is None:
        return None
    if not line.startswith(UNTYPED):
        value = json.loads(line)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return line[1:]
    else:
        value = _guessed(line[1:])
    return float(value) if value is not None and pa.types.is_floating(kind) else value

"""Gives each column of `keep` one type for all partitions, however the rows were cut into those."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import pyarrow as pa

from codemill import CodemillError, Context, MapStage, Partition, Result, UsageError
from codemill.documents import schema_as_text, schema_from_text
from codemill.toolkit import columns_of
from codemill_stages.ingest.columns.evidence import is_missing
from codemill_stages.ingest.columns.kept import AS_TEXT, AS_TYPED, UNTYPED

# With a leading zero or too many digits it is a code, which a number would change.
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,17})", re.A)
_DECIMAL = re.compile(r"[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?", re.A | re.I)
_TRUTHS = {"true": True, "false": False}
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}

#: Objects with more keys than this among them are kept as JSON, since each row would hold them all.
_MOST_KEYS = 256
_JSON = pa.json_()


@dataclass
class _Seen:
    """What the values of a column are like."""

    #: The types of the values, and those that the untyped cells look like.
    typed: set[pa.DataType] = field(default_factory=set)
    untyped: set[pa.DataType] = field(default_factory=set)
    #: The paths to all the keys in objects of JSON.
    keys: set[tuple[str, ...]] = field(default_factory=set)

    def add(self, line: str) -> None:
        if line.startswith(UNTYPED):
            self.untyped.add(_type_of(_guessed(line[1:])))
        elif len(self.keys) <= _MOST_KEYS:
            self.typed.add(_type_of(value := json.loads(line)))
            self.keys.update(_keys_in(value))

    def update(self, other: Self) -> None:
        if len(self.keys) <= _MOST_KEYS:
            self.typed |= other.typed
            self.untyped |= other.untyped
            self.keys |= other.keys

    def settled(self, name: str) -> pa.DataType:
        """Cells are text, unless all of them fit the type of the other values."""
        if len(self.keys) > _MOST_KEYS or _JSON in self.typed:
            return _JSON
        for kinds in (self.typed | self.untyped, self.typed | {pa.string()}):
            if (kind := _common(kinds)) is not None:
                return (
                    pa.string() if pa.types.is_null(kind) else _JSON if _is_hollow(kind) else kind
                )
        kinds = (self.typed | self.untyped) - {pa.null()}
        if self.keys or any(kind.num_fields for kind in kinds):
            return _JSON
        raise _mixed(name, f"values of the types {' and '.join(sorted(map(str, kinds))[:4])}")


def check_kept(partitions: Sequence[Partition], names: Mapping[str, str]) -> None:
    if not names or not any(map(len, partitions)):
        return
    columns = columns_of(partitions)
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
    seen = {name: _Seen() for name in names}
    for found in context.call(partial(_seen_in, own, names) for own in partitions):
        for name in names:
            seen[name].update(found[name])
    schema = pa.schema([(name, seen[name].settled(name)) for name in names])
    if as_json := [name for name in names if schema.field(name).type == _JSON]:
        context.record(kept_as_json=as_json)
    return context.map(_Typed(types=schema_as_text(schema)), partitions)


def _seen_in(partition: Partition, names: Iterable[str]) -> dict[str, _Seen]:
    found = {name: _Seen() for name in names}
    for name, seen in found.items():
        table = partition.read([AS_TEXT + name, AS_TYPED + name])
        if AS_TYPED + name in table.column_names:
            seen.typed.add(table[AS_TYPED + name].type)
        elif table.num_columns:
            for line in table[AS_TEXT + name].drop_null().unique().to_pylist():
                seen.add(line)
    return found


def _type_of(value: Any) -> pa.DataType:
    """JSON, if no other type holds it exactly."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        return pa.uint64() if 0 < value < 2**64 else _JSON
    try:
        return _SCALARS[type(value)] if type(value) in _SCALARS else pa.array([value]).type
    except (pa.ArrowException, OverflowError):
        return _JSON


def _keys_in(value: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item, above)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*above, key)
        yield from _keys_in(item, (*above, key))


def _is_hollow(kind: pa.DataType) -> bool:
    """Whether it has an object with no keys, which Parquet cannot store."""
    inner = [kind.field(place).type for place in range(kind.num_fields)]
    return (pa.types.is_struct(kind) and not inner) or any(map(_is_hollow, inner))


def _guessed(cell: str) -> Any:
    word = cell.strip()
    if _DECIMAL.fullmatch(word):
        return int(word) if _INTEGER.fullmatch(word) else float(word)
    return None if is_missing(word) else _TRUTHS.get(word.lower(), cell)


def _common(kinds: set[pa.DataType]) -> pa.DataType | None:
    kinds = kinds - {pa.int64()} if pa.uint64() in kinds else kinds  # or Arrow would take int64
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
        return schema_from_text(self.types)

    def also_reads(self) -> Sequence[str]:
        names = self._schema().names
        return ["id", *(start + name for name in names for start in (AS_TEXT, AS_TYPED))]

    def also_writes(self) -> Sequence[str]:
        return list(self._schema().names)

    def apply(self, table: pa.Table) -> Result:
        return Result({column.name: _column(table, column) for column in self._schema()})


def _column(table: pa.Table, column: pa.Field) -> pa.Array | pa.ChunkedArray:
    name, kind = column.name, pa.string() if column.type == _JSON else column.type
    if AS_TEXT + name not in table.column_names:
        return pa.nulls(len(table), kind)
    try:
        if AS_TYPED + name in table.column_names and column.type != _JSON:
            return table[AS_TYPED + name].cast(kind)
        lines = table[AS_TEXT + name].to_pylist()
        return pa.array([_value(line, column.type) for line in lines], kind)
    except (pa.ArrowException, OverflowError):
        raise _mixed(name, f"a value that does not fit {kind}, the type of the others") from None


def _value(line: str | None, kind: pa.DataType) -> Any:
    if line is None:
        return None
    if kind == _JSON:
        return json.dumps(line[1:], ensure_ascii=False) if line.startswith(UNTYPED) else line
    if not line.startswith(UNTYPED):
        value = json.loads(line)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return line[1:]
    else:
        value = _guessed(line[1:])
    if type(value) is int and pa.types.is_floating(kind):
        if float(value) != value:
            raise OverflowError
        return float(value)
    return value

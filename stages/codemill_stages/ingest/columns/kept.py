"""`keep`: finds the user's columns in rows, and stores their values as they were given.

A column's type is known only once every partition is loaded, which is for `kept_types.py`. Until
then each value is a line of JSON, or else `UNTYPED` and the text of a cell.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from codemill.documents import is_carried
from codemill.toolkit import NotTextError, decode, plain_type
from codemill_stages.ingest.columns.evidence import is_null
from codemill_stages.ingest.columns.names import NESTED, BadRowError, as_dict, plain_name

#: They start the names of the columns with those lines, and with the values of a typed source.
AS_TEXT, AS_TYPED = "_text of ", "_typed "
UNTYPED = "~"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_NULL = None, None


def kept_names(keep: Sequence[str | Mapping[str, str]]) -> dict[str, str]:
    """For each column to make, the one that it is in the sources. `meta.url` is called `url`."""
    names: dict[str, str] = {}
    for entry in keep:
        pairs = {entry.rpartition(".")[2]: entry} if isinstance(entry, str) else entry
        for name, given in pairs.items():
            rename = f"Give it another name, as in `keep: [{{source_{name.strip('_')}: {given}}}]`"
            if not (name.strip() and given.strip()):
                raise ValueError("`keep` has an empty name")
            if not is_carried(name):
                raise ValueError(f"`keep` has {name!r}, a name that codemill uses. {rename}")
            if names.setdefault(name, given) != given:
                raise ValueError(f"`keep` has two columns called {name!r}. {rename}")
    return names


def is_kept(key: str, keep: Sequence[str]) -> bool:
    """Whether a source's field is, holds or lies in one of those that are kept."""
    own, places = f"{plain_name(key)}.", (place for given in keep for place in _places(given))
    return any(
        own.startswith(wanted) or wanted.startswith(own)
        for wanted in (f"{plain_name(place)}." for place in places)
    )


class KeptValues:
    """The values of one partition."""

    def __init__(self, names: Mapping[str, str], schema: pa.Schema | None, untyped: bool) -> None:
        self._names, self._untyped = names, untyped
        self._types = {
            name: None if schema is None else _type_in(schema, given)
            for name, given in names.items()
        }
        #: Of the columns that some row has: by row, its line and its value.
        self._found: dict[str, dict[int, tuple[str, Any]]] = {}

    def add_all(
        self, records: Sequence[Mapping[str, Any]], shared: Mapping[str, str]
    ) -> dict[int, BadRowError]:
        """Return what is wrong with any of them."""
        errors = {}
        for row, record in enumerate(records) if self._names else ():
            try:
                self.add(row, record, shared)
            except BadRowError as error:
                errors[row] = error
        return errors

    def add(self, row: int, record: Mapping[str, Any], shared: Mapping[str, str]) -> None:
        """`shared` has what the folders above the file say."""
        for name, given in self._names.items():
            for place in _places(given):
                if found := _find(record, place) or _find(shared, place):
                    key, value = found
                    own = self._found.setdefault(name, {})
                    if not (is_null(value) or value in ({}, _HIVE_NULL)):
                        is_cell = self._untyped if key in record else key in shared
                        own[row] = _line(value, is_cell), value
                        break

    def columns(self, rows: int, dropped: Mapping[int, Any]) -> dict[str, pa.Array]:
        columns = {}
        for name, own in self._found.items():
            pairs = [_NULL if row in dropped else own.get(row, _NULL) for row in range(rows)]
            columns[AS_TEXT + name] = pa.array([line for line, _ in pairs], pa.large_string())
            if (kind := self._types[name]) is not None:
                columns[AS_TYPED + name] = pa.array([value for _, value in pairs], kind)
        return columns


def _places(given: str) -> list[str]:
    return [given, *(f"{outer}.{given}" for outer in NESTED)]


def _find(record: Mapping[str, Any], name: str) -> tuple[str | None, Any] | None:
    """Its key, unless it lies deeper, and its value."""
    if name in record:
        return name, record[name]
    wanted = plain_name(name)
    for key, value in record.items():
        if (plain := plain_name(key)) == wanted:
            return key, value
        if wanted.startswith(f"{plain}."):
            inner = as_dict(value)
            if isinstance(inner, dict) and (found := _find(inner, wanted[len(plain) + 1 :])):
                return None, found[1]
    return None


def _type_in(schema: pa.Schema, given: str) -> pa.DataType | None:
    fields = {plain_name(name): kind for name, kind in _flat(schema, "")}
    kind = next((fields[key] for key in map(plain_name, _places(given)) if key in fields), None)
    if kind is None or holds_json(kind):
        return None
    kind = plain_type(kind)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def holds_json(kind: pa.DataType) -> bool:
    """Whether any part of it is Arrow's JSON, which `datasets` takes for values of mixed types."""
    inner = (kind.field(place).type for place in range(kind.num_fields))
    return isinstance(kind, pa.JsonType) or any(map(holds_json, inner))


def _flat(fields: Iterable[pa.Field], prefix: str) -> Iterable[tuple[str, pa.DataType]]:
    for field in fields:
        yield prefix + field.name, field.type
        if pa.types.is_struct(field.type):
            yield from _flat(field.type, f"{prefix}{field.name}.")


def _line(value: Any, is_cell: bool) -> str:
    if is_cell and isinstance(value, bytes):
        try:
            value = decode(value).text
        except NotTextError as error:
            raise BadRowError(f"a cell that is kept is not text: {error}") from None
    line = UNTYPED + value if is_cell else json.dumps(value, ensure_ascii=False, default=str)
    return line.encode(errors="replace").decode()

"""The user's columns: those from `ingest.keep`, and what stages write beyond codemill's own."""

from collections.abc import Sequence

import pyarrow as pa

from codemill.errors import CodemillError
from codemill.store.partition import Partition


def carried_schema(partitions: Sequence[Partition]) -> pa.Schema:
    """In order of name, each with a type that holds its values in all partitions."""
    stored = dict.fromkeys(
        next(layer for layer in reversed(it.layers) if name in layer.types).types[name]
        for it in partitions
        for name in {name for layer in it.layers for name in layer.types}
    )
    schemas = [pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(it))) for it in sorted(stored)]
    try:
        schema = pa.unify_schemas([pa.schema([]), *schemas], promote_options="permissive")
    except pa.ArrowException as error:
        raise CodemillError(
            f"a column has values of two types ({error}). Give it one type in the sources, or "
            "in the `writes` of the stage that makes it."
        ) from None
    return pa.schema(sorted(schema, key=lambda field: field.name))


def read_carried(partition: Partition, schema: pa.Schema) -> dict[str, pa.ChunkedArray]:
    """Those columns with those types, and with nulls for one that the partition lacks."""
    table, nulls = partition.read(schema.names), pa.chunked_array([pa.nulls(len(partition))])
    return {
        it.name: (table[it.name] if it.name in table.column_names else nulls).cast(it.type)
        for it in schema
    }

"""The user's columns: those from `ingest.keep`, and what stages write beyond codemill's own."""

from collections.abc import Sequence

import pyarrow as pa

from codemill.documents import is_carried, schema_from_text
from codemill.errors import CodemillError
from codemill.store.partition import Partition


def carried_schema(partitions: Sequence[Partition]) -> pa.Schema:
    """In order of name, each with a type that holds its values in all partitions."""
    fields = set[pa.Field]()
    for partition in partitions:
        layers = (layer for layer in partition.layers if any(map(is_carried, layer.columns)))
        latest = {
            field.name: field
            for layer in layers
            for field in schema_from_text(layer.entry.meta["types"])
        }
        fields.update(latest.values())
    schemas = [pa.schema([field]) for field in sorted(fields, key=str)]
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
    # Not `column_or_nulls`: if it lacks them all, the table has no length.
    table, nulls = partition.read(schema.names), pa.chunked_array([pa.nulls(len(partition))])
    return {
        name: (table[name] if name in table.column_names else nulls).cast(kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    }

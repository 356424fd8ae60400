"""The columns of the index. Those of the ledger are in `codemill.documents`."""

import re

import pyarrow as pa

from codemill._util.arrays import plain_type
from codemill.documents import DOCUMENT, IDENTITY
from codemill.errors import CodemillError

_FACTS = (*IDENTITY, "license", "go_version", "vendored", "generated", "text_sha256")
#: The columns of the index that come from the document. The rest say where a segment is.
INDEX_FACTS = (*_FACTS, "text_bytes")

#: A row for each segment: a run of one document's tokens in one shard.
INDEX = pa.schema(
    [
        *map(DOCUMENT.field, _FACTS),
        ("text_bytes", pa.int64()),
        ("copy", pa.int64()),  # above 0 for what `mix` repeats
        ("split", pa.string()),
        ("shard", pa.int64()),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("document_offset", pa.int64()),
        ("loss_start", pa.int64()),  # within the document; above 0 for a prompt and code sample
        ("opens", pa.bool_()),  # false where it goes on from the repository's previous file
        ("fim", pa.bool_()),  # whether it is a fill-in-the-middle example
    ]
)

#: A version with conversations has this column too: within the document, the start and end of each
#: run of learned ids, in turn. Where it is null, all from `loss_start` on are learned.
LOSS_RANGES = pa.field("loss_ranges", pa.list_(pa.int64()))

#: The index of a version without tokens has a row for each document.
DOCUMENT_INDEX = pa.schema(map(DOCUMENT.field, _FACTS))

INDEX_PLACES = INDEX.names[len(INDEX_FACTS) :]

OWN = "own_"


def with_carried(index: pa.Schema, carried: pa.Schema) -> pa.Schema:
    """With the user's columns last. A name that the index has already gets `OWN` before it."""
    for name in ("copy", "templated") if LOSS_RANGES.name in index.names else ("copy",):
        if {name, OWN + name} <= set(carried.names):
            raise CodemillError(f"the column {name} may become {OWN}{name}. Rename one of the two.")
    names = (OWN + name if is_taken(name) else name for name in carried.names)
    return pa.schema([*index, *zip(names, map(plain_type, carried.types), strict=True)])


def is_taken(name: str) -> bool:
    """`own_length` is taken too, by the user's `length`. `own_copy` is never named back."""
    return name == "copy" or re.sub(f"^({OWN})+", "", name) in set(INDEX.names) - {"copy"}


def carried_in(index: pa.Schema) -> list[str]:
    """The user's columns in a stored index."""
    return [name for name in index.names if name not in (*INDEX.names, LOSS_RANGES.name, "copies")]

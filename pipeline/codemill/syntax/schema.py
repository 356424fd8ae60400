"""The column that `tag` writes. It is apart from `spans.py`, which must not import Arrow."""

import pyarrow as pa

#: Null stands for an untagged document.
SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32()), ("kind", pa.string())]))

"""`notices.parquet`: the licence and NOTICE files that speak for a version's documents."""

import pyarrow as pa

from codemill.dataset.reader import Dataset, table_of
from codemill.dataset.tables.scanning import Scan
from codemill.version_files import NOTICES_FILE

#: A notice speaks for its `folder`, which is empty for the whole repository, and all below that.
NOTICES = pa.schema(
    [(name, pa.string()) for name in ("source", "repo", "commit", "folder", "path", "text")]
)


def notices_of(dataset: Dataset) -> Scan:
    return table_of(dataset, NOTICES_FILE)

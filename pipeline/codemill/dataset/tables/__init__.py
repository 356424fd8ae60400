"""The index and the ledger of a version: Parquet files whose bytes depend on their rows alone."""

from codemill.dataset.tables.schemas import INDEX_FILE as INDEX_FILE
from codemill.dataset.tables.shelved import batches as batches

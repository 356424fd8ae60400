"""The index and the ledger of a version: Parquet files whose bytes depend on their rows alone."""

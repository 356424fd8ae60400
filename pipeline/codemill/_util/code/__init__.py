"""The code behind a stage or a reader, as digests for its cache key."""

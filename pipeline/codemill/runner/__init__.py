"""Runs stages over partitions: the cache, the executors and the progress display."""

"""All that knows where bytes lie: the cache, partitions, and the folders of a run."""

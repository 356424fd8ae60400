"""Finished work on disk: the cache, and partitions as references into it."""

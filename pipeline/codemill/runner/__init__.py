"""Runs stages over partitions: tasks, executors and progress."""

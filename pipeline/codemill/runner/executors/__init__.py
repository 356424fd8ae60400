"""Where tasks run: in worker processes, on a Ray cluster, or in this process."""

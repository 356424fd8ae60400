"""Settings for the processes that codemill owns: its workers and its command line."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

WORKER_ENVIRONMENT = {
    # One worker to a core. Native thread pools on top of that would only fight each other.
    "FASTOKENS_BPE_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Each task needs the same few large buffers. glibc would give them back to the system, and
    # fault them in again page by page.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def usable_cores() -> int:
    """The cores that this process may use: its affinity, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores or 1, -(-quota // period))
    return cores or 1


@contextmanager
def native_threads(count: int) -> Iterator[None]:
    """In a worker, let a Rust library that starts its threads within the block have more."""
    limit = os.environ.get("RAYON_NUM_THREADS")
    if limit is None:  # no worker, so it takes every core as it is
        yield
        return
    os.environ["RAYON_NUM_THREADS"] = str(min(count, usable_cores()))
    try:
        yield
    finally:
        os.environ["RAYON_NUM_THREADS"] = limit


def collect_rarely() -> None:
    """Imports and stages make many small objects, and hardly any cycles."""
    gc.set_threshold(500_000)

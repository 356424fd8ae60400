"""Settings for the processes that codemill owns: its workers and its command line."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_WORKER_BYTES = 600_000_000  # at its peak, with the child that parses for it

WORKER_ENVIRONMENT = {
    # One worker to a core. Native thread pools on top of that would only fight each other.
    "FASTOKENS_BPE_THREADS": "1",
    "GOMAXPROCS": "1",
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


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """What these files say in this process's control group and in those above it, if limited."""
    groups = [_CGROUPS]
    with suppress(OSError):
        for line in _OWN_CGROUP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 1 has a tree for each list of controllers, and often a link for each one.
            for root in (_CGROUPS / name for name in {controllers, *controllers.split(",")}):
                groups += (root / str(up).lstrip("/") for up in (Path(path), *Path(path).parents))
    for group in groups:
        with suppress(OSError, ValueError):  # "max" stands for no limit, and so does -1
            numbers = [int(word) for name in names for word in (group / name).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def usable_cores() -> int:
    """The cores that this process may use: its affinity, within its control group's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (*_cgroup_limits("cpu.max"), *_cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([cores or 1, *(-(-quota // period) for quota, period in quotas)])


def default_workers() -> int:
    """One for each core, as far as memory goes. The main process needs about as much as one."""
    limits = (*_cgroup_limits("memory.max"), *_cgroup_limits("memory.limit_in_bytes"))
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    memory = min([installed, *(limit for (limit,) in limits)])
    return max(min(usable_cores(), memory // _WORKER_BYTES - 1), 1)


def keep_freed_memory() -> None:
    """Apply the settings for `malloc` above, in a process that was started without them."""
    with suppress(AttributeError):  # it is not glibc
        for parameter, name in ((-3, "MALLOC_MMAP_THRESHOLD_"), (-1, "MALLOC_TRIM_THRESHOLD_")):
            ctypes.CDLL(None).mallopt(parameter, int(WORKER_ENVIRONMENT[name]))


def collect_rarely() -> None:
    """Imports and stages make many small objects, and hardly any cycles."""
    gc.set_threshold(500_000)

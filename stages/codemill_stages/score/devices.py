"""Chooses where models run, and lets the many workers of a machine take turns at its GPUs."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from codemill import UsageError

CPU = "cpu"


def device_name(wanted: str) -> str:
    """`cpu`, or the kind of GPU, such as `NVIDIA H100`."""
    import torch

    if wanted != CPU and torch.cuda.is_available():
        return str(torch.cuda.get_device_name(_own_gpu()))
    if wanted == "cuda":
        raise UsageError("score finds no GPU. Install PyTorch for CUDA, or set `device: cpu`.")
    return CPU


@contextmanager
def turn_at(name: str) -> Iterator[str]:
    """Gives PyTorch's name of the device. A GPU holds one worker's model at a time."""
    import torch

    if name == CPU:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # as in a worker: the order of sums depends on it
        try:
            yield CPU
        finally:
            torch.set_num_threads(threads)
        return
    gpu = _own_gpu()
    with _shared_file(str(torch.cuda.get_device_properties(gpu).uuid)).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with torch.cuda.device(gpu):
            try:
                yield f"cuda:{gpu}"
            finally:
                torch.cuda.empty_cache()


@cache
def _own_gpu() -> int:
    """Workers get the GPUs in turn, and each stays with one, since using any costs memory there."""
    import torch

    with _shared_file("tickets").open("ab", buffering=0) as tickets:
        tickets.write(b".")
        return int(tickets.tell() % torch.cuda.device_count())


def _shared_file(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"codemill-{os.getuid()}-gpu-{name}")

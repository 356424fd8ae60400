"""What a command costs, and an estimate of its time on more cores than there are. Linux only.

    python scripts/measuring.py 16 codemill build 'repos/*' -o out --workers 16

The kernel counts, for every thread, the time that it ran and the time that it stood ready with no
core. Their sum over a moment, divided by the moment's length, is how many threads wanted to run. A
larger machine would do that moment's work so many times at once, up to its number of cores. The
estimate knows nothing of memory bandwidth or of disks, so a real machine is slower.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

MOMENT = 0.1  # seconds


class Cost(NamedTuple):
    seconds: float
    #: Of all its processes, and of the first alone.
    cpu: float
    main_cpu: float
    #: Seconds on the larger machine, and the most resident bytes in one worker, if it is watched.
    estimate: float
    worker_memory: int
    main_memory: int
    output: str


class _Watch:
    def __init__(self, pid, cores):
        self.main, self.cores = psutil.Process(pid), cores
        self.counts, self.since = {}, time.perf_counter()
        self.estimate, self.worker_memory, self.main_memory = 0.0, 0, 0

    def sample(self):
        ran = ready = 0
        for process in (self.main, *self.main.children(recursive=True)):
            with suppress(OSError, psutil.Error):  # it has just ended
                if process != self.main:
                    self.worker_memory = max(self.worker_memory, process.memory_info().rss)
                else:
                    self.main_memory = max(self.main_memory, process.memory_info().rss)
                for thread in Path(f"/proc/{process.pid}/task").iterdir():
                    now = [int(it) / 1e9 for it in (thread / "schedstat").read_text().split()[:2]]
                    before = self.counts.get(thread, (0, 0))
                    ran, ready = ran + now[0] - before[0], ready + now[1] - before[1]
                    self.counts[thread] = now
        moment = time.perf_counter() - self.since
        self.since += moment
        self.estimate += ran / min((ran + ready) / moment, self.cores) if ran else moment


def measure(command, cores=None, env=None, each_moment=None):
    """With `cores`, the command is watched as it runs, which costs a little time."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        run = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=env)
        watch = _Watch(run.pid, cores)
        # Its times can be read only until it is reaped.
        while not os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG * bool(cores)):
            time.sleep(MOMENT)
            watch.sample()
            if each_moment:
                each_moment()
        seconds, times = time.perf_counter() - started, watch.main.cpu_times()
        output.seek(0), errors.seek(0)
        if run.wait():
            sys.exit(f"{' '.join(run.args)} failed:\n{errors.read()[-3000:]}")
        own = times.user + times.system
        cpu = own + times.children_user + times.children_system
        peaks = watch.worker_memory, watch.main_memory
        return Cost(seconds, cpu, own, watch.estimate, *peaks, output.read())


if __name__ == "__main__":
    cost = measure(sys.argv[2:], cores=int(sys.argv[1]))
    print(
        f"{cost.seconds:.1f} s here, an estimated {cost.estimate:.1f} s on {sys.argv[1]} cores. "
        f"{cost.cpu:.1f} CPU-seconds, {cost.main_cpu:.1f} of them in the main process. "
        f"The largest worker held {cost.worker_memory / 1e6:.0f} MB."
    )

"""Runs the default recipe at growing sizes, and prints time, peak memory and peak disk use.

    python scripts/scale.py copies 1 10           times the reference corpus
    python scripts/scale.py files 100000 1000000  small files, twenty in each repository
    python scripts/scale.py twins 100000 1000000  the same in near-copies: dedup's worst case

Further arguments go to `codemill build`. It needs Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import corpus
from workloads import KINDS, evict, generated, size_of


def disk_use(output):
    """Of the cache and the temporary files, less the version that is being written."""
    total, cache = 0, output.with_name(f".{output.name}.codemill")
    for path in (*cache.glob("entries/*/*"), *cache.glob("work/*/*/scratch/*")):
        with suppress(OSError):
            total += path.stat().st_size
    return total


def measure(sources, output, extra):
    evict(sources)
    command = [sys.executable, "-m", "codemill", "build", sources / "*", "-o", output]
    started, memory, main_memory, disk, polls = time.perf_counter(), 0, 0, 0, 0
    extra = ["--workers", "2", "--json", *extra]
    with psutil.Popen([*command, *extra], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                main, *workers = (it.memory_info() for it in (run, *run.children(recursive=True)))
                memory = max(memory, sum(it.rss for it in (main, *workers)))
                main_memory = max(main_memory, main.rss - main.shared)  # less the mapped files
            if (polls := polls + 1) % 10 == 0:
                disk = max(disk, disk_use(output))
            time.sleep(0.05)
        return json.load(run.stdout), time.perf_counter() - started, memory, main_memory, disk


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--corpus", type=Path, default=corpus.DEFAULT)
    arguments, for_codemill = parser.parse_known_args()
    root = corpus.ensure(arguments.corpus)
    print(
        f"| {arguments.kind} | source MB | documents | tokens | seconds "
        f"| peak MB, all processes | main process's own | cache and temporary MB |\n|{' --- |' * 8}"
    )
    for count in arguments.counts:
        sources = generated(root, arguments.kind, count)
        with tempfile.TemporaryDirectory(dir=root) as output:
            result, seconds, *peaks = measure(sources, Path(output), for_codemill)
        cells = [
            count,
            size_of(sources) / 1e6,
            result["documents"],
            result["tokens"],
            seconds,
            *(it / 1e6 for it in peaks),
        ]
        print(f"| {' | '.join(f'{cell:,.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()

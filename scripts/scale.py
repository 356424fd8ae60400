"""Runs the default recipe at growing sizes, and prints what grows with them.

    python scripts/scale.py copies 1 10             times the reference corpus
    python scripts/scale.py files 100000 1000000    small files, twenty in each repository
    python scripts/scale.py functions 100000        rows of JSONL with one function each
    python scripts/scale.py twins 100000 1000000    files in near-copies: dedup's worst case

Further arguments go to `codemill build`. It needs Linux.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import corpus
from measuring import measure
from workloads import KINDS, evict, generated, size_of


def row(sources, folder, extra):
    output, before = folder / "out", shutil.disk_usage(folder).used
    command = [sys.executable, "-m", "codemill", "build", sources / "*", "-o", output, "--json"]
    disk = []
    evict(sources)
    cost = measure(
        [*command, "--workers", 2, *extra],
        cores=2,
        each_moment=lambda: disk.append(shutil.disk_usage(folder).used - before),
    )
    result = json.loads(cost.output)
    return {
        "source MB": size_of(sources) / 1e6,
        "documents": result["documents"],
        "partitions": result["stages"][0]["tasks_run"],
        "tasks": sum(stage["tasks_run"] for stage in result["stages"]),
        "cache files": len(list(folder.glob(".out.codemill/entries/*/*"))),
        "version files": sum(path.is_file() for path in Path(result["path"]).rglob("*")),
        "seconds": cost.seconds,
        "main CPU-s": cost.main_cpu,
        "main MB": cost.main_memory / 1e6,
        "largest worker MB": cost.worker_memory / 1e6,
        "peak disk MB": max(disk) / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--corpus", type=Path, default=corpus.DEFAULT)
    arguments, for_codemill = parser.parse_known_args()
    root = corpus.ensure(arguments.corpus)
    for count in arguments.counts:
        sources = generated(root, arguments.kind, count)
        with tempfile.TemporaryDirectory(dir=root) as folder:
            cells = {arguments.kind: count} | row(sources, Path(folder), for_codemill)
        if count == arguments.counts[0]:
            print(f"| {' | '.join(cells)} |\n|{' --- |' * len(cells)}")
        shown = (f"{value:,.{int(name == 'main CPU-s')}f}" for name, value in cells.items())
        print(f"| {' | '.join(shown)} |", flush=True)


if __name__ == "__main__":
    main()

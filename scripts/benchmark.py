"""Times codemill and its peers side by side, and prints the tables of docs/benchmarks.md.

    make benchmark        # or: python scripts/benchmark.py [--corpus FOLDER] [--only JOB...]

Every job is a whole process with an empty cache, on the same documents and cores. The jobs take
turns, so that a slow minute hits them all, and each figure is a median.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import codemill
import codemill_stages
import corpus
from peers import GPT2

CODEMILL = [sys.executable, "-m", "codemill"]
PEER = [sys.executable, str(Path(__file__).with_name("peers.py"))]

#: What is compared: its name, the job above and the job below the line, and the target.
RATIOS = [
    ("JSONL to GPT-2 shards: datatrove / codemill", "datatrove", "gpt2", "at least", 10),
    ("the same with dedup", "datatrove_dedup", "gpt2_dedup", "at least", 10),
    ("JSONL to GPT-2 shards: `datasets.map` / codemill", "datasets_map", "gpt2", "", None),
    ("default recipe, tokenizer given / bare parse", "given", "bare_parse", "at most", 2.2),
    ("default recipe, training included / bare parse", "default", "bare_parse", "at most", 3.2),
    ("one worker / two, tokenizer given", "one_worker", "given", "at least", 1.7),
    ("full corpus, tokenizer given: one file edited / cold", "edited", "cold", "at most", 0.33),
    ("the same: one repository added / cold", "added", "cold", "at most", 0.33),
]
TIMES = [("full corpus, nothing changed", "unchanged", 2), ("`codemill --help`", "help", 0.3)]


def row(*cells):
    return f"| {' | '.join(cell or '' for cell in cells)} |"


class Bench:
    def __init__(self, root, scratch, workers, only):
        self.root, self.scratch, self.workers, self.only = root, scratch, workers, only
        self.seconds, self.stages = defaultdict(list), defaultdict(lambda: defaultdict(list))

    def time(self, job, command):
        if self.only and job not in self.only:
            return
        os.sync()  # so that no job pays for writing out the previous one's files
        started = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        self.seconds[job].append(time.perf_counter() - started)
        if done.returncode:
            sys.exit(f"{job} failed:\n{done.stderr[-3000:]}")
        for stage in json.loads(done.stdout)["stages"] if "--json" in command else ():
            self.stages[job][stage["name"]].append(stage["seconds"])
        print(f"{job}: {self.seconds[job][-1]:.2f} s", file=sys.stderr)

    def empty(self):
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        return self.scratch / "out"

    def mill(self, job, *arguments, cold=True, workers=None):
        output = self.empty() if cold else self.scratch / "out"
        flags = ["-o", output, "--json", "--workers", workers or self.workers]
        self.time(job, [*CODEMILL, *arguments, *flags])

    def peer(self, job, source):
        self.time(job, [*PEER, job, self.root / source, self.empty(), self.workers])

    def gpt2(self, job, *first):
        stages = [*first, {"encode": {"tokenizer": GPT2}}, "shard"]
        recipe = self.scratch / "recipe.yaml"
        recipe.write_text(json.dumps({"sources": [str(self.root / "jsonl/*")], "stages": stages}))
        self.mill(job, "run", recipe)

    def round(self):
        subset, given = self.root / "subset/*", ["--tokenizer", self.scratch / "tokenizer"]
        self.peer("datatrove", "jsonl")
        self.gpt2("gpt2")
        self.peer("datasets_map", "jsonl")
        self.peer("datatrove_dedup", "jsonl")
        self.gpt2("gpt2_dedup", "dedup")
        self.mill("default", "build", subset)
        self.peer("bare_parse", "subset")
        self.mill("given", "build", subset, *given)
        self.mill("one_worker", "build", subset, *given, workers=1)
        self.time("help", [*CODEMILL, "--help"])

        # Hard links make a copy that can be changed, as long as files are replaced and not edited.
        copy = self.scratch / "full"
        shutil.rmtree(copy, ignore_errors=True)
        subprocess.run(["cp", "-al", self.root / "full", copy], check=True)
        (copy / "py-rich").rename(held_back := self.scratch / "py-rich")
        self.mill("cold", "build", copy / "*", *given)
        text = (edited := copy / "py-django/django/shortcuts.py").read_text()
        edited.unlink()
        edited.write_text(text + "\nEDITED = True\n")
        self.mill("edited", "build", copy / "*", *given, cold=False)
        held_back.rename(copy / "py-rich")
        self.mill("added", "build", copy / "*", *given, cold=False)
        for _ in range(3):  # so short that a single slow second would decide it
            self.mill("unchanged", "build", copy / "*", *given, cold=False)

    def print(self):
        took = {job: median(values) for job, values in self.seconds.items()}
        missed = []
        print("| work | seconds | ratio |\n| --- | --- | --- |")
        for name, above, below, side, target in RATIOS:
            if above in took and below in took:
                ratio = took[above] / took[below]
                print(row(name, f"{took[above]:.1f} / {took[below]:.1f}", f"{ratio:.2f}"))
                if target and (ratio >= target) != (side == "at least"):
                    missed.append(f"{name} should be {side} {target}")
        for name, job, limit in TIMES:
            if job in took:
                print(row(name, f"{took[job]:.2f}", ""))
                if took[job] >= limit:
                    missed.append(f"{name} should take under {limit} s")
        jobs = [job for job in ("gpt2", "gpt2_dedup", "given", "default") if job in self.stages]
        print(f"\n| seconds in | {' | '.join(jobs)} |\n|{' --- |' * (len(jobs) + 1)}")
        for stage in dict.fromkeys(name for job in reversed(jobs) for name in self.stages[job]):
            cells = (
                f"{median(it):.1f}" if (it := self.stages[job].get(stage)) else "" for job in jobs
            )
            print(f"| {stage} | {' | '.join(cells)} |")
        for target in missed:
            print(f"Missed: {target}.", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--corpus", type=Path, default=corpus.DEFAULT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", nargs="+", metavar="JOB", help="as named in RATIOS and TIMES")
    arguments = parser.parse_args()
    root = corpus.ensure(arguments.corpus)
    for package in (codemill, codemill_stages):  # as an installed package would be
        compileall.compile_dir(package.__path__[0], quiet=1)
    codemill.CodeTokenizer.load(GPT2)  # so that no job pays for the download
    with tempfile.TemporaryDirectory(dir=root) as name:
        bench = Bench(root, Path(name), arguments.workers, arguments.only)
        trained = codemill.build(root / "subset/*", bench.empty(), progress=False)
        trained.tokenizer.save(bench.scratch / "tokenizer")
        for _ in range(arguments.rounds):
            bench.round()
        bench.print()


if __name__ == "__main__":
    main()

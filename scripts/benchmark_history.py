"""What `history` costs beside `git log -p`, and whether its memory grows with the commits.

    python scripts/benchmark_history.py [REPOSITORY...]

By default it reads this project's own history. The cost is the CPU time of a run that reads the
commits and the files on both sides of each, less that of a run that reads the newest files alone.
It also replays some samples of each style with git.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import codemill
from histories import History, cleaned, git, replays
from measuring import measure

#: Takes the place of `edits`, so that the revisions are read and nothing is made of them.
DISCARD = """
from codemill import Drop, MapStage, Result
from codemill.documents import CHANGES
from codemill_stages._shared.commits import CommitStage

class Discard(MapStage, CommitStage):
    reads, may_read = ("id",), (CHANGES,)

    def apply(self, table):
        return Result(drops=self.spent(table, {}))
"""


def run(scratch, repositories, stages, history=True, **how):
    shutil.rmtree(scratch / "run", ignore_errors=True)
    sources = [{"path": str(repository), "history": history} for repository in repositories]
    recipe = {"sources": sources, "stages": stages}
    (scratch / "recipe.yaml").write_text(json.dumps(recipe))
    command = [sys.executable, "-m", "codemill", "run", scratch / "recipe.yaml", "--workers", 1]
    return measure([*command, "-o", scratch / "run/out"], **how)


def speed(scratch, repositories, rounds):
    (scratch / "discard.py").write_text(DISCARD)
    logs = [["git", "-C", own, "log", "-p", "--output=/dev/null"] for own in repositories]
    stages, times = ["discard:Discard", "write"], []
    for _ in range(rounds):  # git runs before and after, so that a slow minute hits both sides
        before = sum(measure(command).cpu for command in logs)
        files, commits = (run(scratch, repositories, stages, on).cpu for on in (False, True))
        times.append((commits - files, (before + sum(measure(own).cpu for own in logs)) / 2))
    ours, log = map(median, zip(*times, strict=True))
    ratios = [round(own / theirs, 2) for own, theirs in times]
    count = sum(int(git(own, "rev-list", "--count", "HEAD")) for own in repositories)
    print(f"{count:,} commits: {ours:.2f} / {log:.2f} CPU-s = {ours / log:.2f}; rounds: {ratios}")


def replay(scratch, repository, count):
    for style in ("search_replace", "diff", "next_edit"):
        run(scratch, [repository], [{"edits": {"style": style, "files": False}}, "write"])
        samples = list(codemill.texts(scratch / "run/out"))
        drawn = random.Random(0).sample(samples, min(count, len(samples)))
        wrong = [own["commit"] for own in drawn if not replays(repository, own, cleaned)]
        print(
            f"{repository.name}, {style}: {len(samples):,} samples; of {len(drawn)}, {wrong} fail"
        )


def memory(scratch, commits):
    """Each commit changes a line in one of 200 files."""
    history, chance = History(scratch / f"made-{commits}.git"), random.Random(0)
    files = [[f"value_{file}_{line} = {line}\n" for line in range(200)] for file in range(200)]
    for number in range(commits):
        lines = files[file := chance.randrange(200)]
        lines[chance.randrange(200)] = f"changed_{number} = {chance.random()}\n"
        history.commit(f"Change value {number}", {f"d{file % 10}/m{file}.py": "".join(lines)})
    history.write()
    write = {"write": {"max_bytes": 2_000_000}}  # a worker holds one such file
    cost = run(scratch, [history.folder], ["dedup", "edits", write], cores=1)
    main, worker = cost.main_memory / 1e6, cost.worker_memory / 1e6
    print(f"{commits:,} commits: {main:.0f} MB in the main process, {worker:.0f} MB in a worker")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repositories", nargs="*", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--replays", type=int, default=200, help="samples of each style")
    parser.add_argument("--commits", type=int, default=2000, help="and then ten times as many")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        repositories = [*map(Path.resolve, arguments.repositories)]
        if arguments.rounds:
            speed(Path(name), repositories, arguments.rounds)
        for repository in repositories if arguments.replays else ():
            replay(Path(name), repository, arguments.replays)
        for commits in filter(None, (arguments.commits, 10 * arguments.commits)):
            memory(Path(name), commits)


if __name__ == "__main__":
    main()

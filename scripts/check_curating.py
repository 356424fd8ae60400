"""Runs the commands of docs/curating.md on a tenth of the corpus and on all of it. Linux only.

    python scripts/check_curating.py [FOLDER]

It prints the CPU time and the peak memory of each, with one worker and with no model. A tenth of
the files are June's, which also has as many near-copies of May's. Stars are drawn at random.
"""

import random
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import corpus
from measuring import measure

GUIDE = Path(__file__).parent.parent / "docs/curating.md"
BLOCK = re.compile(r"(?<!-->\n)^```(sh|yaml)\n(.*?)^```", re.M | re.S)


def rows_in(root):
    for path, _, text in corpus.source_files(root):
        repo, _, inner = str(path.relative_to(root)).partition("/")
        yield {
            "content": text,
            "max_stars_repo_name": f"first/{repo}",
            "max_stars_repo_path": inner,
            "max_stars_count": random.Random(inner).randrange(40),
        }


def save_months(rows):
    june, may = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    june += [
        it | {"max_stars_repo_name": "fork/all", "content": it["content"] + "\nfork\n"}
        for it in may[: len(june)]
    ]
    for month, own in (("may", may), ("june", june)):
        (folder := Path("stack", month, "data")).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(own), folder / "train.parquet", row_group_size=1000)


def steps():
    """Each command that is measured, once the files that it needs are there."""
    for kind, text in BLOCK.findall(GUIDE.read_text()):
        if kind == "yaml":
            Path(text.split()[1]).write_text(text)
            continue
        for line in text.splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            if program != "codemill":
                subprocess.run(line, shell=True, check=True)
            elif command != "why":
                yield [command, *arguments, *["--workers", "1"] * (command == "run")]


def costs(rows):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        save_months(rows)
        return {
            " ".join([*it[:2], *it[-3:-2] * (it[0] == "run")]): measure(
                [sys.executable, "-m", "codemill", *it], cores=1
            )
            for it in steps()
        }


def main(root):
    random.Random(0).shuffle(rows := list(rows_in(root)))
    parts = rows[: len(rows) // 10], rows
    sizes = (f"{sum(len(it['content']) for it in part) / 1e6:.0f} MB" for part in parts)
    print(f"| on {' and '.join(sizes)} | CPU seconds | main process, MB | worker, MB |")
    print("| --- " * 4 + "|")
    small, large = map(costs, parts)
    for name in small:
        a, b = small[name], large[name]
        cells = [
            f"{a.cpu:.1f}, {b.cpu:.1f}",
            f"{a.main_memory / 1e6:.0f}, {b.main_memory / 1e6:.0f}",
            f"{a.worker_memory / 1e6:.0f}, {b.worker_memory / 1e6:.0f}",
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else corpus.ensure() / "subset")

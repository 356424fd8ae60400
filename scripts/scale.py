"""Runs the default recipe at growing sizes, and prints time, peak memory and peak disk use.

    python scripts/scale.py copies 1 10           times the reference corpus
    python scripts/scale.py files 100000 1000000  small files, twenty in each repository
    python scripts/scale.py twins 100000 1000000  the same in near-copies: dedup's worst case

Further arguments go to `codemill build`.

Each copy has its own substitution of the lower-case letters in every word but the keywords, so
it parses as the original does and dedup finds nothing in common. It needs Linux.
"""

import argparse
import json
import os
import random
import re
import string
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import corpus
from codemill.syntax.languages import LANGUAGES

KEYWORDS = {word for language in LANGUAGES.values() for word in language.words.split()} | {
    "generated",
    "Code",
}
WORD = re.compile(r"(?<![\\\w])([A-Za-z_]\w{2,})")
SHAPES = {
    "py": 'def {0}({1}, {2}):\n    """Return {3} of {1}."""\n'
    "    if {1} > {2}:\n        return {3}({1})\n    return {2} + {4}\n\n\n",
    "go": "// {0} returns {3}.\nfunc {0}({1}, {2} int) int {{\n"
    "\tif {1} > {2} {{\n\t\treturn {3}({1})\n\t}}\n\treturn {2} + {4}\n}}\n\n",
    "js": "function {0}({1}, {2}) {{\n"
    "  if ({1} > {2}) {{\n    return {3}({1});\n  }}\n  return {2} + {4};\n}}\n\n",
}


def copies(root, count):
    for path, _, text in corpus.source_files(root / "full"):
        parts, name = WORD.split(text), path.relative_to(root / "full")
        for copy in range(count):
            letters = "".join(random.Random(copy).sample(string.ascii_lowercase, 26))
            table = str.maketrans(string.ascii_lowercase, letters) if copy else {}
            renamed = parts.copy()
            renamed[1::2] = [
                word if word in KEYWORDS else word.translate(table) for word in parts[1::2]
            ]
            yield f"{copy}-{name}", "".join(renamed)


def files(root, count):
    chance = random.Random(0)
    texts = (text for _, _, text in corpus.source_files(root / "subset/py-django"))
    words = sorted({word for text in texts for word in WORD.findall(text)} - KEYWORDS)
    for number in range(count):
        suffix = chance.choice(list(SHAPES))
        functions = (
            SHAPES[suffix].format(*chance.choices(words, k=5)) for _ in range(chance.randint(1, 3))
        )
        yield f"repo-{number // 20}/file_{number % 20}.{suffix}", "".join(functions)


def twins(root, count):
    for name, text in files(root, count // 2):
        yield name, text
        yield f"twin-{name}", text + "twin\n"


KINDS = {"copies": copies, "files": files, "twins": twins}


def generated(root, kind, count):
    """The folder of repositories, which is kept in the corpus folder for the next run."""
    folder, size = root / f"{kind}-{count}", 0
    if not (folder / "size").exists():
        for name, text in KINDS[kind](root, count):
            (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            size += (folder / "in" / name).write_bytes(text.encode())
        (folder / "size").write_text(str(size))
    return folder / "in"


def disk_use(output):
    """Of the cache and the temporary files, less the version that is being written."""
    total = 0
    for path in (*output.glob(".cache/entries/*/*"), *output.glob(".codemill-tmp-*/scratch/*")):
        with suppress(OSError):
            total += path.stat().st_size
    return total


def evict(sources):
    """Large inputs do not stay in the page cache, so the small ones must not start there either."""
    os.sync()
    for folder, _, names in os.walk(sources):
        for name in names:
            with open(Path(folder, name), "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(sources, output, extra):
    evict(sources)
    command = [sys.executable, "-m", "codemill", "build", sources / "*", "-o", output]
    started, memory, main_memory, disk, polls = time.perf_counter(), 0, 0, 0, 0
    extra = ["--workers", "2", "--json", *extra]
    with psutil.Popen([*command, *extra], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                main, *workers = (it.memory_info() for it in (run, *run.children()))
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
        size = int((sources.parent / "size").read_text())
        with tempfile.TemporaryDirectory(dir=root) as output:
            result, seconds, *peaks = measure(sources, Path(output), for_codemill)
        cells = [
            count,
            size / 1e6,
            result["documents"],
            result["tokens"],
            seconds,
            *(it / 1e6 for it in peaks),
        ]
        print(f"| {' | '.join(f'{cell:,.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()

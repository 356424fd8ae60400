"""Times `dedup` beside rensa, daft and text-dedup, on ordinary files and on rows of 400 bytes.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install rensa daft text-dedup
    python scripts/benchmark_dedup.py /tmp/peers/bin/python [FOLDER [RUNS]]

Each input is a sample of the corpus with planted near-copies. The times are CPU seconds, the least
of three runs in turn. A peer starts from texts in memory. codemill's time is that of the whole
stage, which also reads the texts from its cache, checks every match and writes its verdicts.
"""

import gc
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import check_dedup
import corpus
from codemill._util.process import WORKER_ENVIRONMENT
from dedup_peers import PEERS

FILE_BYTES, ROWS, ROW_BYTES = 30_000_000, 50_000, 400
#: A removal is wrong if no other document is even this similar. A sample of them is checked.
UNLIKE, CHECKED = 0.5, 400


def inputs(root, chance):
    files = [(str(path.relative_to(root)), text) for path, _, text in corpus.source_files(root)]
    chance.shuffle(files)
    files = files[: np.searchsorted(np.cumsum([len(text) for _, text in files]), FILE_BYTES)]
    rows = [
        (f"{start}/{name}", text[start : start + ROW_BYTES])
        for name, text in files
        for start in range(0, len(text), ROW_BYTES)
    ]
    for title, documents in {"files": files, "rows": chance.sample(rows, ROWS)}.items():
        texts = {name: text for name, text in documents if text.strip()}
        yield title, texts | check_dedup.planted_copies(texts, chance, len(texts) // 10)


def wrong_share(removed, sets):
    """The share of the removed documents that resemble no other."""
    sizes = np.array([len(own) for own in sets])
    shingles = np.fromiter((shingle for own in sets for shingle in own), np.int64)
    order = np.argsort(shingles)
    shingles, owners = shingles[order], np.repeat(np.arange(len(sets)), sizes)[order]

    def is_wrong(row):
        spans = (shingles.searchsorted([*sets[row]], side) for side in ("left", "right"))
        holders = [owners[start:end] for start, end in zip(*spans, strict=True)]
        shared = np.bincount(np.concatenate([owners[:0], *holders]), minlength=len(sets))
        return np.count_nonzero(shared >= UNLIKE * (sizes + sizes[row] - shared)) < 2

    return np.mean([*map(is_wrong, random.Random(0).sample(removed, min(CHECKED, len(removed))))])


def timed(tool, python, texts, folder):
    """CPU seconds, and the rows that it removes."""
    if tool == "codemill":
        seconds, dataset = check_dedup.timed_dedup(texts, Path(tempfile.mkdtemp(dir=folder), "out"))
        removed = check_dedup.removed_by_dedup(dataset)
        return seconds, [row for row, name in enumerate(texts) if name in removed]
    pq.write_table(pa.table({"text": [*texts.values()]}), path := Path(folder, "texts.parquet"))
    command = [python, Path(__file__).with_name("dedup_peers.py"), tool, path]
    # The variable keeps daft from reporting its use to its makers.
    return json.loads(subprocess.check_output(command, env=os.environ | {"DO_NOT_TRACK": "1"}))


def main(python, root=None, repeats=3):
    print("| input | tool | CPU seconds | MB/s | recall at 0.85 | removed | wrongly |")
    print("| --- " * 7 + "|")
    for title, texts in inputs(Path(root or corpus.ensure() / "full"), random.Random(0)):
        sets = [*map(check_dedup.compared_set, texts.values())]
        pairs = [*check_dedup.similar_pairs(dict(enumerate(sets)))]
        megabytes = sum(map(len, texts.values())) / 1e6
        gc.freeze()  # or the stage would pay for collecting among these sets
        with tempfile.TemporaryDirectory() as folder:
            tools = ("codemill", *PEERS)
            runs = [
                [timed(tool, python, texts, folder) for tool in tools] for _ in range(int(repeats))
            ]
        for tool, own in zip(tools, zip(*runs, strict=True), strict=True):
            seconds, removed = min(own)
            print(
                f"| {len(texts):,} {title}, {megabytes:.0f} MB | {tool} | {seconds:.2f} "
                f"| {megabytes / seconds:.0f} | {check_dedup.recall({*removed}, pairs):.3f} "
                f"| {len(removed):,} | {wrong_share(removed, sets):.0%} |"
            )


if __name__ == "__main__":
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():  # some are read as a process starts
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
    main(*sys.argv[1:])

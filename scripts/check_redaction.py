"""Lists every change that `redact` makes to the text files in a folder, and measures its speed.

    python scripts/check_redaction.py FOLDER [SUFFIX ...]

The list shows what was replaced, so it holds the folder's secrets.
"""

import sys
import time
from collections import Counter
from itertools import islice, takewhile
from operator import eq
from pathlib import Path

import pyarrow as pa

from codemill_stages.redact import Redact

FILES_PER_TABLE, SHOWN = 500, 130
#: Those that the stage treats differently from any other text.
LANGUAGES = {".py": "python", ".pyi": "python", ".pyx": "cython", ".r": "r"}


def documents(folder, suffixes):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and (not suffixes or path.suffix in suffixes):
            data = path.read_bytes()
            if b"\0" not in data:
                language = LANGUAGES.get(path.suffix.lower())
                yield str(path.relative_to(folder)), data.decode(errors="replace"), language


def redact(texts, languages):
    """The new texts, the counts by kind, and the CPU-seconds."""
    columns = {"text": texts, "language": languages, "prompt": [None] * len(texts)}
    table = pa.table({name: pa.array(it, pa.string()) for name, it in columns.items()})
    start = time.process_time()
    result = Redact().apply(table)
    seconds = time.process_time() - start
    return pa.array(result.columns["text"], pa.string()).to_pylist(), result.counts, seconds


def changes(old, new):
    """Each changed line's number, and both forms of it from shortly before they differ."""
    for number, lines in enumerate(zip(old.split("\n"), new.split("\n"), strict=True), 1):
        if lines[0] != lines[1]:
            same = sum(takewhile(bool, map(eq, *lines)))
            start = max(same - SHOWN // 3, 0)
            yield number, *(line[start : start + SHOWN].strip() for line in lines)


def main(folder, *suffixes):
    *_, set_up = redact(["1a2b3c"], [None])  # noise, which makes the scanner load
    size, seconds, counts = 0, 0.0, Counter()
    files = documents(Path(folder), suffixes)
    while batch := list(islice(files, FILES_PER_TABLE)):
        paths, texts, languages = zip(*batch, strict=True)
        redacted, found, spent = redact(texts, languages)
        size += sum(len(text.encode()) for text in texts)
        seconds += spent
        counts.update(found)
        for path, old, new in zip(paths, texts, redacted, strict=True):
            for number, before, after in changes(old, new) if old != new else ():
                print(f"{path}:{number}\n  - {before}\n  + {after}")
    if not size:
        sys.exit(f"{folder} has no such text files.")
    print(f"Replaced: {dict(counts)}")
    print(
        f"{size / 1e6:.1f} MB at {size / 1e6 / seconds:.0f} MB per CPU-second,"
        f" after {set_up:.2f} s of set-up"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

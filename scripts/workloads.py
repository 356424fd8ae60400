"""Inputs of other sizes and shapes, made from the reference corpus and kept beside it.

Each copy of the corpus has its own substitution of the lower-case letters in every word but the
keywords, so it parses as the original does and dedup finds nothing in common.
"""

import json
import os
import random
import re
import string
from itertools import islice
from pathlib import Path

import corpus
from codemill.syntax.languages import parsed_languages

KEYWORDS = {word for language in parsed_languages().values() for word in language.words.split()} | {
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


def files(root, count, most_functions=3):
    chance = random.Random(0)
    texts = (text for _, _, text in corpus.source_files(root / "subset/py-django"))
    words = sorted({word for text in texts for word in WORD.findall(text)} - KEYWORDS)
    for number in range(count):
        suffix = chance.choice(list(SHAPES))
        functions = (
            SHAPES[suffix].format(*chance.choices(words, k=5))
            for _ in range(chance.randint(1, most_functions))
        )
        yield f"repo-{number // 20}/file_{number % 20}.{suffix}", "".join(functions)


def twins(root, count):
    for name, text in files(root, count // 2):
        yield name, text
        yield f"twin-{name}", text + "twin\n"


def rows(root, count):
    """The copies as JSONL, a file for each."""
    parts = [[] for _ in range(count)]
    for name, text in copies(root, count):
        parts[int(name.partition("-")[0])].append(json.dumps({"id": name, "text": text}) + "\n")
    for copy in range(count):
        yield f"part-{copy}.jsonl", "".join(parts.pop(0))


def snippets(root, count, most_functions=3):
    """Small files as rows of JSONL, in files of 100,000 rows."""
    made = files(root, count, most_functions)
    for part in range(-(-count // 100_000)):
        rows = (
            {"repo": name.partition("/")[0], "path": name.partition("/")[2], "text": text}
            for name, text in islice(made, 100_000)
        )
        yield f"part-{part:03}.jsonl", "".join(json.dumps(row) + "\n" for row in rows)


def functions(root, count):
    """Rows of one function each."""
    return snippets(root, count, 1)


def megabytes(root, count):
    """Files from all over the subset, so that it has the same mix of languages."""
    found = list(corpus.source_files(root / "subset"))
    random.Random(0).shuffle(found)
    left = count * 10**6
    for path, _, text in found:
        if (left := left - len(text.encode())) < 0:
            return
        yield path.relative_to(root / "subset"), text


KINDS = {it.__name__: it for it in (copies, files, twins, rows, snippets, functions, megabytes)}


def generated(root, kind, count):
    """The folder of sources, which is kept for the next run."""
    folder, size = root / f"{kind}-{count}", 0
    if not (folder / "size").exists():
        for name, text in KINDS[kind](root, count):
            (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            size += (folder / "in" / name).write_bytes(text.encode())
        (folder / "size").write_text(str(size))
    return folder / "in"


def size_of(folder):
    return int((folder.parent / "size").read_text())


def evict(sources):
    """Large inputs do not stay in the page cache, so the small ones must not start there either."""
    os.sync()
    for folder, _, names in os.walk(sources):
        for name in names:
            with open(Path(folder, name), "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

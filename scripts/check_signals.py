"""Measures the `signals` stage: its speed on one core, and its agreement with a plain reference.

    python scripts/check_signals.py FOLDER [FILES]

The reference follows OpenCoder's definitions word by word. Like OpenCoder, it asks Pygments for
the comments and `ast` for Python's functions, and finds strings by their quotes alone. It shares
no code with the stage. A decision is whether a file passes a rule of configs/opencoder.yaml.
"""

import ast
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

from codemill.syntax import detect_language
from codemill_stages.select.expression import parse
from codemill_stages.signals import Signals

RECIPE = Path(__file__).parent.parent / "configs/opencoder.yaml"
COMMENTS = (Comment.Multiline, Comment.Single, Comment.Hashbang, Comment.Special, String.Doc)
QUOTED = re.compile(r"'''(.*?)'''|\"\"\"(.*?)\"\"\"|'([^\n]*?)'|\"([^\n]*?)\"", re.DOTALL)
PRINTS = {"python": "print", "go": "fmt.Print", "javascript": "console.log"}
PARTITION, COMPARED = 500, 300  # files


def share(part, whole):
    return part / whole if whole else 0


def plain_measures(text):
    """Those that need no knowledge of the language."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    visible = [it for it in text if not it.isspace()]
    words = re.findall(r"[^\W_]+", text.lower())
    letters = sum(map(len, words))
    found = {
        "num_chars": len(text),
        "num_lines": len(lines),
        "longest_line": max(map(len, lines), default=0),
        "mean_line_length": share(len(text), len(lines)),
        "letter_share": share(sum(it.isalpha() for it in visible), len(visible)),
        "digit_share": share(sum(it.isdigit() for it in visible), len(visible)),
        "whitespace_share": share(len(text) - len(visible), len(text)),
        "replacement_share": share(text.count("\ufffd"), len(text)),
        "num_words": len(words),
        "mean_word_length": share(letters, len(words)),
        "unique_word_share": share(len(set(words)), len(words)),
    }
    for size in (2, 3, 4, 5, 6, 10):
        grams = [tuple(words[it : it + size]) for it in range(len(words) - size + 1)]
        counts = Counter(grams)
        if size < 5:
            gram, count = (counts.most_common(1) or [((), 0)])[0]
            found[f"top_{size}gram_share"] = share(
                len("".join(gram)) * count * (count > 1), letters
            )
        else:
            starts = (place for place, gram in enumerate(grams) if counts[gram] > 1)
            covered = {start + it for start in starts for it in range(size)}
            found[f"repeated_{size}gram_share"] = share(
                sum(len(words[it]) for it in covered), letters
            )
    return found


def code_measures(text, language):
    tokens = list(get_lexer_by_name(language, stripnl=False, ensurenl=False).get_tokens(text))
    code = "".join(it for kind, it in tokens if kind not in COMMENTS)
    comments = "\n".join(it for kind, it in tokens if kind in COMMENTS).lower()
    lines = [it for it in code.split("\n") if it.strip()]
    counts = Counter("".join(it.split()) for it in lines)
    strings = ["".join(it) for it in QUOTED.findall(code)]
    in_strings = "\n".join(strings)
    long_words = [
        it for it in in_strings.split() if len(it) > 20 and not re.search(r"https?://\S", it)
    ]
    long_lines = [it for it in in_strings.split("\n") if len(re.findall(r"\w+|[^\w\s]+", it)) > 20]
    repeated = sum(n for line, n in counts.items() if n > 1 and len(line) > 1 and line != "},")
    todo = [it for it in comments.split("\n") if re.search("todo|fixme|your code here", it)]

    def lines_with(word):
        return share(sum(word in it.lower() for it in lines), len(lines))

    found = {
        "comment_share": share(len(text) - len(code), len(text)),
        "string_share": share(sum(map(len, strings)), len(code)),
        "long_word_share": share(sum(map(len, long_words)), len(code)),
        "hex_share": share(len("".join(re.findall(r"\b0[xX][0-9a-fA-F]+\b", code))), len(code)),
        "repeated_line_share": share(repeated, len(lines)),
        "long_string_line_share": share(len(long_lines), len(lines)),
        "todo_line_share": share(len(todo), len(re.findall(r"[^\n]*\n|[^\n]+", text))),
        "assert_line_share": lines_with("assert"),
        "print_line_share": share(sum(PRINTS[language] in it for it in lines), len(lines)),
    }
    if language == "python":
        functions = sum(isinstance(it, ast.FunctionDef) for it in ast.walk(ast.parse(text)))
        found["function_line_share"] = share(functions, len(lines))
        found |= {f"{it}_line_share": lines_with(it) for it in ("import", "pass")}
    return found


def sample(folder, count):
    paths = sorted(it for it in folder.rglob("*") if detect_language(it.name) in PRINTS)
    paths = [it for it in paths if it.is_file() and it.stat().st_size <= 1_000_000]
    for path in random.Random(0).sample(paths, min(count, len(paths))):
        yield {
            "text": path.read_text("utf-8", "replace"),
            "language": detect_language(path.name),
        }


def speed(table):
    def seconds():
        started = time.process_time()
        for start in range(0, len(table), PARTITION):
            Signals().apply(table.slice(start, PARTITION))
        return time.process_time() - started

    megabytes = table["text"].nbytes / 1e6
    best = min(seconds() for _ in range(3))
    print(f"{len(table):,} files, {megabytes:.1f} MB: {megabytes / best:.1f} MB/s a core")


def agreement(table):
    ours = pa.table(dict(Signals().apply(table).columns))
    rows = [plain_measures(it["text"]) | code_measures(**it) for it in table.to_pylist()]
    theirs = pa.table({name: [it.get(name) for it in rows] for name in ours.column_names})
    print(f"\n{'column':<24} equal  mean difference")
    for name in ours.column_names:
        a, b = (np.array(it[name].to_pylist(), float) for it in (ours, theirs))
        if len(gaps := np.abs(a - b)[~np.isnan(b)]):
            print(f"{name:<24}{np.mean(gaps < 1e-9):6.1%}  {gaps.mean():.4f}")
    stages = yaml.safe_load(RECIPE.read_text())["stages"]
    wheres = [it["select"]["where"] for it in stages if "select" in it]
    rules = [parse(it) for where in wheres for it in ([where] if isinstance(where, str) else where)]
    kept = []
    for side in (ours, theirs):
        side = side.append_column("language", table["language"])
        verdicts = (it.evaluate(side) for it in rules if "size" not in it.columns)
        kept.append(np.all([it.cast(pa.bool_()).fill_null(True) for it in verdicts], axis=0))
    print(f"\nOf {len(table)} the stage keeps {kept[0].sum()}, and the reference {kept[1].sum()}.")
    print(f"They decide {np.sum(kept[0] != kept[1])} differently.")


if __name__ == "__main__":
    files = pa.Table.from_pylist(list(sample(Path(sys.argv[1]), int([*sys.argv, 2000][2]))))
    speed(files)
    agreement(files.slice(0, COMPARED))

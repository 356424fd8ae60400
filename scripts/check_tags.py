"""Compares Python tags with the `ast` module on every file that both parse cleanly.

python scripts/check_tags.py [FOLDER]
"""

import ast
import itertools
import re
import sys
import warnings
from pathlib import Path

import corpus
from codemill.syntax.languages import parsed_language
from codemill.syntax.parsing import parse
from codemill.syntax.spans import find_spans

PYTHON = parsed_language("python")
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A tag takes in the comments that end a block, and `ast` does not.
TRAILING = re.compile(rb"(?:[\s;\\]|#.*)*")


def expected(source):
    """(start, end, kind) of each definition and docstring."""
    lines = [0, *(found.end() for found in re.finditer(rb"\n", source))]

    def extent(node):
        return lines[node.lineno - 1] + node.col_offset, lines[
            node.end_lineno - 1
        ] + node.end_col_offset

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
            yield *extent(node.body[0].value), "comment"
        if isinstance(node, DEFINITIONS):
            start, end = extent(node)
            if node.decorator_list:
                start = source.rindex(b"@", 0, extent(node.decorator_list[0])[0])
            test = re.match("test($|[^a-z])", node.name)
            yield (
                start,
                end,
                "class" if isinstance(node, ast.ClassDef) else "test" if test else "func",
            )


def disagreement(text):
    """The spans that only one of the two has."""
    source = text.encode()
    wanted = set(expected(source))
    ends = {start: end for start, end, _ in wanted}
    found = [
        (
            start,
            ends[start]
            if ends.get(start, end) < end and TRAILING.fullmatch(source, ends[start], end)
            else end,
            kind,
        )
        for start, end, kind in find_spans(source, PYTHON)[1:]
    ]
    return wanted ^ set(found) | {
        span for span, after in itertools.pairwise(found) if span == after
    }


def main(root):
    warnings.simplefilter("ignore")  # invalid escapes in old code
    files = spans = wrong = 0
    for path, language, text in corpus.source_files(root):
        try:
            if language != "python" or parse(text.encode(), PYTHON).has_error:
                continue
            files, spans = files + 1, spans + len(list(expected(text.encode())))
        except SyntaxError:
            continue
        if differing := disagreement(text):
            wrong += 1
            print(path, sorted(differing)[:3])
    print(f"{files - wrong:,} of {files:,} files agree, with {spans:,} definitions and docstrings")
    return wrong > 0 or not files


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else corpus.ensure() / "full"))

"""Compares the tags of fifteen languages with Universal Ctags, and times their queries.

    python scripts/check_ctags.py [FOLDER [LANGUAGE...]]

FOLDER holds projects named LANGUAGE-project. It needs Debian's `universal-ctags`. A function that
ctags finds counts as tagged if its line is in the head of a `func` or `test` span, and that span
ends where ctags says, if it does. What is missed goes to stderr.
"""

import json
import re
import subprocess
import sys
import time
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import corpus
from codemill.syntax import Language, Span, UnparsableError, parsed_languages
from codemill.syntax.languages import KINDS
from codemill.syntax.parsing import limited_parse
from codemill.syntax.queries import matches
from codemill.syntax.spans import tagged

#: What ctags calls each language that it knows.
KNOWN = ("c", "c++", "c#", "haskell", "java", "julia", "kotlin", "lua", "php", "ruby", "rust")
CTAGS = {name: name for name in KNOWN} | {"shell": "sh"}
FUNCTIONS = ("function", "method", "singletonMethod")
TARGETS = defaultdict(lambda: 0.95, {"c": 0.85, "c++": 0.85})
#: Much of what ctags calls a function is none, or has no body. Such a line starts like this.
NOT_A_FUNCTION = {
    "c#": rb"[^{}=;]*;",
    "haskell": rb"(?:class|newtype|deriving|type|import)\b|\s*[,{]",  # or a record's field
    "java": rb"[^{}=;]*;|.*\) default ",
    "kotlin": rb"(?!.*\bfun\b)",  # a lambda's parameter
    "lua": rb"(?!\s*(?:local\s+)?(?:[^=(\n]+=\s*)?function\b)",  # any line with that word
    "php": rb"[^{}=;]*;",
    "rust": rb"[^{}=;]*;",
    "shell": rb".*=\(\)",  # an empty array
}


def files(root: Path, language: Language) -> list[Path]:
    paths = (it for folder in root.glob(f"{language.name}-*") for it in folder.rglob("*"))
    wanted = (it for it in paths if it.suffix in language.extensions and not it.is_symlink())
    return sorted(it for it in wanted if it.is_file())


def ctags_functions(paths: list[Path], name: str) -> dict[Path, set[tuple[int, int | None]]]:
    """The first and, if ctags knows it, the last line of each function."""
    command = ["ctags", "--output-format=json", "--fields=+ne", "--sort=no", "-f-", "-L-"]
    listing = "\n".join(map(str, paths))
    output = subprocess.check_output([*command, f"--language-force={name}"], input=listing.encode())
    found = defaultdict(set)
    for tag in map(json.loads, output.splitlines()):
        if tag.get("kind") in FUNCTIONS and not tag["name"].startswith(("__anon", "<lambda>")):
            found[Path(tag["path"])].add((tag["line"], tag.get("end")))
    return found


def judge(
    source: bytes, spans: list[Span], functions: set[tuple[int, int | None]], language: Language
) -> Iterator[tuple[int, bool, bool]]:
    """The line of each, whether it is a function with a body, and whether it has a tag."""
    starts = [0, *(it.end() for it in re.finditer(b"\n", source))]
    heads = defaultdict(set)  # the last lines of the spans whose head may be on a line
    for start, end, kind in spans:
        if kind in ("func", "test"):
            first, last = bisect(starts, start), bisect(starts, end - 1)
            for line in range(first, last + 1):
                heads[line].add(last)
                if line > first and _is_past_head(source[start : starts[line - 1]], language):
                    heads[line].discard(last)
                    break
    doubtful = re.compile(NOT_A_FUNCTION.get(language.name, b"(?!)"))
    for line, last in sorted(functions, key=lambda it: it[0]):
        tagged = last in heads[line] if last else bool(heads[line])
        yield line, not doubtful.match(source, starts[line - 1]), tagged


def _is_past_head(text: bytes, language: Language) -> bool:
    """A head may have annotations, a template and a type above the name."""
    if language.name == "haskell":  # each equation is a head
        return False
    return bool(language.blocks) or bool(re.search(rb"(?m)^[^@\n]*\{\s*$", text))


def check(root: Path, language: Language) -> bool:
    paths = files(root, language)
    expected = ctags_functions(paths, CTAGS[language.name]) if language.name in CTAGS else {}
    tagged(b"", language, KINDS)  # loads the grammar and the query
    total: Counter[str] = Counter()
    for path in paths:
        source, spans = path.read_bytes(), []
        try:
            clock = [time.process_time()]
            tree = limited_parse(source, language)
            clock.append(time.process_time())
            matches(tree, source, language)
            clock.append(time.process_time())
            spans = [*map(Span._make, tagged(source, language, KINDS)[0])]
            clock.append(time.process_time())
            for step, begun, ended in zip(
                ("parse", "query", "spans"), clock, clock[1:], strict=False
            ):
                total[step] += ended - begun
            total.update(bytes=len(source), errors=tree.has_error)
        except UnparsableError as error:
            print(f"{path}: {error}", file=sys.stderr)
        for line, real, has_tag in judge(source, spans, expected.get(path, set()), language):
            total.update(reported=1, any_tagged=has_tag, functions=real, tagged=real and has_tag)
            if real and not has_tag:
                print(f"{path}:{line}:", source.split(b"\n")[line - 1][:90], file=sys.stderr)
    share = total["tagged"] / max(total["functions"], 1)
    unsifted = total["any_tagged"] / max(total["reported"], 1)
    print(
        f"| {language.name} | {len(paths)} | {total['errors']} | {total['bytes'] / 1e6:.2f} "
        f"| {total['functions']} | {f'{share:.1%} ({unsifted:.1%})' if expected else '-'} "
        f"| {total['bytes'] / 1e6 / total['parse']:.1f} | {total['query'] / total['parse']:.2f} "
        f"| {total['spans'] / total['parse'] - 1:.2f} |"
    )
    return language.name not in CTAGS or share >= TARGETS[language.name]


def main(root: Path, names: list[str]) -> bool:
    languages = parsed_languages()
    print(
        "| language | files | with errors | MB | functions | tagged (unsifted) | parse MB/s ",
        end="",
    )
    print(f"| query / parse | all tagging / parse |\n|{' --- |' * 9}")
    names = names or [it for it in languages if any(root.glob(f"{it}-*"))]
    passed = [check(root, languages[name]) for name in names]
    return bool(passed) and all(passed)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else corpus.ensure_languages()
    sys.exit(not main(folder, sys.argv[2:]))

"""The measures of one text's characters, lines, comments and strings."""

import re
from collections import Counter

import numpy as np

from codemill.syntax import comment_marks, lexemes

COLUMNS = (
    *("num_chars", "num_lines", "longest_line", "mean_line_length"),
    *("letter_share", "digit_share", "whitespace_share", "replacement_share"),
    *("comment_share", "string_share", "long_word_share", "hex_share"),
    *("repeated_line_share", "long_string_line_share", "todo_line_share", "assert_line_share"),
    *("print_line_share", "function_line_share", "import_line_share", "pass_line_share"),
    "directive_line_share",
)

_ASCII = bytes(range(128))
_BLANKS = b" \t\r\f\v"
_LONG = 20  # characters of a word, and tokens on a line of a string
_LONG_LINE = re.compile(rf"\n(?:[^\S\n]*+(?:\w++|[^\w\s]++)){{{_LONG + 1}}}")
_URL = re.compile(r"https?://\S")
_HEX = re.compile(rb"0x(?<!\w0x)[0-9a-f]++\b")
_TODO_WORDS = ("todo", "fixme", "your code here")
_TODO = re.compile(f"(?:{'|'.join(_TODO_WORDS)}).*")
_ASSERT = re.compile(rb"assert.*")

#: What makes a line of code count, in lower case, for the measures that only some languages have.
_LINES_WITH = {
    "python": {
        "print_line_share": rb"print",
        "function_line_share": rb"def (?<!\Sdef )",
        "import_line_share": rb"import",
        "pass_line_share": rb"pass",
    },
    "c": {"print_line_share": rb"printf", "directive_line_share": rb"\n[ \t]*+#"},
    "c++": {"print_line_share": rb"(?:printf|cout)", "directive_line_share": rb"\n[ \t]*+#"},
    "c#": {"print_line_share": rb"console\.writeline"},
    "go": {"print_line_share": rb"fmt\.print"},
    "java": {"print_line_share": rb"system\.out\.print"},
    **{js: {"print_line_share": rb"console\.log"} for js in ("javascript", "typescript", "tsx")},
}
_PATTERNS = {
    language: {name: re.compile(start + b".*") for name, start in patterns.items()}
    for language, patterns in _LINES_WITH.items()
}


def split(text: str, language: str | None) -> tuple[str, list[str], list[str]]:
    """A text's code, which is all but the comments; its comments; and its quoted strings."""
    code, comments, strings, reached = [], [], [], 0
    for kind, start, end in lexemes(text, "text" if comment_marks(language) is None else language):
        if kind == "comment":
            code.append(text[reached:start])
            comments.append(text[start:end])
            reached = end
        else:
            strings.append(text[start:end])
    return "".join(code) + text[reached:], comments, strings


def measure(text: str, language: str | None) -> dict[str, float]:
    """A share of nothing is 0."""
    code, comments, strings = split(text, language)
    narrow = text.encode("ascii", "replace")  # a byte for each character
    line_count, longest = _lines(narrow)
    letters, digits, spaces, replacements = _characters(text, narrow)

    encoded = code.encode()
    lowered = b"\n" + encoded.lower()
    code_lines, repeated = _code_lines(encoded)
    long = "".join(["\n" + string[1:-1] for string in strings if len(string) > _LONG + 2])
    long_words = [word for word in long.split() if len(word) > _LONG and not _URL.search(word)]
    remarks = "\n".join(comments).lower()
    todo = len(_TODO.findall(remarks)) if any(word in remarks for word in _TODO_WORDS) else 0

    characters, visible, in_code = len(text) or 1, len(text) - spaces or 1, len(code) or 1
    return {
        "num_chars": len(text),
        "num_lines": line_count,
        "longest_line": longest,
        "mean_line_length": len(text) / (line_count or 1),
        "letter_share": letters / visible,
        "digit_share": digits / visible,
        "whitespace_share": spaces / characters,
        "replacement_share": replacements / characters,
        "comment_share": (len(text) - len(code)) / characters,
        "string_share": max(sum(map(len, strings)) - 2 * len(strings), 0) / in_code,
        "long_word_share": sum(map(len, long_words)) / in_code,
        "hex_share": sum(map(len, _HEX.findall(lowered))) / in_code,
        "repeated_line_share": repeated / code_lines,
        "long_string_line_share": len(_LONG_LINE.findall(long)) / code_lines,
        "todo_line_share": todo / (line_count or 1),
        "assert_line_share": len(_ASSERT.findall(lowered)) / code_lines,
    } | {
        name: len(pattern.findall(lowered)) / code_lines
        for name, pattern in _PATTERNS.get(language or "", {}).items()
    }


def _kind(character: str) -> int:
    return (character.isalpha(), character.isdigit(), character.isspace(), True).index(True)


_KINDS = bytes(_kind(chr(byte)) for byte in _ASCII).ljust(256, b"\3")


def _lines(narrow: bytes) -> tuple[int, int]:
    """How many there are, and the length of the longest with its newline."""
    (ends,) = (np.frombuffer(b"\n" + narrow, np.uint8) == ord("\n")).nonzero()
    last = len(narrow) - int(ends[-1])
    return len(ends) - (not last), int((ends[1:] - ends[:-1]).max(initial=last))


def _characters(text: str, narrow: bytes) -> tuple[int, int, int, int]:
    """How many are letters, digits, whitespace and U+FFFD."""
    kinds = np.frombuffer(narrow.translate(_KINDS), np.uint8)
    counts = [int(np.count_nonzero(kinds == kind)) for kind in range(3)] + [0]
    others = "" if text.isascii() else text.encode().translate(None, _ASCII).decode()
    for character, count in Counter(others).items() if others else ():
        counts[_kind(character)] += count
    return counts[0], counts[1], counts[2], others.count("\ufffd")


def _code_lines(code: bytes) -> tuple[int, int]:
    """How many are not blank, at least 1, and how many of those have a copy, whitespace aside."""
    lines = code.translate(None, _BLANKS).split()
    counts = Counter(lines)
    counts.pop(b"},", None)
    return len(lines) or 1, sum([n for line, n in counts.items() if n > 1 and len(line) > 1])

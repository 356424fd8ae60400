"""The control tokens, by the names that the stream's grammar uses."""

from collections.abc import Collection

from codemill.errors import UsageError, suggest
from codemill.syntax.indent import UNITS, Mode
from codemill.syntax.languages import KINDS, LANGUAGES

PAD, BOS, EOS, UNK = "<pad>", "<bos>", "<eos>", "<unk>"
NEWLINE, INDENT, DEDENT = "<NL>", "<INDENT>", "<DEDENT>"
FIM_PREFIX, FIM_SUFFIX, FIM_MIDDLE = FIM = "<fim_prefix>", "<fim_suffix>", "<fim_middle>"
REPO_NAME, FILE_SEP, GO_VERSION = "<repo_name>", "<file_sep>", "<go_version>"
PROMPT, CODE = "<PROMPT>", "<CODE>"
#: Comes before the name of a language that has no token of its own.
LANGUAGE = "<language>"
#: Ends a middle. Only an existing model's tokenizer can have one.
FIM_END = "<fim_end>"
#: The stream does without these if a tokenizer lacks them.
OPTIONAL = (BOS, FIM_END)

#: In `merged` mode these bytes are the markers. To the split pattern they are punctuation.
INDENT_BYTE, DEDENT_BYTE = 0x0E, 0x0F
#: What stands for those two bytes where the source itself has them.
ESCAPES = {INDENT_BYTE: "<U+000E>", DEDENT_BYTE: "<U+000F>"}

#: With `inline_tags`, the bytes that open and close each kind, and the escapes of those bytes.
TAG_BYTES = {kind: (0x10 + n, 0x01 + n) for n, kind in enumerate(it for it in KINDS if it != "file")}
TAG_ESCAPES = {byte: f"<U+{byte:04X}>" for pair in TAG_BYTES.values() for byte in pair}

UNIT_TOKENS = {unit: f"<indent:{'tab' if unit == chr(9) else len(unit)}>" for unit in UNITS}
TASKS = {
    task: f"<task:{task}>"
    for task in ("complete", "generate", "review", "explain", "fix", "optimize")
}


def tag_pair(language: str, kind: str) -> tuple[str, str]:
    """The opening and the closing tag."""
    own = LANGUAGES.get(language)
    return own.tags(kind) if own else (f"<{kind}>", f"</{kind}>")


def shared_tags(kinds: Collection[str]) -> list[str]:
    return [tag for kind in KINDS if kind in kinds for tag in tag_pair("", kind)]


#: For all languages but the five. A vocabulary ends with these if its corpus needs them.
SHARED = (LANGUAGE, *shared_tags(KINDS))


def all_controls() -> list[str]:
    """Those that every trained tokenizer has, in the order of their ids."""
    names = [PAD, BOS, EOS, UNK, NEWLINE, INDENT, DEDENT, *ESCAPES.values(), *UNIT_TOKENS.values()]
    names += [*FIM, REPO_NAME, FILE_SEP, GO_VERSION, PROMPT, CODE, *TASKS.values()]
    for language in LANGUAGES.values():
        names += [language.token, *(tag for kind in language.kinds for tag in language.tags(kind))]
    return list(dict.fromkeys(names))


def annotation_controls(tags: Collection[str], indent: Mode | None) -> list[str]:
    """Those that these kinds of tag and this indent mode can put in a stream."""
    names = [GO_VERSION] if tags else []
    for language in LANGUAGES.values():
        names += [tag for kind in language.kinds if kind in tags for tag in language.tags(kind)]
    if indent:
        names += UNIT_TOKENS.values()
        names += (NEWLINE, INDENT, DEDENT) if indent == "atomic" else ESCAPES.values()
    return names


def sample_controls(language: str | None, task: str | None) -> list[str]:
    """Those that come before a sample's prompt."""
    names = [PROMPT]
    if language:
        names.append(LANGUAGES[language].token if language in LANGUAGES else LANGUAGE)
    return [*names, task_token(task)] if task else names


def task_token(task: str) -> str:
    if task not in TASKS:
        raise UsageError(f"unknown task {task!r}. {suggest(task, TASKS)}")
    return TASKS[task]


class ControlIds(dict[str, int]):
    """A tokenizer's id for each control token that it has."""

    def __missing__(self, name: str) -> int:
        role = name.strip("<>")
        raise UsageError(
            f"this tokenizer has no {name} token. Add it with `extend`, or name one of its own "
            f"tokens for the role: roles: {{{role}: TOKEN}}."
        )

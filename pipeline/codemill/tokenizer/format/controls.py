"""The control tokens, by the names that the stream's grammar uses."""

from collections.abc import Collection

from codemill.errors import UsageError, suggest
from codemill.syntax.indent import UNITS, Mode
from codemill.syntax.languages import LANGUAGES

PAD, BOS, EOS, UNK = "<pad>", "<bos>", "<eos>", "<unk>"
NEWLINE, INDENT, DEDENT = "<NL>", "<INDENT>", "<DEDENT>"
FIM_PREFIX, FIM_SUFFIX, FIM_MIDDLE = FIM = "<fim_prefix>", "<fim_suffix>", "<fim_middle>"
REPO_NAME, FILE_SEP, GO_VERSION = "<repo_name>", "<file_sep>", "<go_version>"
PROMPT, CODE = "<PROMPT>", "<CODE>"
#: Ends a middle. Only an existing model's tokenizer can have one.
FIM_END = "<fim_end>"
#: The stream does without these if a tokenizer lacks them.
OPTIONAL = (BOS, FIM_END)

#: In `merged` mode these bytes are the markers. To the split pattern they are punctuation.
INDENT_BYTE, DEDENT_BYTE = 0x0E, 0x0F
#: What stands for those two bytes where the source itself has them.
ESCAPES = {INDENT_BYTE: "<U+000E>", DEDENT_BYTE: "<U+000F>"}

UNIT_TOKENS = {unit: f"<indent:{'tab' if unit == chr(9) else len(unit)}>" for unit in UNITS}
TASKS = {
    task: f"<task:{task}>"
    for task in ("complete", "generate", "review", "explain", "fix", "optimize")
}


def all_controls() -> list[str]:
    """In the order of their ids in a trained tokenizer."""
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
    names = [PROMPT, LANGUAGES[language].token] if language else [PROMPT]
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

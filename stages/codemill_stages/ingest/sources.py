"""A recipe's sources: their options, and their expansion into uniquely named single ones."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from codemill.errors import CodemillError, UsageError
from codemill.files import LOCK
from codemill.options import Location, Options, beside_recipe
from codemill.syntax.languages import language_named
from codemill.text import NotTextError, decode, printable, with_lf

ARCHIVE = re.compile(r"\.(zip|whl|tar|tgz|tbz2|txz|tzst|tar\.(gz|bz2|xz|zst))$", re.I)
JSONL = re.compile(r"\.(jsonl|ndjson|json)(\.(gz|bz2|xz|zst|zstd))?$", re.I)
TABLE = re.compile(r"\.(parquet|arrow|feather)$", re.I)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:", re.I)

LanguageName = Annotated[str, AfterValidator(lambda name: language_named(name).name)]
Role = Literal["repo", "path", "language", "commit", "license", "task"]


class BrokenSourceError(CodemillError):
    """What `on_error: skip` records and passes over."""


def changed(path: str | Path) -> CodemillError:
    return CodemillError(f"{path} changed while it was being read. Run again once it is at rest.")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_credentials(text: str) -> str:
    """Of any URLs in it. An ssh user name is no secret, and is needed to fetch again."""
    if "://" not in text:
        return text
    text = re.sub(r"(?i)(https?://)[^\s/]*@", r"\1", text)
    text = re.sub(r"(://[^\s/:@]*):[^\s]*@", r"\1@", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


class Source(Options):
    """A string is short for `path`, or for `git` if it is a URL."""

    path: Location | None = Field(
        None,
        description="A folder, checkout, archive, data file or source file; or a glob of them.",
    )
    git: str | None = Field(None, repr=False, description="The URL or folder of a git repository.")
    dataset: str | None = Field(None, description="A Hub id or a folder, read through `datasets`.")
    list: Location | None = Field(
        None, description="A text file with a path, glob or URL on each line. Also any `.txt` path."
    )
    name: str | None = Field(None, description="By default that of its folder or file.")
    rev: str | None = Field(
        None,
        validation_alias=AliasChoices("rev", "revision"),
        description="A branch, tag or commit of a repository or dataset. By default its head.",
    )
    worktree: bool = Field(
        False, description="Read checkouts as they are on disk, not as committed."
    )
    commits: dict[str, str] = Field({}, description="The commit for each checkout inside a folder.")
    split: str = Field("train", description="Of a dataset.")
    config: str | None = Field(None, description="Of a dataset.")
    text: str | None = Field(None, description="The column with the code: text, content or code.")
    prompt: str | None = Field(None, description="The column that makes a row a sample: prompt.")
    columns: dict[Role, str] = Field(
        {}, description="The columns for repo, path, language, commit, license and task."
    )
    language: LanguageName | None = Field(None, description="Of rows that do not give theirs.")

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, value: Any) -> Any:
        if isinstance(value, str | Path):
            return {"git" if is_url(str(value)) else "path": str(value)}
        if isinstance(value, dict) and is_url(str(value.get("path") or value.get("list"))):
            raise ValueError("a URL must be a git repository, and goes under `git`")
        return value

    @field_validator("rev", mode="before")
    @classmethod
    def _quoted(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            raise ValueError(
                "rev was read as a number, which may have changed it. Put it in quotes"
            )
        return value

    @field_validator("git", "dataset")
    @classmethod
    def _local(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None or is_url(value):
            return value
        path = beside_recipe(value, info)
        return path if info.field_name == "git" or Path(path).exists() else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(it is not None for it in (self.path, self.git, self.dataset, self.list)) != 1:
            raise ValueError("give exactly one of path, git, dataset and list")
        local = self.path or self.list or (self.git if self.git and not is_url(self.git) else None)
        if local and not matches(local):
            raise ValueError(f"nothing is at {local}. Check the path")
        return self

    @property
    def location(self) -> str:
        return without_credentials(self.git) if self.git else self.path or self.dataset or ""

    @property
    def mapping(self) -> dict[str, Any]:
        """The options that decide what becomes of a row."""
        return self.model_dump(include={"name", "text", "prompt", "columns", "language"})

    def pinned(self, **pins: Any) -> dict[str, Any]:
        """As a recipe would give it, to read the same content again."""
        spec = self.model_dump(exclude_defaults=True) | {k: v for k, v in pins.items() if v}
        return spec | ({"git": self.location} if self.git else {})


def matches(pattern: str) -> list[str]:
    """The recipe's own folder may have brackets in its name, so what exists is taken literally."""
    path = Path(pattern)
    if path.exists():
        return [pattern]
    root = next(parent for parent in path.parents if parent.is_dir())
    found = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    return [str(root / match) for match in sorted(found) if (root / match).exists()]


def expand(sources: Sequence[Source], own_folders: Sequence[Path]) -> list[Source]:
    """One named source for each repository, archive or data file. codemill's output is none."""
    single = [
        one
        for source in sources
        for one in _expand(source)
        if not (one.path and _is_output(Path(one.path), own_folders))
    ]
    if not single:
        raise UsageError("no source is left: the lists are empty, or all lie in an output folder.")
    return [
        it.model_copy(update={"name": name})
        for it, name in zip(single, _names(single), strict=True)
    ]


def _is_output(path: Path, own_folders: Sequence[Path]) -> bool:
    return any(map(path.resolve().is_relative_to, own_folders)) or (path / LOCK).exists()


def _expand(source: Source) -> Iterator[Source]:
    if source.list or (
        source.path and source.path.lower().endswith(".txt") and Path(source.path).is_file()
    ):
        found = [
            one
            for path in matches(source.list or source.path or "")
            for one in _listed(source, Path(path))
        ]
    elif source.path:
        found = [source.model_copy(update={"path": path}) for path in matches(source.path)]
    else:
        found = [source]
    if source.name and len(found) > 1:
        names = _names([one.model_copy(update={"name": None}) for one in found])
        found = [
            one.model_copy(update={"name": f"{source.name}/{name}"})
            for one, name in zip(found, names, strict=True)
        ]
    yield from found


def _listed(source: Source, path: Path) -> Iterator[Source]:
    try:
        lines = with_lf(decode(path.read_bytes()).text).split("\n")
    except NotTextError as error:
        raise UsageError(f"{path} is not a list of sources: {error}.") from None
    for number, line in enumerate(lines, start=1):
        if not (entry := re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'")):
            continue
        if is_url(entry):
            yield source.model_copy(update={"list": None, "path": None, "git": entry})
        elif paths := matches(str(path.parent / os.path.expanduser(entry))):
            yield from (source.model_copy(update={"list": None, "path": it}) for it in paths)
        else:
            raise UsageError(
                f"{path}:{number}: nothing is at {without_credentials(entry)!r:.100}. "
                "Each line of a list of "
                "sources is a URL, or a path or glob relative to the list. "
                "To read a project, give its folder and not the files in it."
            )


def _parts(source: Source) -> list[str]:
    """Its folders, and last its default name."""
    parts = [
        part for part in re.split("[/:]", printable(source.location)) if part not in ("", ".git")
    ]
    parts = parts or ["root"]
    if source.path and Path(source.path).is_file():
        for ending in (ARCHIVE, JSONL, TABLE):
            parts[-1] = ending.sub("", parts[-1]) or parts[-1]
    parts[-1] = parts[-1].removesuffix(".git")
    return parts


def _shared_start(lists: Sequence[Sequence[str]]) -> int:
    return len([*takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))])


def _names(sources: Sequence[Source]) -> list[str]:
    """Names that clash take in their parent folders, up to the one that they have in common."""
    parts = [[source.name] if source.name else _parts(source) for source in sources]
    rivals = defaultdict(list)
    for own in parts:
        rivals[own[-1]].append(own[:-1])
    shared = {name: _shared_start(folders) for name, folders in rivals.items()}
    names = ["/".join(own[shared[own[-1]] :]) for own in parts]
    if clash := next((name for name, count in Counter(names).items() if count > 1), None):
        first, second, *_ = (it for it, name in zip(sources, names, strict=True) if name == clash)
        raise UsageError(
            f"{first.location} and {second.location} would both be called {clash!r}. "
            "List each once, or give one a `name:`."
        )
    return names

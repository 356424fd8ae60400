"""A recipe's sources: their options, and what a location looks like."""

import logging
import re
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

from codemill import CodemillError, Location
from codemill.options import Options, beside_recipe, is_url
from codemill.syntax import language_named
from codemill.toolkit import LOCK, holds_only_output, matches, printable

log = logging.getLogger(__name__)

ARCHIVE = re.compile(r"\.(zip|whl|tar|tgz|tbz2|txz|tzst|tar\.(gz|bz2|xz|zst))$", re.I)
JSONL = re.compile(r"\.(jsonl|ndjson|json)(\.(gz|bz2|xz|zst|zstd))?$", re.I)
TABLE = re.compile(r"\.(parquet|arrow|feather)$", re.I)

LanguageName = Annotated[str, AfterValidator(lambda name: language_named(name).name)]
Role = Literal["repo", "path", "language", "commit", "license", "task"]


class BrokenSourceError(CodemillError):
    """What `on_error: skip` records and passes over."""


def changed(path: str | Path) -> CodemillError:
    return CodemillError(f"{path} changed while it was being read. Run again once it is at rest.")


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


def pass_over_output(folder: Path) -> None:
    """Output is never input. Say so if that leaves out anything else."""
    if not holds_only_output(folder):
        log.warning(
            "ingest: %s is left out, since it is an output folder. If it is none, delete %s there.",
            printable(str(folder)),
            LOCK,
        )

"""The options of `ingest`, and what they say about a path."""

from typing import Literal

from pydantic import Field, field_validator

from codemill import CodemillError, Drop, Source
from codemill.options import Amount, Options, Several
from codemill.source import LanguageName
from codemill_stages.ingest.globs import matcher

_NOT_SOURCE = Drop("not source", "no known language; see `other_text`")


def fatal(source: Source, problem: str) -> CodemillError:
    """For what `on_error: skip` would have passed over."""
    return CodemillError(
        f"{source.location}: {problem.rstrip('.')}. Mend that source, or go on without it: "
        "--set ingest.on_error=skip"
    )


class IngestOptions(Options):
    include: Several[str] = Field((), description="Globs as in .gitignore. By default everything.")
    exclude: Several[str] = Field((), description="Globs as in .gitignore.")
    languages: Several[LanguageName] | None = Field(
        None, description="By default all that it knows."
    )
    other_text: Several[str] = Field(
        (), description="Globs of files to let in with no language and no tags, such as `*.md`."
    )
    newlines: Literal["lf", "keep"] = Field("lf", description="What becomes of CRLF and CR.")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`skip` puts a broken row, archive or fetch in the ledger and goes on."
    )
    max_file_size: Amount = Field(
        32_000_000, le=10**9, description="Larger files are dropped unread."
    )
    max_row_size: Amount = Field(64_000_000, le=10**9, description="A longer JSONL line is broken.")
    max_expansion: int = Field(
        200, gt=0, description="An archive is broken past this many times its size, plus 256 MB."
    )

    @field_validator("include", "exclude", "other_text")
    @classmethod
    def _valid_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if globs:
            matcher(globs)
        return globs

    def excludes(self, path: str) -> Drop | None:
        if self.include and not matcher(self.include)(path):
            return Drop("excluded", "matches no `include` glob")
        if self.exclude and matcher(self.exclude)(path):
            return Drop("excluded", "matches an `exclude` glob")
        return None

    def refuses(self, path: str, language: str | None) -> Drop | None:
        """Why a file in this language, or in none that codemill knows, is not wanted."""
        if language is None:
            wanted = self.other_text and matcher(self.other_text)(path)
            return None if wanted else _NOT_SOURCE
        if self.languages is not None and language not in self.languages:
            return Drop("language", f"{language} is not in `languages`")
        return None

    def too_large(self, size: int) -> Drop | None:
        if size > self.max_file_size:
            return Drop("too large", f"{size:,} bytes > max_file_size {self.max_file_size:,}")
        return None

"""The options of `ingest`, and what they say about a path."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from codemill import CodemillError, Drop, Source, reasons
from codemill.options import Amount, FilledIn, Options, Several
from codemill.syntax import (
    LANGUAGE_TYPES,
    NOTEBOOK,
    RAW_DATA,
    detect_language,
    extension,
    known_language,
    language_type,
    possible_languages,
)
from codemill_stages._shared.file_kinds import (
    ATTRIBUTIONS,
    CREDENTIALS,
    LICENSE_NAME,
    LOCK_FILE,
    SETTINGS_OR_TEMPLATE,
)
from codemill_stages._shared.licenses import license_place
from codemill_stages.ingest.columns.kept import kept_names
from codemill_stages.ingest.columns.languages import labelled_language
from codemill_stages.ingest.globs import Globs, matcher
from codemill_stages.ingest.opt_outs import OptOuts, entry_or_file

_NOT_SOURCE = Drop(reasons.NOT_SOURCE, "no known language; see `other_text`")
_CHECKPOINT = Drop(reasons.IGNORED, "a copy that Jupyter saved")
_GROUPS = ("handwritten", "all", *LANGUAGE_TYPES)
_LEFT_OUT = {
    "lock": Drop(reasons.LOCK_FILE, "to read it, add its language to `languages`"),
    "credentials": Drop("credentials", "such files hold secrets; see `other_text`"),
    "license": Drop("license file", "to read it, see `other_text`"),
}
_LEFT_OUT_NAME = re.compile(
    f"(?P<lock>{LOCK_FILE})|(?P<credentials>{CREDENTIALS})|(?P<license>{ATTRIBUTIONS})"
)
#: A source file to which no rule applies but that of its extension, unless a special name is near.
_ORDINARY = re.compile(
    r"(?:.*/)?+[^./]++((?:\.[^./]++)*?\.(?:py|go|[cm]?js|[jt]sx|ts|java|kt|scala|[ch](?:pp)?|cc|cs"
    r"|rs|rb|php|swift|dart|lua|jl|hs|sh|sql|vue|s?css))"
)
_SPECIAL = re.compile(rf"{LICENSE_NAME}|\.ipynb_checkpoints/")


def _choice(name: str) -> str:
    return name.lower() if name.lower() in _GROUPS else known_language(name, _GROUPS)


def _one_mapping(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def fatal(source: Source, problem: str) -> CodemillError:
    """For what `on_error: skip` would have passed over."""
    return CodemillError(
        f"{source.location}: {problem.rstrip('.')}. Mend that source, or go on without it: "
        "--set ingest.on_error=skip"
    )


class IngestOptions(Options):
    include: Globs = Field((), description="Globs as in .gitignore. By default everything.")
    exclude: Globs = Field((), description="Globs as in .gitignore.")
    exclude_repos: Several[Annotated[str, AfterValidator(entry_or_file)]] = Field(
        (),
        description="Repositories to leave out: names, owners, URLs, globs or list files.",
    )
    keep: Annotated[Several[str | dict[str, str]], BeforeValidator(_one_mapping)] = Field(
        (),
        description="Columns of the sources to carry, such as `stars`, `meta.url` or `{new: old}`.",
    )
    languages: Several[Annotated[str, AfterValidator(_choice)]] | None = Field(
        None,
        description="Names, the types programming, markup, prose and data, or all. The default is "
        "handwritten: all but lock files, credentials, licence files and raw data.",
    )
    other_text: Globs = Field(
        (), description="Globs of files to let in whatever their language is, such as `*.rules`."
    )
    newlines: Literal["lf", "keep"] = Field("lf", description="What becomes of CRLF and CR.")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`skip` puts a broken row or source in the ledger and goes on."
    )
    max_file_size: Amount = Field(
        32_000_000, le=10**9, description="Larger files are dropped unread."
    )
    max_row_size: Amount = Field(
        64_000_000, le=10**9, description="A longer JSONL line is broken, and a notebook not read."
    )
    max_expansion: int = Field(
        200, gt=0, description="An archive is broken past this many times its size, plus 256 MB."
    )
    opt_outs: FilledIn[OptOuts] = Field(OptOuts(), exclude=True)

    @field_validator("keep")
    @classmethod
    def _valid_names(cls, keep: tuple[str | dict[str, str], ...]) -> Any:
        kept_names(keep)
        return keep

    @property
    def chosen(self) -> tuple[str, ...]:
        """The value of `languages`, with its default filled in."""
        return ("handwritten",) if self.languages is None else self.languages

    def alike(self, paths: Sequence[str]) -> list[str]:
        """Give each path a key, such as `*.py`. Paths with equal keys get the same answers here."""
        if self.include or self.exclude or self.other_text:
            return list(paths)
        keys = [
            "*" + found[1] if found else path
            for path, found in zip(paths, map(_ORDINARY.fullmatch, paths), strict=True)
        ]
        if not _SPECIAL.search("\n".join(paths).lower()):
            return keys
        pairs = zip(paths, keys, strict=True)
        return [path if _SPECIAL.search(path.lower()) else key for path, key in pairs]

    def possible(self, path: str) -> tuple[str | None, ...] | None:
        """What `language_of` may say of a file of this name. None if that could be anything."""
        return (None,) if (found := possible_languages(path)) == () else found

    def language_of(self, path: str, text: str = "", stated: str | None = None) -> str | None:
        """The language of a file, or of a row whose label may state it."""
        if not stated:
            return detect_language(path, text)
        found = labelled_language(stated)
        return "tsx" if found == "typescript" and extension(path) == ".tsx" else found

    def _is_other_text(self, path: str) -> bool:
        return bool(self.other_text and matcher(self.other_text)(path))

    def takes_label(self, label: str) -> bool:
        """Whether `other_text` lets in the rows with this label, which is no known language."""
        return self._is_other_text(label.replace("/", " "))

    def excludes(self, path: str) -> Drop | None:
        if "/.ipynb_checkpoints/" in f"/{path}":
            return _CHECKPOINT
        if self.include and not matcher(self.include)(path):
            return Drop(reasons.EXCLUDED, "matches no `include` glob")
        if self.exclude and matcher(self.exclude)(path):
            return Drop(reasons.EXCLUDED, "matches an `exclude` glob")
        return None

    def refuses(self, path: str, language: str | None) -> Drop | None:
        """Why a file in this language, or in none that codemill knows, is not wanted."""
        chosen = self.chosen
        if self._is_other_text(path) or language in chosen:
            return None
        has_type = chosen != ("handwritten",) and language_type(language) in chosen
        if has_type or (language and "all" in chosen):
            return None
        if "handwritten" in chosen or "all" in chosen:
            found = _LEFT_OUT_NAME.fullmatch(name := path.rpartition("/")[2])
            if found or license_place(path):
                return _LEFT_OUT[(found and found.lastgroup) or "license"]
            if language not in RAW_DATA and (language or re.fullmatch(SETTINGS_OR_TEMPLATE, name)):
                return None
        return (
            Drop(reasons.LANGUAGE, f"{language} is not in `languages`") if language else _NOT_SOURCE
        )

    def may_want(self, path: str) -> bool:
        """Whether a file of this name has to be read."""
        possible = self.possible(path)
        return possible is None or not all(self.refuses(path, language) for language in possible)

    @property
    def takes_unlabelled_rows(self) -> bool:
        """A row that says nothing of its language may well be code."""
        return not {"handwritten", "all", "programming"}.isdisjoint(self.chosen)

    @property
    def largest_read(self) -> int:
        """Most of a notebook is output, so `max_file_size` is for the script that it becomes."""
        if self.refuses("", NOTEBOOK):
            return self.max_file_size
        return max(self.max_file_size, self.max_row_size)

    def too_large(self, size: int, language: str | None = None) -> Drop | None:
        """Give the language for a file as it is stored."""
        if size <= (limit := self.largest_read if language == NOTEBOOK else self.max_file_size):
            return None
        option = "max_file_size" if limit == self.max_file_size else "max_row_size"
        return Drop("too large", reasons.past_limit(f"{size:,} bytes", option, limit))

"""The `filter` stage: drops files that a model should not learn from."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import Field, field_validator

from codemill import Drop, MapStage, Result
from codemill.options import Several, Share
from codemill.syntax import (
    LINGUIST,
    UnparsableError,
    error_share,
    parsed_language,
    parser_libraries,
)
from codemill_stages._shared.licenses import LICENSE_LIBRARIES, allow_list, is_allowed
from codemill_stages.filter import content, origins
from codemill_stages.filter.files import File, files_in
from codemill_stages.ingest.globs import matcher

_RULES_WITH_LIMITS = (
    "max_lines",
    "max_markup_lines",
    "max_data_lines",
    "min_visible_share",
    "max_mean_line_length",
    "max_line_length",
    "min_letter_share",
    "max_blob_length",
    "max_blob_share",
    "max_syntax_error_share",
    "licenses",
)
_MINIFIED_NAME = re.compile(r"[.-]min\.[cm]?js$", re.I)
_MINIFIED_LINE = 200  # characters on average; nobody writes such lines by hand


class Filter(MapStage):
    """Drop vendored, generated, minified and data-like files. `off` turns a rule off."""

    reads: ClassVar = (
        *("path", "language", "text", "license", "vendored", "generated"),
        *("prompt", "conversation"),
    )
    libraries: ClassVar = (*parser_libraries(), *LICENSE_LIBRARIES, LINGUIST, "google-re2")

    drop_empty: bool = Field(True, description="Files with nothing but whitespace.")
    drop_vendored: bool = Field(
        True, description="By `vendor_folders`, Linguist's rules or .gitattributes."
    )
    vendor_folders: Several[str] = Field(
        origins.VENDOR_FOLDERS, description="At any depth. One that you take out is kept."
    )
    drop_generated: bool = Field(
        True, description="By a notice, a name, Linguist's rules or .gitattributes."
    )
    drop_minified: bool = Field(True, description="`.min.js`, and long lines with hardly a space.")
    ignore_linguist: Several[str] = Field(
        (),
        description="Globs of files to exempt from Linguist's rules, such as `cache/` or `*`.",
    )
    drop_raw_data: bool = Field(
        True, description="Pictures, fonts, tables and keys: SVG, CSV and the like."
    )
    max_lines: int | None = Field(100_000, gt=0, description="Lines in a file.")
    max_markup_lines: int | None = Field(
        2_000, description="Lines in HTML, CSS and the like.", gt=0
    )
    max_data_lines: int | None = Field(
        512, description="Lines in JSON, YAML and the like, and in plain text.", gt=0
    )
    min_visible_share: Share | None = Field(
        0.2, description="The share of an HTML page that is text."
    )
    max_mean_line_length: int | None = Field(
        100, gt=0, description="Mean characters in a line, except in prose."
    )
    max_line_length: int | None = Field(
        1_000, gt=0, description="Characters in any line, except in prose."
    )
    min_letter_share: Share | None = Field(
        0.25, description="The share of characters that are letters."
    )
    max_blob_length: int | None = Field(
        1_024, gt=0, description="Characters in a run of base64, hex or escapes."
    )
    max_blob_share: Share | None = Field(
        0.5, description="The share of a file that such runs make up."
    )
    max_syntax_error_share: Share | None = Field(
        None, description="The share of bytes in syntax errors. It costs a second parse."
    )
    licenses: Several[str] | None = Field(
        None,
        description="The SPDX ids to allow, `permissive` or `unknown`. By default all.",
    )

    @field_validator("ignore_linguist")
    @classmethod
    def _valid_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        matcher(globs)
        return globs

    @field_validator(*_RULES_WITH_LIMITS, mode="before")
    @classmethod
    def _off(cls, value: Any) -> Any:
        if value is True:
            raise ValueError("a limit is a number, or `off`")
        return None if value is False or value == "off" else value

    @field_validator("licenses")
    @classmethod
    def _known_ids(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and allow_list(names)

    def apply(self, table: pa.Table) -> Result:
        """The cheapest and most telling rules come first.

        Each sees all the files before the next one does, which the processor's caches reward.
        """
        drops: dict[int, Drop] = {}

        def sift(files: list[File], *rules: Callable[[File], Drop | None]) -> list[File]:
            for rule in rules:
                if found := {it.row: drop for it in files if (drop := rule(it))}:
                    drops.update(found)
                    files = [it for it in files if it.row not in found]
            return files

        files = files_in(table)
        # A conversation or a sample is no file, and "42" or one long line can be a good answer.
        sift([it for it in files if it.is_answer], self._empty, self._license, self._syntax)
        files = [it for it in files if not it.is_answer]
        files = sift(files, self._vendored, self._empty, self._generated, self._license)
        files = sift([it for it in files if it.text], self._many_lines, self._minified)
        files = sift(files, self._looks_vendored, self._looks_generated, self._raw_data)
        # The limits below would drop nearly all that `drop_raw_data` lets in.
        files = sift([it for it in files if not it.is_raw], self._for_its_type, self._long_lines)
        sift(files, self._looks_minified, self._blobs, self._few_letters, self._syntax)
        return Result(drops=dict(sorted(drops.items())))

    def _empty(self, file: File) -> Drop | None:
        return Drop("empty") if self.drop_empty and (not file.text or file.text.isspace()) else None

    def _license(self, file: File) -> Drop | None:
        if self.licenses is None or is_allowed(file.license, self.licenses):
            return None
        return Drop("license", f"{file.license or 'unknown'} is not in `licenses`")

    def _vendored(self, file: File) -> Drop | None:
        if not self.drop_vendored or file.vendored is False:
            return None
        if file.vendored:
            return Drop("vendored", "linguist-vendored in .gitattributes")
        folder = next(filter(self.vendor_folders.__contains__, file.path.split("/")[:-1]), None)
        return None if folder is None else Drop("vendored", f"in {folder}/")

    def _generated(self, file: File) -> Drop | None:
        if not self.drop_generated or file.generated is False:
            return None
        if file.generated:
            return Drop("generated", "linguist-generated in .gitattributes")
        return _drop("generated", origins.declares_generated(file))

    def _many_lines(self, file: File) -> Drop | None:
        return _over(file.lines, "max_lines", self.max_lines)

    def _minified(self, file: File) -> Drop | None:
        if not self.drop_minified or file.is_prose or file.is_raw:
            return None
        if _MINIFIED_NAME.search(file.path):
            return Drop("minified", "by its name")
        if file.mean_line > _MINIFIED_LINE and content.is_dense(file.text):
            return Drop("minified", f"{file.mean_line:,.0f} characters a line, and few spaces")
        return None

    def _by_linguist(self, file: File) -> bool:
        exempt = self.ignore_linguist
        return not (exempt and matcher(exempt)(file.path))

    def _looks_vendored(self, file: File) -> Drop | None:
        undecided = self.drop_vendored and file.vendored is None and self._by_linguist(file)
        return _drop("vendored", origins.looks_vendored(file)) if undecided else None

    def _looks_generated(self, file: File) -> Drop | None:
        undecided = self.drop_generated and file.generated is None and self._by_linguist(file)
        return _drop("generated", origins.looks_generated(file)) if undecided else None

    def _looks_minified(self, file: File) -> Drop | None:
        applies = self.drop_minified and self._by_linguist(file)
        return _drop("minified", origins.looks_minified(file)) if applies else None

    def _raw_data(self, file: File) -> Drop | None:
        if file.is_raw and self.drop_raw_data:
            return Drop("raw data", f"{file.language}; see `drop_raw_data`")
        return None

    def _for_its_type(self, file: File) -> Drop | None:
        if file.kind == "data" or (file.kind == "prose" and file.language == "text"):
            return _over(file.lines, "max_data_lines", self.max_data_lines)
        if file.kind != "markup":
            return None
        most = None if file.is_prose else self.max_markup_lines
        if drop := _over(file.lines, "max_markup_lines", most):
            return drop
        least = self.min_visible_share if file.language == "html" else None
        if least and (share := content.visible_share(file.text)) < least:
            return Drop("little text", f"{share:.3f} < min_visible_share {least}")
        return None

    def _long_lines(self, file: File) -> Drop | None:
        if file.is_prose:
            return None
        if (limit := self.max_line_length) and file.widest_line > limit:
            lengths = list(map(len, file.body().split("\n")))
            if (longest := max(lengths)) > limit:
                where = f"line {lengths.index(longest) + 1}"
                return Drop("long line", f"{longest:,} > max_line_length {limit:,} at {where}")
        if (limit := self.max_mean_line_length) and (mean := file.mean_line) > limit:
            return Drop("long mean line", f"{mean:,.1f} > max_mean_line_length {limit:,}")
        return None

    def _blobs(self, file: File) -> Drop | None:
        for kind, lengths in content.blobs(file.text) if file.may_hold_blob else ():
            longest, share = max(lengths, default=0), sum(lengths) / len(file.text)
            if (limit := self.max_blob_length) and longest > limit:
                detail = f"{longest:,} characters of {kind} > max_blob_length {limit:,}"
                return Drop("encoded data", detail)
            if (most := self.max_blob_share) is not None and share > most:
                return Drop("encoded data", f"{share:.2f} is {kind} > max_blob_share {most}")
        return None

    def _few_letters(self, file: File) -> Drop | None:
        least = self.min_letter_share
        if least and (share := content.letter_share(file.text, least)) < least:
            return Drop("few letters", f"{share:.3f} < min_letter_share {least}")
        return None

    def _syntax(self, file: File) -> Drop | None:
        most = self.max_syntax_error_share
        if most is not None and (syntax := parsed_language(file.language)):
            with suppress(UnparsableError):
                if (share := error_share(file.text.encode(), syntax)) > most:
                    return Drop("syntax errors", f"{share:.3f} > max_syntax_error_share {most}")
        return None


def _drop(reason: str, sign: str | None) -> Drop | None:
    return Drop(reason, sign) if sign else None


def _over(lines: int, option: str, limit: int | None) -> Drop | None:
    is_over = limit and lines > limit
    return Drop("many lines", f"{lines:,} > {option} {limit:,}") if is_over else None

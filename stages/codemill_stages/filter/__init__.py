"""The `filter` stage: drops files that a model should not learn from."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import Field, field_validator

from codemill import Drop, MapStage, Result
from codemill.options import EDITION, Edition, Several, Share
from codemill.syntax import (
    LINGUIST,
    NOTEBOOK,
    RAW_DATA,
    UnparsableError,
    error_share,
    extension,
    language_type,
    parsed_language,
    parser_libraries,
)
from codemill_stages._shared.licenses import LICENSE_LIBRARIES, allow_list, is_allowed
from codemill_stages.filter import content, origins
from codemill_stages.ingest.globs import matcher

_PROSE = (".md", ".markdown", ".rst", ".txt", ".tex", ".adoc")  # a paragraph is often one line
_MARKDOWN_CELL = re.compile(r"^(\S+) %% \[\w+\]\n(?:\1.*\n)*", re.M)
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


def _unrecorded(default: Any, description: str, **limits: Any) -> Any:
    """An option whose default stays out of a version's id."""
    return Field(default, description=description, exclude_if=lambda it: it == default, **limits)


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
    ignore_linguist: Several[str] = _unrecorded(
        (), "Globs of files that are exempt from Linguist's rules, such as `cache/` or `*`."
    )
    drop_raw_data: bool = _unrecorded(
        True, "Pictures, fonts, tables and keys: SVG, CSV and the like."
    )
    max_lines: int | None = Field(100_000, gt=0, description="Lines in a file.")
    max_markup_lines: int | None = _unrecorded(2_000, "Lines in HTML, CSS and the like.", gt=0)
    max_data_lines: int | None = _unrecorded(
        512, "Lines in JSON, YAML and the like, and in plain text.", gt=0
    )
    min_visible_share: Share | None = _unrecorded(0.2, "The share of an HTML page that is text.")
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
    edition: Edition = EDITION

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
        suspects, widest = (
            content.may_hold_blobs(table["text"]),
            content.widest_lines(table["text"]),
        )
        drops = {}
        for row, doc in enumerate(table.to_pylist()):
            prompt, conversation = doc.pop("prompt", None), doc.pop("conversation", None)
            if conversation or (prompt is not None and self.edition > 1):
                faults = self._answer_faults(doc["text"], doc["language"], doc["license"])
            else:
                faults = self._faults(suspects[row], widest[row], **doc)
            if drop := next(faults, None):
                drops[row] = drop
        return Result(drops=drops)

    def _answer_faults(
        self, text: str, language: str | None, license: str | None
    ) -> Iterator[Drop]:
        """A conversation or a sample is no file, and "42" or one long line can be a good answer."""
        yield from self._emptiness(text)
        yield from self._license_faults(license)
        yield from self._syntax_faults(text, language)

    def _emptiness(self, text: str) -> Iterator[Drop]:
        if self.drop_empty and (not text or text.isspace()):
            yield Drop("empty")

    def _license_faults(self, license: str | None) -> Iterator[Drop]:
        if self.licenses is not None and not is_allowed(license, self.licenses):
            yield Drop("license", f"{license or 'unknown'} is not in `licenses`")

    def _faults(
        self,
        may_hold_blob: bool,
        widest_line: int,
        path: str,
        language: str | None,
        text: str,
        license: str | None,
        vendored: bool | None,
        generated: bool | None,
    ) -> Iterator[Drop]:
        """The cheapest and most telling come first."""
        if self.drop_vendored and (sign := self._vendored(path, vendored)):
            yield Drop("vendored", sign)
        yield from self._emptiness(text)
        if self.drop_generated and (sign := self._generated(path, text, language, generated)):
            yield Drop("generated", sign)
        yield from self._license_faults(license)
        if not text:
            return
        kind = language_type(language) if self.edition > 1 else None
        is_prose = kind == "prose" or (extension(path) in _PROSE and kind != "programming")
        body = _body(text, language)
        lines = body.count("\n") + 1
        mean = (len(body) + 1 - lines) / lines
        if self.max_lines and lines > self.max_lines:
            yield Drop("many lines", f"{lines:,} > max_lines {self.max_lines:,}")
        is_raw = self.edition > 1 and language in RAW_DATA
        if self.drop_minified and not (is_prose or is_raw):
            yield from _minified(path, text, mean)
        by_linguist = self.edition > 1 and not (
            self.ignore_linguist and matcher(self.ignore_linguist)(path)
        )
        if by_linguist:
            yield from self._origin_faults(path, text, language, vendored, generated)
        if is_raw:  # the limits below would drop nearly all that `drop_raw_data` lets in
            if self.drop_raw_data:
                yield Drop("raw data", f"{language}; see `drop_raw_data`")
            return
        yield from self._type_faults(text, language, kind, lines, is_prose)
        if not is_prose:
            yield from self._line_faults(body, widest_line, mean)
        if by_linguist and self.drop_minified and (sign := origins.looks_minified(path, text)):
            yield Drop("minified", sign)
        if may_hold_blob:
            yield from self._blob_faults(text)
        if (least := self.min_letter_share) and (
            share := content.letter_share(text, least)
        ) < least:
            yield Drop("few letters", f"{share:.3f} < min_letter_share {least}")
        yield from self._syntax_faults(text, language)

    def _syntax_faults(self, text: str, language: str | None) -> Iterator[Drop]:
        most = self.max_syntax_error_share
        if most is not None and (syntax := parsed_language(language)):
            with suppress(UnparsableError):
                if (share := error_share(text.encode(), syntax)) > most:
                    yield Drop("syntax errors", f"{share:.3f} > max_syntax_error_share {most}")

    def _vendored(self, path: str, marked: bool | None) -> str | None:
        if marked is not None:
            return "linguist-vendored in .gitattributes" if marked else None
        return next((f"in {it}/" for it in path.split("/")[:-1] if it in self.vendor_folders), None)

    def _generated(
        self, path: str, text: str, language: str | None, marked: bool | None
    ) -> str | None:
        if marked is not None:
            return "linguist-generated in .gitattributes" if marked else None
        return origins.declares_generated(path, text, language, self.edition)

    def _origin_faults(
        self,
        path: str,
        text: str,
        language: str | None,
        vendored: bool | None,
        generated: bool | None,
    ) -> Iterator[Drop]:
        """Of a file on which `.gitattributes` is silent."""
        # Linguist knows these folders too, and must not overrule `vendor_folders`.
        path = "/".join("_" if it in origins.VENDOR_FOLDERS else it for it in path.split("/"))
        undecided = self.drop_vendored and vendored is None
        if undecided and (sign := origins.looks_vendored(path, text, language)):
            yield Drop("vendored", sign)
        undecided = self.drop_generated and generated is None
        if undecided and (sign := origins.looks_generated(path, text)):
            yield Drop("generated", sign)

    def _type_faults(
        self, text: str, language: str | None, kind: str | None, lines: int, is_prose: bool
    ) -> Iterator[Drop]:
        is_data = kind == "data" or (kind == "prose" and language == "text")
        if is_data and (limit := self.max_data_lines) and lines > limit:
            yield Drop("many lines", f"{lines:,} > max_data_lines {limit:,}")
        if kind == "markup" and not is_prose and (limit := self.max_markup_lines) and lines > limit:
            yield Drop("many lines", f"{lines:,} > max_markup_lines {limit:,}")
        least = self.min_visible_share if kind and language == "html" else None
        if least and (share := content.visible_share(text)) < least:
            yield Drop("little text", f"{share:.3f} < min_visible_share {least}")

    def _line_faults(self, body: str, widest: int, mean: float) -> Iterator[Drop]:
        if (limit := self.max_line_length) and widest > limit:
            lengths = list(map(len, body.split("\n")))
            if (longest := max(lengths)) > limit:
                where = f"line {lengths.index(longest) + 1}"
                yield Drop("long line", f"{longest:,} > max_line_length {limit:,} at {where}")
        if (limit := self.max_mean_line_length) and mean > limit:
            yield Drop("long mean line", f"{mean:,.1f} > max_mean_line_length {limit:,}")

    def _blob_faults(self, text: str) -> Iterator[Drop]:
        for kind, lengths in content.blobs(text):
            longest, share = max(lengths, default=0), sum(lengths) / len(text)
            if (limit := self.max_blob_length) and longest > limit:
                yield Drop(
                    "encoded data", f"{longest:,} characters of {kind} > max_blob_length {limit:,}"
                )
            if (most := self.max_blob_share) is not None and share > most:
                yield Drop("encoded data", f"{share:.2f} is {kind} > max_blob_share {most}")


def _body(text: str, language: str | None) -> str:
    """Its lines, with one character between them. A notebook's Markdown counts as empty lines."""
    if language == NOTEBOOK:
        text = _MARKDOWN_CELL.sub(lambda cell: "\n" * cell[0].count("\n"), text)
    return (text.replace("\r\n", "\n") if "\r" in text else text).removesuffix("\n")


def _minified(path: str, text: str, mean: float) -> Iterator[Drop]:
    if _MINIFIED_NAME.search(path):
        yield Drop("minified", "by its name")
    if mean > _MINIFIED_LINE and content.is_dense(text):
        yield Drop("minified", f"{mean:,.0f} characters a line, and few spaces")

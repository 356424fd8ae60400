"""The `filter` stage: drops files that a model should not learn from."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, ValidationInfo, field_validator

from codemill import MapStage, Result
from codemill.documents import CHANGES, are_files
from codemill.options import Several, Share
from codemill.reasons import EMPTY, GENERATED, LICENSE, MINIFIED, RAW, VENDORED, past_limit
from codemill.syntax import (
    LINGUIST,
    RAW_DATA,
    UnparsableError,
    error_share,
    language_type,
    parsed_language,
    parser_libraries,
    syntax_digest,
)
from codemill.toolkit import for_each_distinct
from codemill_stages._shared.licenses import LICENSE_LIBRARIES, allow_list, is_allowed
from codemill_stages.filter import content, origins
from codemill_stages.filter.files import Files, Mask, SourceFile, matching, where
from codemill_stages.ingest.globs import Globs, matcher

_MINIFIED_LINE = 200  # characters on average; nobody writes such lines by hand
_PROSE = r"(?i)\.(md|mdx|markdown|rst|txt|tex|adoc)$"  # a paragraph is often one line
#: The languages that data is dumped in, and the paths of what is written in them by hand.
_DUMPS = r"^(json|jsonld|xml|xml property list|yaml|turtle|edn|diff|text)$"
_WORKFLOW_OR_SCHEMA = r"(?i)(^|/)\.[^/]|compose\.|schema|openapi|values\.|\.(xsd|xaml|\w+proj)$"
#: Markup that is as much source as code is.
_COMPONENTS = r"^(vue|svelte|astro|scss|sass|less|html\+\w+)$"
#: The syntax of a template engine, or the element that an application is mounted on.
_TEMPLATE = (
    r"\{[{%]|<[%#]|<\?(php|=)|\$\{|\s(th:\w|ng-\w|v-(if|for|model|bind)|\*ng|\[\(?\w+\)?\]=|\(\w+\)=)"
    r"""|<app-|\sid=["'](app|root)["']"""
)


class Filter(MapStage):
    """Drop vendored, generated, minified and data-like files. `off` turns a rule off."""

    reads: ClassVar = (
        *("path", "language", "text", "license", "vendored", "generated"),
        *("prompt", "conversation"),
    )
    may_read: ClassVar = (CHANGES,)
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
    ignore_linguist: Globs = Field(
        (),
        description="Globs of files to exempt from Linguist's rules, such as `cache/` or `*`.",
    )
    drop_raw_data: bool = Field(
        True, description="Pictures, fonts, tables and keys, such as SVG, CSV or a list in JSON."
    )
    max_lines: int | None = Field(100_000, gt=0, description="Lines in a file.")
    max_markup_lines: int | None = Field(
        2_000, description="Lines in HTML, CSS, schemas, settings and the like.", gt=0
    )
    max_data_lines: int | None = Field(
        512,
        description="Lines in JSON, YAML, XML and plain text, but for workflows and schemas.",
        gt=0,
    )
    min_visible_share: Share | None = Field(
        0.2, description="The share of an HTML page that is text, unless it is a template."
    )
    max_mean_line_length: int | None = Field(
        100, gt=0, description="Mean characters in a line, except in prose and templates."
    )
    max_line_length: int | None = Field(
        1_000, gt=0, description="Characters beyond which a line is long, except in prose."
    )
    max_long_line_share: Share | None = Field(
        0.5, description="The share of a file that long lines make up. With 0, one is too many."
    )
    min_letter_share: Share | None = Field(
        0.25, description="The share of characters that are letters."
    )
    max_blob_length: int | None = Field(
        1_024, gt=0, description="Characters in a run of base64, hex or escapes, such as a picture."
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

    @field_validator("*", mode="before")
    @classmethod
    def _off(cls, value: Any, about: ValidationInfo) -> Any:
        if not (about.field_name or "").startswith(("max_", "min_", "licenses")):
            return value
        if value is True:
            raise ValueError("a limit is a number, or `off`")
        return None if value is False or value == "off" else value

    @field_validator("licenses")
    @classmethod
    def _known_ids(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and allow_list(names)

    def depends_on(self) -> Any:
        return syntax_digest()

    def apply(self, table: pa.Table) -> Result:
        """The first rule that drops a file gives the reason, so the most telling come first."""
        files = Files(table)
        # A conversation or a sample is no file, and "42" or one long line can be a good answer.
        is_answer = ~are_files(table)
        if CHANGES in table.column_names:  # a commit stands or falls with its files
            files.open &= np.asarray(table[CHANGES].is_null())
        self._origins(files, ~is_answer)
        if self.drop_empty:
            is_blank = (files.letters == 0) & (CHANGES not in table.column_names)
            files.drop(is_blank, EMPTY, lambda file: None if file.text.strip() else "")
        self._licenses(files)
        is_file = ~is_answer & (files.sizes > 0)
        self._many_lines(files, is_file, "max_lines")
        is_list = matching(files.languages, "^json$") & matching(files.texts, r"^\s*\[")
        is_raw = is_file & (is_list | where(files.languages, RAW_DATA.__contains__))
        if self.drop_raw_data:
            files.drop(is_raw, RAW, lambda file: f"{file.language}; see `drop_raw_data`")
        # These limits would drop nearly all that `drop_raw_data` lets in.
        self._limits(files, is_file & ~is_raw)
        if self.max_syntax_error_share is not None:
            files.drop((is_file & ~is_raw) | is_answer, "syntax errors", self._syntax)
        return Result(drops=dict(sorted(files.drops.items())))

    def _limits(self, files: Files, rows: Mask) -> None:
        """Apply the limits on lines and characters that hold for each file's type of language."""
        paths, languages = files.paths, files.languages
        kinds = for_each_distinct(languages, language_type)
        is_prose = (kinds == "prose") | (matching(paths, _PROSE) & (kinds != "programming"))
        is_dump = matching(languages, _DUMPS) & ~matching(paths, _WORKFLOW_OR_SCHEMA)
        is_markup = (kinds == "markup") & ~is_prose & ~matching(languages, _COMPONENTS)
        is_markup |= kinds == "data"
        is_template = (kinds == "markup") & ~matching(languages, "^css$")
        if self.drop_minified:
            self._minified(files, rows & ~is_prose)
        self._many_lines(files, rows & is_dump, "max_data_lines")
        self._many_lines(files, rows & ~is_dump & is_markup, "max_markup_lines")
        files.drop(rows & matching(languages, "^html$"), "little text", self._little_text)
        self._long_lines(files, rows & ~is_prose, is_template)
        files.drop(rows & matching(files.texts, content.ANY_BLOB), "encoded data", self._blobs)
        has_few_letters = files.letters < (self.min_letter_share or 0) * files.sizes
        files.drop(rows & has_few_letters, "few letters", self._letters)

    def _origins(self, files: Files, rows: Mask) -> None:
        """Drop what nobody here wrote by hand. An attribute that is turned off keeps a file."""
        vendored = rows & ~files.marked("vendored", False) & self.drop_vendored
        generated = rows & ~files.marked("generated", False) & self.drop_generated
        for reason, open_to in ((VENDORED, vendored), (GENERATED, generated)):
            detail = f"marked as {reason}, by .gitattributes or by its row"
            files.drop(open_to & files.marked(reason, True), reason, detail)
        folders = for_each_distinct(files.folders, self._vendor_folder)
        files.drop(vendored & folders.astype(bool), VENDORED, lambda file: folders[file.row])
        suspects = origins.may_be_generated(files)
        files.drop(generated & suspects, GENERATED, origins.declares_generated)
        is_minified = matching(files.paths, r"(?i)[.-]min\.([cm]?js|css)$")
        files.drop(rows & is_minified & self.drop_minified, MINIFIED, "by its name")
        vendored &= origins.may_be_vendored(files)
        files.drop(vendored, VENDORED, self._by_linguist(origins.looks_vendored))
        files.drop(generated & suspects, GENERATED, self._by_linguist(origins.looks_generated))

    def _vendor_folder(self, folder: str) -> str | None:
        name = next(filter(self.vendor_folders.__contains__, folder.split("/")), None)
        return name and f"in {name}/"

    def _by_linguist(
        self, rule: Callable[[SourceFile], str | None]
    ) -> Callable[[SourceFile], str | None]:
        exempt = self.ignore_linguist
        return lambda file: None if exempt and matcher(exempt)(file.path) else rule(file)

    def _licenses(self, files: Files) -> None:
        if (allowed := self.licenses) is not None:
            names = files.table["license"].cast(pa.string())
            refused = where(names, lambda name: not is_allowed(name, allowed))
            shown = names.fill_null("unknown")
            files.drop(refused, LICENSE, lambda file: f"{shown[file.row]} is not in `licenses`")

    def _many_lines(self, files: Files, rows: Mask, option: str) -> None:
        if limit := getattr(self, option):
            rows = rows & (files.lines > limit)
            files.drop(
                rows,
                "many lines",
                lambda file: past_limit(f"{files.lines[file.row]:,}", option, limit),
            )

    def _minified(self, files: Files, rows: Mask) -> None:
        def dense(file: SourceFile) -> str | None:
            mean = np.mean(file.line_lengths())
            is_dense = mean > _MINIFIED_LINE and content.is_dense(file.text)
            return f"{mean:,.0f} characters a line, and few spaces" if is_dense else None

        files.drop(rows & (files.sizes > _MINIFIED_LINE * files.lines), MINIFIED, dense)

    def _little_text(self, file: SourceFile) -> str | None:
        least = self.min_visible_share
        if least and not re.search(_TEMPLATE, file.text):
            share = content.visible_share(file.text)
            return past_limit(f"{share:.3f}", "min_visible_share", least) if share < least else None
        return None

    def _long_lines(self, files: Files, rows: Mask, is_template: Mask) -> None:
        limit, most_on_average = self.max_line_length or np.inf, self.max_mean_line_length or np.inf

        def long_lines(file: SourceFile) -> str | None:
            lengths = file.line_lengths()
            excess = sum(length for length in lengths if length > limit) - limit
            # The first `limit` characters are free, so that one such line costs no short file.
            if excess <= (self.max_long_line_share or 0) * sum(lengths) and min(lengths) <= limit:
                return None
            line = lengths.index(longest := max(lengths)) + 1
            return past_limit(f"{longest:,}", "max_line_length", limit) + f" at line {line}"

        def long_mean(file: SourceFile) -> str | None:
            lengths = sorted(length for length in file.line_lengths() if length <= limit)
            mean = np.mean((lengths[:-1] if self.max_long_line_share else []) or lengths or 0)
            if mean > most_on_average:
                return past_limit(f"{mean:,.1f}", "max_mean_line_length", most_on_average)
            return None

        if self.max_long_line_share is not None:
            files.drop(rows & (files.widest > limit), "long line", long_lines)
        is_wide = files.sizes > most_on_average * files.lines
        files.drop(rows & is_wide & ~is_template, "long mean line", long_mean)

    def _blobs(self, file: SourceFile) -> str | None:
        for kind, lengths in content.blobs(file.text):
            longest, share = max(lengths, default=0), sum(lengths) / len(file.text)
            # An icon or a certificate does not cost a file that is mostly code.
            leeway = 4 if self.max_long_line_share and share < 1 / 5 else 1
            if (limit := self.max_blob_length) and longest > limit * leeway:
                return past_limit(f"{longest:,} characters of {kind}", "max_blob_length", limit)
            if (most := self.max_blob_share) is not None and share > most:
                return past_limit(f"{share:.2f} is {kind}", "max_blob_share", most)
        return None

    def _letters(self, file: SourceFile) -> str | None:
        share, least = sum(map(str.isalpha, file.text)) / len(file.text), self.min_letter_share or 0
        return past_limit(f"{share:.3f}", "min_letter_share", least) if share < least else None

    def _syntax(self, file: SourceFile) -> str | None:
        most = self.max_syntax_error_share
        if most is not None and (syntax := parsed_language(file.language)):
            with suppress(UnparsableError):
                if (share := error_share(file.text.encode(), syntax)) > most:
                    return past_limit(f"{share:.3f}", "max_syntax_error_share", most)
        return None

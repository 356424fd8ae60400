"""What the `tag` and `indent` stages add to a document, done for texts outside a pipeline."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypedDict

from codemill.errors import UsageError, check_keywords, suggest
from codemill.syntax.description import as_unit
from codemill.syntax.isolation import UnparsableError
from codemill.syntax.languages import KINDS, known_language, parsed_language
from codemill.syntax.rules import Rules
from codemill.syntax.spans import find_spans
from codemill.syntax.unfinished import find_open_spans
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.grammar import AnnotatedText, Middle, unit_of
from codemill.tokenizer.model.settings import Settings

log = logging.getLogger(__name__)


class EncodeOptions(TypedDict, total=False):
    """The keyword arguments that every way of encoding takes."""

    #: False for none, or the kinds to use. By default those that the tokenizer was made for.
    tags: bool | Collection[str]
    #: False leaves indentation as plain whitespace.
    indent: bool
    #: "tab" or a number of spaces, in place of detection.
    indent_unit: str | int | None
    go_version: str | None
    #: For a model that was trained with repository context.
    repo: str | None
    path: str | None
    bos: bool
    eos: bool


def as_bytes(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise UsageError(
            f"the text has a lone surrogate at character {error.start}, so it is not valid "
            "Unicode. Read the file with its real encoding, or with errors='replace'."
        ) from None
    except AttributeError:
        raise UsageError(f"expected a str, not {type(text).__name__}.") from None


def tag_kinds(tags: bool | Collection[str] | None, default: Collection[str]) -> Collection[str]:
    if tags is None or isinstance(tags, bool):
        return default if tags else ()
    kinds = [tags] if isinstance(tags, str) else tags
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise UsageError(f"there is no kind of tag {unknown[0]!r}. {suggest(unknown[0], KINDS)}")
    return kinds


@cache
def _warn_once(language: str) -> None:
    log.warning(
        "This tokenizer has no tags for %s, so it is untagged. For a model that is yet to learn "
        "them, use extend(all_languages=True) or train a tokenizer.",
        language,
    )


def annotate(
    source: bytes,
    language: str | None,
    settings: Settings,
    rules: Rules,
    options: Mapping[str, Any],
    *,
    fim: Middle | None = None,
    unfinished: bool = False,
) -> AnnotatedText:
    check_keywords(options, EncodeOptions.__annotations__)
    if language is not None and not (isinstance(language, str) and language in rules.descriptions):
        language = known_language(language)
    doc, syntax = AnnotatedText(source, language, fim=fim), rules.language(language)
    header = {name: str(value) for name, value in options.items() if value is not None}
    doc.repo, doc.path = header.get("repo"), header.get("path")
    if settings.tags and doc.language in ("go", None):  # as in a recipe, it comes with the tags
        doc.go_version = header.get("go_version")
    doc.bos = options.get("bos", True)
    doc.eos = options.get("eos", not unfinished) and c.EOS in settings.controls
    if language and not fim and (kinds := tag_kinds(options.get("tags", True), settings.tags)):
        with suppress(UnparsableError):
            if syntax and unfinished:
                doc.spans = find_open_spans(source, syntax, kinds)
            elif syntax:
                doc.spans = find_spans(source, syntax, kinds)
            elif parsed_language(language):
                _warn_once(language)
    if settings.indent and options.get("indent", True):
        unit = options.get("indent_unit") or settings.indent_unit
        doc.unit = as_unit(unit) if unit else unit_of(source, syntax, fim)
    return doc

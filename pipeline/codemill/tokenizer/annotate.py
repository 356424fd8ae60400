"""What the `tag` and `indent` stages add to a document, done for texts outside a pipeline."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from codemill.errors import UsageError, suggest
from codemill.syntax.indent import as_unit
from codemill.syntax.languages import KINDS, detect_language, language_named
from codemill.syntax.parsing import UnparsableError
from codemill.syntax.spans import find_spans
from codemill.syntax.unfinished import find_open_spans
from codemill.text import NotTextError, decode, with_lf
from codemill.tokenizer import controls as c
from codemill.tokenizer.grammar import Annotated, Fim, unit_of
from codemill.tokenizer.vocabulary import Settings

if TYPE_CHECKING:
    from codemill.tokenizer.training import TrainOptions

log = logging.getLogger(__name__)

_BATCH_BYTES = 4_000_000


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


def annotate(
    source: bytes,
    language: str | None,
    settings: Settings,
    options: Mapping[str, Any],
    *,
    fim: Fim | None = None,
    unfinished: bool = False,
) -> Annotated:
    if unknown := set(options) - set(EncodeOptions.__annotations__):
        name = unknown.pop()
        raise TypeError(f"no argument {name!r}. {suggest(name, EncodeOptions.__annotations__)}")
    syntax = None if language is None else language_named(language)
    doc = Annotated(source, syntax.name if syntax else None, fim=fim)
    header = {name: str(value) for name, value in options.items() if value is not None}
    doc.repo, doc.path = header.get("repo"), header.get("path")
    if settings.tags and doc.language in ("go", None):  # as in a recipe, it comes with the tags
        doc.go_version = header.get("go_version")
    doc.bos = options.get("bos", True)
    doc.eos = options.get("eos", not unfinished) and c.EOS in settings.controls
    if syntax and not fim and (kinds := tag_kinds(options.get("tags", True), settings.tags)):
        with suppress(UnparsableError):
            doc.spans = (find_open_spans if unfinished else find_spans)(source, syntax, kinds)
    if settings.indent and options.get("indent", True):
        unit = options.get("indent_unit") or settings.indent_unit
        doc.unit = as_unit(unit) if unit else unit_of(source, doc.language, fim)
    return doc


def read_code(path: Path) -> Iterator[tuple[str, str | None]]:
    """A file's text and language, or those of all the source files under a folder."""
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}.")
    in_folder = path.is_dir()
    for file in sorted(path.rglob("*")) if in_folder else [path]:
        language = detect_language(file.name)
        if in_folder and (language is None or file.is_symlink() or not file.is_file()):
            continue
        try:
            text = with_lf(decode(file.read_bytes(), language).text)
        except NotTextError as error:
            if not in_folder:
                raise UsageError(f"{file} is not text: {error}.") from None
            log.warning("Left out %s: %s.", file, error)
        else:
            yield text, detect_language(file.name, text)


def training_batches(
    texts: Iterable[str | Path | tuple[str, str]],
    files: Iterable[str | Path],
    language: str | None,
    options: TrainOptions,
) -> Iterator[list[Annotated]]:
    settings = Settings(
        tags=options.tags, indent=options.mode, indent_unit=options.indent_unit, controls={}
    )

    def read(item: str | Path | tuple[str, str]) -> Iterable[tuple[str, str | None]]:
        if isinstance(item, Path):
            return read_code(item)
        if isinstance(item, str) and len(item) < 1000 and os.path.isfile(item):
            raise UsageError(f"{item!r} is a file's name, not its text. Pass it in files=[...].")
        return [item if isinstance(item, tuple) else (item, None)]

    items = chain(_many(texts), map(Path, _many(files)))
    batch, size = [], 0
    for text, own_language in chain.from_iterable(map(read, items)):
        batch.append(annotate(as_bytes(text), own_language or language, settings, {}))
        if (size := size + len(text)) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _many(items: Iterable[Any]) -> Iterable[Any]:
    return [items] if isinstance(items, str | Path) else items

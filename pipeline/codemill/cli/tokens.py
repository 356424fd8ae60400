"""The commands that show tokens."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import codemill
from codemill._util.tables import table
from codemill._util.text import printable
from codemill.cli.common import (
    dataset_argument,
    dataset_at,
    default_output,
    emit,
    json_option,
    version_option,
)
from codemill.store.outputs.versions import find_version
from codemill.version_files import TOKENS

if TYPE_CHECKING:
    from codemill.tokenizer.code_tokenizer import CodeTokenizer

    Tokenizers = dict[str, CodeTokenizer]

_COLOURS = {"tag": "magenta", "indent": "green", "control": "yellow"}
_GREY = 238


def _shaded(parts: Sequence[tuple[str, str]], shade: int | None) -> str:
    """Colour a token line by line, so that no colour runs on to the terminal's edge."""
    return "".join(
        "\n".join(click.style(line, _COLOURS.get(kind), shade) for line in text.split("\n"))
        for text, kind in parts
    )


def _print_tokens(tokenizer: CodeTokenizer, ids: Sequence[int], heading: str) -> None:
    """On a terminal, alternate tokens are shaded; elsewhere `·` stands between them."""
    from codemill.tokenizer.display import fragments

    coloured, shown = sys.stdout.isatty(), []
    for number, token in enumerate(fragments(tokenizer, ids)):
        parts = [(printable(text), kind) for text, kind in token]
        if coloured:
            shown.append(_shaded(parts, _GREY if number % 2 else None))
        else:
            text = "".join(text for text, _ in parts)
            shown.append(text if text.endswith("\n") else text + "·")
    click.echo(printable(heading) + "\n\n" + "".join(shown).removesuffix("·"))


@click.command()
@dataset_argument
@click.argument("path", required=False)
@click.option("--text", is_flag=True, help="Print the decoded text instead.")
@version_option
@json_option
def show(
    dataset: str | None, path: str | None, text: bool, version: str | None, as_json: bool
) -> None:
    """Print a document, with any tokens and tags visible.

    PATH is REPO/PATH or the end of it. Without it, this shows the first document.
    """
    from codemill.dataset.inspect.lookup import find_document, find_text

    if dataset and not path and not find_version(Path(dataset), version):
        dataset, path = (None, dataset) if find_version(Path(default_output())) else (dataset, None)
    opened = dataset_at(dataset, version)
    if opened.kind != TOKENS:
        row = find_text(opened, path)
        heading = f"{row['repo']}/{row['path']}: {row['language'] or 'other'}, {row['split']}"
        parts = [] if text else [heading, *filter(None, [row["prompt"]])]
        emit(as_json, row, "\n\n".join([*parts, row["text"].removesuffix("\n")]))
        return
    doc = find_document(opened, path)
    tokenizer, ids = opened.tokenizer, doc.ids.tolist()
    if as_json or text:
        source = tokenizer.decode(ids)
        value = vars(doc) | {"ids": ids, "pieces": tokenizer.pieces(ids), "text": source}
        emit(as_json, value, source.removesuffix("\n"))
    else:
        facts = f"{doc.language or 'other'}, {doc.split}, {len(ids):,} tokens"
        _print_tokens(tokenizer, ids, f"{doc.repo}/{doc.path}: {facts}")


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-t",
    "--tokenizer",
    "locations",
    multiple=True,
    metavar="T",
    help="A dataset, folder, file or Hub id. Repeatable. [out]",
)
@click.option("--language", help="Of a single file whose name does not tell.")
@click.option("--no-tags", is_flag=True, help="Leave structure tags out.")
@json_option
def tokenize(
    path: Path, locations: Sequence[str], language: str | None, no_tags: bool, as_json: bool
) -> None:
    """Show a file's tokens, or compare tokenizers on a folder."""
    locations = locations or [f"./{default_output()}"]
    tokenizers = {place: codemill.CodeTokenizer.load(place) for place in locations}
    if path.is_dir():
        _compare(tokenizers, path, not no_tags, as_json)
    else:
        _tokenize_file(tokenizers, path, language, not no_tags, as_json)


def _compare(tokenizers: Tokenizers, folder: Path, tags: bool, as_json: bool) -> None:
    from codemill.tokenizer.display import bytes_per_token
    from codemill.tokenizer.train.inputs import read_code

    found = bytes_per_token(tokenizers, read_code(folder), tags=tags)
    heading = "language", "files", "bytes", *tokenizers
    rows = [
        (name, sums["files"], sums["bytes"], *sums["bytes_per_token"].values())
        for name, sums in found.items()
    ]
    emit(as_json, found, ["Bytes per token:", *table([heading, *rows])])


def _tokenize_file(
    tokenizers: Tokenizers, path: Path, language: str | None, tags: bool, as_json: bool
) -> None:
    from codemill.tokenizer.train.inputs import read_code

    ((source, detected),) = read_code(path)
    results = []
    for name, tokenizer in tokenizers.items():
        ids = tokenizer.encode(source, language or detected, tags=tags)
        if as_json:
            results.append({"tokenizer": name, "ids": ids, "pieces": tokenizer.pieces(ids)})
        else:
            size = len(source.encode())
            _print_tokens(tokenizer, ids, f"{name}: {len(ids):,} tokens for {size:,} bytes")
    if as_json:
        emit(as_json, results, "")


COMMANDS = (show, tokenize)

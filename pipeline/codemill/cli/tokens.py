"""The commands that show tokens."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import codemill
from codemill.cli.common import (
    Command,
    dataset_at,
    default_output,
    emit,
    json_option,
    table,
    version_option,
)
from codemill.text import printable

if TYPE_CHECKING:
    from codemill.tokenizer.code_tokenizer import CodeTokenizer

_COLOURS = {"tag": "magenta", "indent": "green", "control": "yellow"}


def _print_tokens(tokenizer: CodeTokenizer, ids: Sequence[int], heading: str) -> None:
    """On a terminal, alternate tokens are shaded; elsewhere `·` stands between them."""
    from codemill.tokenizer.display import fragments

    coloured, shown = sys.stdout.isatty(), []
    for number, token in enumerate(fragments(tokenizer, ids)):
        texts = [
            (
                printable(text).replace("<NL>", "<NL>\n") if kind == "indent" else printable(text),
                kind,
            )
            for text, kind in token
        ]
        if coloured:
            shade = 238 if number % 2 else None
            shown += [
                "\n".join(click.style(line, _COLOURS.get(kind), shade) for line in text.split("\n"))
                for text, kind in texts
            ]
        else:
            text = "".join(text for text, _ in texts)
            shown.append(text if text.endswith("\n") else text + "·")
    click.echo(printable(heading) + "\n\n" + "".join(shown).removesuffix("·"))


@click.command(cls=Command)
@click.argument("dataset", required=False)
@click.argument("path", required=False)
@click.option("--text", is_flag=True, help="Print the decoded text instead.")
@version_option
@json_option
def show(
    dataset: str | None, path: str | None, text: bool, version: str | None, as_json: bool
) -> None:
    """Print a document with its tokens and tags visible.

    PATH is REPO/PATH or the end of it. Without it, this shows the first document.
    """
    from codemill.dataset.lookup import find_document
    from codemill.versions import find_version

    if dataset and not path and not find_version(Path(dataset), version):
        dataset, path = (None, dataset) if find_version(Path(default_output())) else (dataset, None)
    opened = dataset_at(dataset, version)
    doc = find_document(opened, path) if path else next(opened.documents())
    tokenizer, ids = opened.tokenizer, doc.ids.tolist()
    if as_json or text:
        source = tokenizer.decode(ids)
        emit(
            as_json,
            vars(doc) | {"ids": ids, "pieces": tokenizer.pieces(ids), "text": source},
            source.removesuffix("\n"),
        )
    else:
        _print_tokens(
            tokenizer,
            ids,
            f"{doc.repo}/{doc.path}: {doc.language or 'other'}, {doc.split}, {len(ids):,} tokens",
        )


@click.command(cls=Command)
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
    from codemill.tokenizer.annotate import read_code
    from codemill.tokenizer.display import bytes_per_token

    tokenizers = {
        it: codemill.CodeTokenizer.load(it) for it in locations or [f"./{default_output()}"]
    }
    if path.is_dir():
        found = bytes_per_token(tokenizers, read_code(path), tags=not no_tags)
        rows = [
            (name, it["files"], it["bytes"], *it["bytes_per_token"].values())
            for name, it in found.items()
        ]
        return emit(
            as_json,
            found,
            ["Bytes per token:", *table([("language", "files", "bytes", *tokenizers), *rows])],
        )
    ((source, detected),) = read_code(path)
    encoded = {
        name: it.encode(source, language or detected, tags=not no_tags)
        for name, it in tokenizers.items()
    }
    if as_json:
        return emit(
            True,
            [
                {"tokenizer": name, "ids": ids, "pieces": tokenizers[name].pieces(ids)}
                for name, ids in encoded.items()
            ],
            "",
        )
    for name, ids in encoded.items():
        _print_tokens(
            tokenizers[name],
            ids,
            f"{name}: {len(ids):,} tokens for {len(source.encode()):,} bytes",
        )
    return None


COMMANDS = (show, tokenize)

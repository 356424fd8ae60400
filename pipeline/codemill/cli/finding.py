"""The command that searches a version for passages."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

import codemill
from codemill._util.tables import table
from codemill._util.text import counted, first_few, printable
from codemill.cli.common import (
    dataset_at,
    emit,
    json_option,
    some,
    version_option,
    with_optional_dataset,
    workers_option,
)

if TYPE_CHECKING:
    from codemill.search.finding import Match, Matches, Passage
    from codemill.search.overlap import Overlap, Tally

#: So many matches or texts are shown side by side, with so many passages of so many rows each.
_SHOWN, _PASSAGES, _ROWS = 3, 3, 16


def _range(lines: tuple[int, int]) -> str:
    return "-".join(map(str, dict.fromkeys(lines)))


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if part else "-"


def _numbered(text: str, first: int, width: int) -> dict[int, str]:
    """Give each line that is not blank, by the count of visible characters that come before it."""
    lines, before = {}, 0
    for number, line in enumerate(text.split("\n"), first):
        if visible := len("".join(line.split())):
            shown = f"{number:>6}  {printable(line[:width].rstrip().expandtabs(4))}"
            lines[before] = shown if len(shown) <= width else f"{shown[: width - 3]}..."
            before += visible
    return lines


def _side_by_side(passage: Passage) -> Iterator[str]:
    """Lines that start with the same token share a row, however each side is laid out."""
    width = max((shutil.get_terminal_size((120, 0)).columns - 2) // 2, 30)
    left = _numbered(passage.text, passage.lines[0], width)
    right = _numbered(passage.document_text, passage.document_lines[0], width)
    rows = [f"{left.get(at, ''):{width}} |{right.get(at, '')}" for at in sorted({*left, *right})]
    if len(rows) > _ROWS:
        rows[_ROWS - 4 : -3] = [f"{'...':>6}{'':{width - 6}} |{'...':>6}"]
    yield from rows


def _heading(match: Match) -> str:
    from codemill.documents import COMMIT_DIGITS

    longest, more = match.passages[0], len(match.passages) - 1
    commit = f" at {match.commit[:COMMIT_DIGITS]}" if match.commit else ""
    return (
        f"{match.repo}/{match.path}:{_range(longest.document_lines)}{commit} "
        f"({match.license or 'unknown licence'}, {match.split}): {match.tokens:,} tokens, "
        f"{match.share:.0%} of the text, in lines {_range(longest.lines)}"
        + (f" and {counted(more, 'more passage')}" if more else "")
    )


def _listing(matches: Sequence[tuple[str, Match]]) -> Iterator[str]:
    for label, match in matches[:_SHOWN]:
        yield label + _heading(match)
        for passage in sorted(match.passages[:_PASSAGES], key=lambda passage: passage.span):
            yield from (*_side_by_side(passage), "")
    if rest := [label + _heading(match) for label, match in matches[_SHOWN:]]:
        yield from (*some(rest), "")


def _one(found: Matches | None, tally: Tally) -> Iterator[str]:
    from codemill.search.winnowing import RUN

    if found is None:
        yield (
            f"The text has {counted(tally.tokens, 'token')}, and it takes {RUN} to find a passage."
            if tally.too_short
            else f"No document shares {RUN} tokens in a row with the text's {tally.tokens:,}."
        )
        return
    yield from _listing([("", match) for match in found])
    yield from some(
        [
            f"Boilerplate in lines {_range(part.lines)}: in {part.documents:,} documents."
            for part in found.boilerplate
        ]
    )
    if found:
        share = (
            f"{found.copied:,} of {found.tokens:,} tokens ({_share(found.copied, found.tokens)})"
        )
        yield f"{share} are in {counted(len(found), 'document')}."


def _many(found: Overlap) -> Iterator[str]:
    yield from _listing(
        [
            (f"{name}: " + (f"in {len(own):,} documents, as " if own[1:] else ""), own[0])
            for name, own in found.texts
            if own
        ]
    )
    rows: list[Sequence[object]] = []
    short = [name for name, own in found.fields.items() if own.too_short == own.texts]
    for name, own in sorted(found.fields.items(), key=lambda pair: -pair[1].tokens):
        if name in short:
            continue
        shares = _share(own.copied, own.tokens), _share(own.boilerplate, own.tokens)
        rows.append((name, own.texts, own.too_short, own.matched, own.tokens, *shares))
        for license, tokens in own.licenses.items():
            rows.append((f"  {license}", "", "", "", tokens, _share(tokens, own.tokens), ""))
    heading = "", "texts", "too short", "matched", "tokens", "copied", "boilerplate"
    yield from table([heading, *rows], right=range(1, len(heading))) if rows else ()
    if short:
        yield f"Every text is too short to be found in {first_few(short)}."


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] FILE")
@click.option(
    "--field", "fields", multiple=True, metavar="NAME", help="Of a data file's rows. [all]"
)
@workers_option
@version_option
@json_option
def find(
    arguments: Sequence[str],
    fields: Sequence[str],
    workers: int | None,
    version: str | None,
    as_json: bool,
) -> None:
    """Find the documents that share a passage with a text.

    FILE is a file, a folder, - for stdin, or a data file such as a model's outputs or a benchmark.
    A passage is 50 tokens or more, whatever its whitespace. The first search makes an index.
    """
    dataset, path = with_optional_dataset(arguments, "FILE")
    found = codemill.overlap(dataset_at(dataset, version), path, fields=fields, workers=workers)
    first, *others = found.fields.values()
    is_one = first.texts == 1 and not others
    lines = _one(found.texts[0][1] if found.texts else None, first) if is_one else _many(found)
    texts = [
        {"name": name, "copied": own.copied, **vars(own), "matches": own}
        for name, own in found.texts
    ]
    emit(as_json, vars(found) | {"texts": texts}, [*lines, *some(found.notes, "Note: ")])


COMMANDS = (find,)

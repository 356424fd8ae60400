"""What the commands share: options, finding a dataset, and printing."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from codemill._util.text import printable
from codemill.store.outputs.versions import version_folders
from codemill.store.paths import Place, StorePath, store_path

if TYPE_CHECKING:
    from codemill.dataset.reader import Dataset

dataset_argument = click.argument("dataset", required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
version_option = click.option(
    "--version", help="A version's name, or the start of its id. [latest]"
)
other_cache_option = click.option(
    "--cache-dir", metavar="FOLDER", help="A cache beside those that its builds used."
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(0),
    metavar="N",
    help="Processes; 0 for none but this one. [one for each core, if the version is large]",
)

_LISTED = 20  # of a long list; --json gives all


def default_output() -> str:
    """Choose this folder or `out`, whichever holds a dataset, for a command that is given none."""
    return "." if version_folders(store_path(".")) else "out"


def dataset_at(path: str | Place | None, version: str | None = None) -> Dataset:
    from codemill.dataset.reader import open_dataset

    return open_dataset(path or default_output(), version)


def with_optional_dataset(arguments: Sequence[str], *names: str) -> list[Any]:
    """Parse `[DATASET] A B` into a list whose first item may be None."""
    if len(arguments) - len(names) not in (0, 1):
        raise click.UsageError(f"give [DATASET] {' '.join(names)}.")
    return [None, *arguments][-len(names) - 1 :]


def _plain(value: Any) -> Any:
    if isinstance(value, StorePath):
        return value.location
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def some(lines: Sequence[str], prefix: str = "") -> Iterator[str]:
    """Give the first lines of a long list, and count the rest."""
    yield from (prefix + line for line in lines[:_LISTED])
    if len(lines) > _LISTED:
        yield f"{prefix}... and {len(lines) - _LISTED:,} more; --json lists all"


def say(text: str | Iterable[str]) -> None:
    """Print text with its control characters escaped, whatever users' files hold."""
    click.echo(printable(text if isinstance(text, str) else "\n".join(text)))


def emit(as_json: bool, value: Any, text: str | Iterable[str]) -> None:
    """Print a result, for a program or for people."""
    if as_json:
        click.echo(json.dumps(_plain(value), indent=2, default=str))
    else:
        say(text)

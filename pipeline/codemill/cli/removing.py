"""The commands for opt-outs: finding a repository in the versions, and deleting those."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import codemill
from codemill._util.tables import table
from codemill._util.text import counted, first_few, in_bytes
from codemill.cli.common import emit, json_option, other_cache_option
from codemill.repos import RepoPatterns

if TYPE_CHECKING:
    from codemill.dataset.output.holding import Holdings
    from codemill.dataset.output.removal import Deleted

_list_option = click.option(
    "--list", "lists", multiple=True, metavar="FILE", help="A file with a repository on each line."
)


def _entries(repos: Sequence[str], lists: Sequence[str]) -> list[str]:
    for repo in repos:
        if repo.lower().endswith(".txt") and os.path.isfile(repo):
            raise click.UsageError(f"{repo} is a file. To read it as a list, give --list {repo}.")
        if repo.startswith(("/", "./", "../", "~/")):
            raise click.UsageError(
                f"{repo} is a path. Give a name or a URL, or a list with --list."
            )
    return [*repos, *(entry for path in lists for entry in RepoPatterns.read(path))]


def _holders(found: "Holdings") -> Iterator[str]:
    rows = [
        (
            holder.version,
            holder.documents,
            holder.tokens,
            ", ".join(holder.names),
            first_few([*holder.repos]),
        )
        for holder in found.versions
    ]
    if rows:
        yield from table([("version", "documents", "tokens", "names", "repositories"), *rows])
    yield from (f"Also in {path}" for holder in found.versions for path in holder.copies)
    yield from (f"Cannot tell for {version}: {why}" for version, why in found.unknown.items())
    if found.unmatched and not found.unknown:
        yield f"No version holds {first_few(found.unmatched)}."


@click.command()
@click.argument("output")
@click.argument("repos", nargs=-1)
@_list_option
@json_option
def holding(output: str, repos: Sequence[str], lists: Sequence[str], as_json: bool) -> None:
    """Say which versions hold a repository.

    REPOS are names, owners, globs or URLs. It exits 0 only if no version holds any of them.
    """
    found = codemill.holding(output, _entries(repos, lists))
    emit(as_json, found, _holders(found))
    sys.exit(0 if found.clean else 1)


def _deletions(done: "Deleted", dry_run: bool, keep_cache: bool) -> Iterator[str]:
    delete, empty = ("Would delete", "Would empty") if dry_run else ("Deleted", "Emptied")
    if done.versions:
        yield f"{delete} {counted(len(done.versions), 'version')}: {', '.join(done.versions)}"
    else:
        yield "No version holds those repositories."
    yield from (f"{delete} the name {name}" for name in done.names)
    yield from (f"{delete} {path}" for path in done.copies)
    if done.caches:
        yield f"{empty} {' and '.join(map(str, done.caches))} ({in_bytes(done.cache_bytes)})"
    elif keep_cache:
        yield "The cache keeps its text. `codemill gc --keep 0` empties it."
    verb = "would be" if dry_run else "is"
    yield f"The latest version {verb} {done.latest or 'none'}."


@click.command()
@click.argument("output")
@click.argument("versions", nargs=-1)
@click.option(
    "--holding", "repos", multiple=True, metavar="REPO", help="Every version that holds this."
)
@_list_option
@click.option("--force", is_flag=True, help="Also the latest version, and those with names.")
@click.option("--keep-cache", is_flag=True, help="Leave the cache, and the text in it.")
@other_cache_option
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@json_option
def delete(repos: Sequence[str], lists: Sequence[str], as_json: bool, **options: Any) -> None:
    """Delete versions, and empty the cache.

    VERSIONS are names, or the starts of ids. Their names, exports, reports and fingerprints go
    with them.
    """
    entries = _entries(repos, lists) if repos or lists else None
    done = codemill.delete_versions(holding=entries, **options)
    emit(as_json, done, _deletions(done, options["dry_run"], options["keep_cache"]))


COMMANDS = (holding, delete)

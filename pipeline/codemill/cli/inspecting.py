"""The commands that look into versions, convert them and tidy up."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

import codemill
from codemill._util.text import counted
from codemill.cli.common import (
    dataset_argument,
    dataset_at,
    default_output,
    emit,
    json_option,
    table,
    version_option,
    with_optional_dataset,
)
from codemill.errors import CodemillError
from codemill.store.versions import owner_of

_LISTED = 20  # of a long list; --json gives all


def _some(lines: Sequence[str], prefix: str = "") -> Iterator[str]:
    yield from (prefix + line for line in lines[:_LISTED])
    if len(lines) > _LISTED:
        yield f"{prefix}... and {len(lines) - _LISTED:,} more; --json lists all"


@click.command()
@dataset_argument
@click.option("--name", help="Give this name to a version.")
@version_option
@json_option
def versions(dataset: str | None, name: str | None, version: str | None, as_json: bool) -> None:
    """List the versions in an output folder, or name one."""
    if name:
        codemill.name_version(dataset_at(dataset, version), name)
    found = codemill.list_versions(dataset or default_output())
    heading = "version", "created (UTC)", "documents", "tokens", "names"
    rows = [
        (id, created[:19].replace("T", " "), documents, tokens, ", ".join(names))
        for id, created, documents, tokens, names in map(astuple, found)
    ]
    emit(as_json, found, table([heading, *rows]))


def _fate(row: dict[str, Any]) -> str:
    name, detail = "{repo}/{path}".format(**row), f" ({row['detail']})" if row["detail"] else ""
    if not row["kept"]:
        return f"{name}: dropped by {row['stage']}: {row['reason']}{detail}"
    places = ["{length:,} tokens in {shard} at {offset}".format(**it) for it in row["segments"]]
    more = f" and {len(places) - 3} more segments" if len(places) > 3 else ""
    return f"{name}: {', '.join(['kept', *places[:3]])}{more}{detail}"


def _hint(dataset: "codemill.Dataset", path: str) -> str:
    from codemill.dataset.inspect.lookup import similar_paths

    stem = Path(path.replace("*", "")).stem
    similar = " or ".join(similar_paths(dataset, path))
    hint = f"Did you mean {similar}?" if similar else f"Try a glob: '*{stem}*'."
    if any("commits" in source for source in dataset.manifest["recipe"]["sources"]):
        hint += " A checkout is read as committed, without its new files."
    return hint


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] PATH")
@version_option
@json_option
def why(arguments: Sequence[str], version: str | None, as_json: bool) -> None:
    """Say what became of a file.

    PATH is REPO/PATH or the end of it, a folder, or a glob.
    """
    dataset, path = with_optional_dataset(arguments, "PATH")
    opened = dataset_at(dataset, version)
    if not (rows := codemill.why(opened, path)):
        raise CodemillError(f"no source of this version has {path}. {_hint(opened, path)}")
    rows.sort(key=lambda row: row["reason"] in ("not source", "ignored"))  # the least telling last
    emit(as_json, rows, _some([*map(_fate, rows)]))


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] SHARD OFFSET")
@version_option
@json_option
def trace(arguments: Sequence[str], version: str | None, as_json: bool) -> None:
    """Find the repository, file and line behind a token.

    SHARD is a shard's file, or a name such as train-00000; `train` counts across shards.
    """
    dataset, shard, offset = with_optional_dataset(arguments, "SHARD", "OFFSET")
    opened = dataset_at(dataset or owner_of(Path(shard)), version)
    found = codemill.trace(opened, shard, click.INT(offset.replace(",", "")))
    line = f":{found.line}" if found.line else " (header)"
    commit = f" at {found.commit}" if found.commit else ""
    lines = [
        f"{found.repo}/{found.path}{line}{commit}",
        f"token {found.token_id}, {found.token!r}, number {found.position} of its document",
        *([f"Note: {found.caveat}."] if found.caveat else ()),
        "",
    ]
    for number, text in found.context.items():
        lines.append(f"{'>' if number == found.line else ' '}{number:>6}  {text}")
    emit(as_json, found, lines)


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] A B")
@json_option
def diff(arguments: Sequence[str], as_json: bool) -> None:
    """Compare two versions.

    A and B are names or ids in DATASET, or paths such as out/v1.
    """
    dataset, *sides = with_optional_dataset(arguments, "A", "B")

    def side(name: str) -> "codemill.Dataset":
        is_path = not dataset and ("/" in name or Path(name).is_dir())
        return dataset_at(name) if is_path else dataset_at(dataset, name)

    old, new = map(side, sides)
    found = codemill.diff(old, new)
    tokens = [(f"  {name}", a, b, b - a) for name, (a, b) in found.tokens.items()]
    lines = [
        f"{old.version} -> {new.version}",
        f"recipe: {'changed' if found.recipe else 'the same'}",
        *(f"  {name}: {json.dumps(a)} -> {json.dumps(b)}" for name, (a, b) in found.recipe.items()),
        f"sources: {'changed' if found.sources else 'the same'}",
        *_some([f"{name}: {how}" for name, how in found.sources.items()], "  "),
        *([f"code: changed in {', '.join(found.code)}"] if found.code else ()),
        f"tokenizer: {'changed' if found.tokenizer_changed else 'the same'}",
        f"documents: {len(found.added):,} added, {len(found.removed):,} removed, "
        f"{len(found.changed):,} changed",
        *_some(found.added, "  + "),
        *_some(found.removed, "  - "),
        *_some(found.changed, "  ~ "),
        *table([("tokens", "before", "after", "change"), *tokens]),
    ]
    emit(as_json, found, lines)


@click.command()
@dataset_argument
@click.option("--deep", is_flag=True, help="Also decode every document against its recorded hash.")
@version_option
@json_option
def verify(dataset: str | None, deep: bool, version: str | None, as_json: bool) -> None:
    """Check a version's checksums, offsets, ids and counts."""
    opened = dataset_at(dataset, version)
    problems = codemill.verify(opened, deep=deep)
    checked = counted(len(opened), "document") + (
        ", all decoded" if deep and opened.kind == "tokens" else ""
    )
    value = {"version": opened.version, "ok": not problems, "problems": problems}
    emit(as_json, value, _some(problems) if problems else f"{opened.version} is sound: {checked}.")
    sys.exit(1 if problems else 0)


@click.command()
@dataset_argument
@click.option(
    "-f", "--format", required=True, help="npy, arrow, parquet, megatron, datatrove, bin or llmc."
)
@click.option("-o", "--output", metavar="FOLDER", help="[DATASET/exports/VERSION/FORMAT]")
@version_option
@json_option
def export(
    dataset: str | None, format: str, output: str | None, version: str | None, as_json: bool
) -> None:
    """Convert a version, and print what the trainer's config needs."""
    result = codemill.export(dataset_at(dataset, version), format, output)
    emit(as_json, result, result.usage)


@click.command()
@dataset_argument
@click.option("-o", "--output", metavar="FILE", help="[DATASET/reports/VERSION.html]")
@version_option
@json_option
def report(dataset: str | None, output: str | None, version: str | None, as_json: bool) -> None:
    """Write one self-contained HTML page about a version."""
    path = codemill.report(dataset_at(dataset, version), output)
    emit(as_json, {"path": path}, str(path))


@click.command()
@dataset_argument
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=1,
    metavar="N",
    help="How many of the latest runs stay cached. [1]",
)
@click.option("--cache-dir", metavar="FOLDER", help="[DATASET/.cache]")
@click.option("--dry-run", is_flag=True, help="Only show the sizes.")
@json_option
def gc(dataset: str | None, as_json: bool, **options: Any) -> None:
    """Free cache that the latest runs did not use."""
    done = codemill.gc(dataset or default_output(), **options)
    verb = "Would free" if options["dry_run"] else "Freed"
    freed = f"{done.freed_bytes / 1e6:,.2f} MB in {counted(done.freed_files, 'file')}"
    kept = f"{done.kept_bytes / 1e6:,.2f} MB in {counted(done.kept_files, 'file')}"
    emit(as_json, done, f"{verb} {freed}; {kept} stay.")


COMMANDS = (versions, why, trace, diff, verify, export, report, gc)

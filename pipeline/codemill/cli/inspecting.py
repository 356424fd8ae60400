"""The commands that look into versions, convert them and tidy up."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import codemill
from codemill._util.tables import table
from codemill._util.text import counted, first_few, in_bytes
from codemill.cli.common import (
    dataset_argument,
    dataset_at,
    default_output,
    emit,
    json_option,
    other_cache_option,
    some,
    version_option,
    with_optional_dataset,
    workers_option,
)
from codemill.errors import CodemillError
from codemill.reasons import IGNORED, NOT_SOURCE
from codemill.store.outputs.versions import owner_of
from codemill.version_files import TEXT, TOKENS

if TYPE_CHECKING:
    from codemill.dataset.inspect.diff import Cause, Diff

_LONGEST_VALUE, _WIDTH = 60, 96  # characters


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


def _relatives(label: str, names: Sequence[str] | None) -> str:
    return f"; {label} {first_few(names)}" if names else ""


def _fate(row: dict[str, Any]) -> str:
    name, detail = "{repo}/{path}".format(**row), f" ({row['detail']})" if row["detail"] else ""
    detail += _relatives("made from", row.get("made_from"))
    detail += _relatives("used in", row.get("made"))
    if not row["kept"]:
        return f"{name}: dropped by {row['stage']}: {row['reason']}{detail}"
    places = ["{length:,} tokens in {shard} at {offset}".format(**run) for run in row["segments"]]
    more = f" and {len(places) - 3} more segments" if len(places) > 3 else ""
    if place := row.get("place"):
        places = ["in {file} at {unit} {offset}".format(**place)]
        more = f", {place['copies']:,} copies" if place["copies"] > 1 else ""
    fate = f"{name}: {', '.join(['kept', *places[:3]])}{more}{detail}"
    return "\n  ".join([fate, *_filled(f"{k} = {_shown(v)}" for k, v in row["columns"].items())])


def _filled(items: Iterable[str]) -> list[str]:
    """Join items with commas, into lines that break only between items."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _hint(dataset: "codemill.Dataset", path: str) -> str:
    from codemill.dataset.inspect.lookup import similar_paths
    from codemill.dataset.manifest import opted_out

    stem = Path(path.replace("*", "")).stem
    similar = " or ".join(similar_paths(dataset, path))
    hint = f"Did you mean {similar}?" if similar else f"Try a glob: '*{stem}*'."
    if any("commits" in source for source in dataset.manifest["recipe"]["sources"]):
        hint += " A checkout is read as committed, without its new files."
    if excluded := opted_out(dataset.manifest):
        hint += f" Excluded repositories ({counted(excluded, 'file')}) answer only to REPO/PATH."
    return hint


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] PATH")
@version_option
@json_option
def why(arguments: Sequence[str], version: str | None, as_json: bool) -> None:
    """Say what became of a file.

    PATH is REPO/PATH or the end of it, a folder, or a glob.
    """
    from codemill.dataset.text.files import as_json as plain_json

    dataset, path = with_optional_dataset(arguments, "PATH")
    opened = dataset_at(dataset, version)
    if not (rows := codemill.why(opened, path)):
        raise CodemillError(f"no source of this version has {path}. {_hint(opened, path)}")
    rows.sort(key=lambda row: row["reason"] in (NOT_SOURCE, IGNORED))  # the least telling last
    emit(as_json, plain_json(rows), some([*map(_fate, rows)]))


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
        f"{found.repo}/{found.path}{line}{commit}" + _relatives("made from", found.made_from),
        f"token {found.token_id}, {found.token!r}, number {found.position} of its document",
        *([f"Note: {found.caveat}."] if found.caveat else ()),
        "",
    ]
    for number, text in found.context.items():
        lines.append(f"{'>' if number == found.line else ' '}{number:>6}  {text}")
    emit(as_json, found, lines)


def _explained(found: "Diff", change: str, names: Sequence[str], sign: str) -> Iterator[str]:
    """List the documents that came or went, under the stage and the reason that decided it."""
    groups: defaultdict[tuple[str, str], list[Cause]] = defaultdict(list)
    for cause in filter(lambda cause: cause.change == change, found.causes):
        groups[cause.stage, cause.reason].append(cause)
    explained = Counter(cause.document for causes in groups.values() for cause in causes)

    def named(document: str) -> str:
        return document + _relatives("made from", found.made_from.get(document))

    yield from some([*map(named, (Counter(names) - explained).elements())], f"  {sign} ")
    when = "no longer" if change == "added" else "now"
    for (stage, reason), causes in groups.items():
        options = [option for option in found.recipe if _stage_of(option) == stage.replace("_", "")]
        since = f" (changed: {', '.join(options)})" if options else ""
        yield f"  {len(causes):,} {when} dropped by {stage}: {reason}{since}"
        lines = [named(why.document) + (why.detail and f" ({why.detail})") for why in causes]
        yield from some(lines, f"    {sign} ")


def _change(name: str, old: Any, new: Any) -> str:
    """Describe a changed option. Of a long list, only the items that differ are shown."""
    are_lists = name != "stages" and isinstance(old, list) and isinstance(new, list)
    if are_lists and len(json.dumps(old)) > _LONGEST_VALUE:
        gone = [item for item in old if item not in new]
        come = [item for item in new if item not in old]
        if (gone or come) and len(gone) < len(old):
            return f"{json.dumps(gone)} -> {json.dumps(come)}, and {len(old) - len(gone)} as before"
    return f"{json.dumps(old)} -> {json.dumps(new)}"


def _stage_of(option: str) -> str:
    """Name an option's stage, less any `_`: `my.rules:MinScore.limit` gives `minscore`."""
    return option.rpartition(".")[0].rpartition(":")[2].rstrip("'").replace("_", "").lower()


@click.command()
@click.argument("arguments", nargs=-1, metavar="[DATASET] A B")
@workers_option
@json_option
def diff(arguments: Sequence[str], workers: int | None, as_json: bool) -> None:
    """Compare two versions.

    A and B are names or ids in DATASET, or paths such as out/v1.
    """
    from codemill.documents import COMMIT_DIGITS

    dataset, *sides = with_optional_dataset(arguments, "A", "B")

    def side(name: str) -> "codemill.Dataset":
        is_path = not dataset and ("/" in name or Path(name).is_dir())
        return dataset_at(name) if is_path else dataset_at(dataset, name)

    old, new = map(side, sides)
    found = codemill.diff(old, new, workers=workers)
    tokens = [(f"  {name}", a, b, b - a) for name, (a, b) in found.tokens.items() if a != b]
    commits = [
        f"{repo}: {' -> '.join((commit or 'none')[:COMMIT_DIGITS] for commit in pair)}"
        for repo, pair in found.commits.items()
    ]
    lines = [
        f"{old.version} -> {new.version}",
        f"recipe: {'changed' if found.recipe else 'the same'}",
        *(f"  {name}: {_change(name, a, b)}" for name, (a, b) in found.recipe.items()),
        f"sources: {'changed' if found.sources else 'the same'}",
        *some([f"{name}: {how}" for name, how in found.sources.items()], "  "),
        *(["commits:", *some(commits, "  ")] if commits else ()),
        *([f"code: changed in {', '.join(found.code)}"] if found.code else ()),
        *(
            [f"tokenizer: {'changed' if found.tokenizer_changed else 'the same'}"]
            if found.tokens
            else ()
        ),
        f"documents: {len(found.added):,} added, {len(found.removed):,} removed, "
        f"{len(found.changed):,} changed, {len(found.moved):,} moved",
        *_explained(found, "added", found.added, "+"),
        *_explained(found, "removed", found.removed, "-"),
        *some(found.changed, "  ~ "),
        *some([*map(" -> ".join, found.moved)], "  > "),
        *(table([("tokens", "before", "after", "change"), *tokens]) if tokens else ()),
    ]
    emit(as_json, found, lines)


@click.command()
@dataset_argument
@click.option("--deep", is_flag=True, help="Also check every document against its recorded hash.")
@workers_option
@version_option
@json_option
def verify(
    dataset: str | None, deep: bool, workers: int | None, version: str | None, as_json: bool
) -> None:
    """Check a version's checksums, offsets, ids and counts."""
    opened = dataset_at(dataset, version)
    problems = codemill.verify(opened, deep=deep, workers=workers)
    how = {TOKENS: ", all decoded", TEXT: ", all read"}.get(opened.kind, "") if deep else ""
    checked = counted(len(opened), "document") + how
    value = {"version": opened.version, "ok": not problems, "problems": problems}
    emit(as_json, value, some(problems) if problems else f"{opened.version} is sound: {checked}.")
    sys.exit(1 if problems else 0)


@click.command()
@dataset_argument
@click.option(
    "-f",
    "--format",
    help="One of the `formats` that `codemill stages shard` lists; for text, parquet or jsonl.",
)
@click.option("--text", is_flag=True, help="Write the documents' text, by default as Parquet.")
@click.option("-o", "--output", metavar="FOLDER", help="[DATASET/exports/VERSION/FORMAT]")
@workers_option
@version_option
@json_option
def export(
    dataset: str | None, format: str | None, version: str | None, as_json: bool, **options: Any
) -> None:
    """Convert a version, and print what the trainer's config needs."""
    if not (format or options["text"]):
        raise click.UsageError("give --format, or --text.")
    result = codemill.export(dataset_at(dataset, version), format or "parquet", **options)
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
@other_cache_option
@click.option("--replies", is_flag=True, help="Also a model's replies that no version needs.")
@click.option("--dry-run", is_flag=True, help="Only show the sizes.")
@json_option
def gc(dataset: str | None, as_json: bool, **options: Any) -> None:
    """Free cache that the latest runs did not use."""
    done = codemill.gc(dataset or default_output(), **options)
    verb = "Would free" if options["dry_run"] else "Freed"
    freed = f"{in_bytes(done.freed_bytes)} in {counted(done.freed_files, 'file')}"
    kept = f"{in_bytes(done.kept_bytes)} in {counted(done.kept_files, 'file')}"
    emit(as_json, done, f"{verb} {freed}; {kept} stay.")


COMMANDS = (versions, why, trace, diff, verify, export, report, gc)

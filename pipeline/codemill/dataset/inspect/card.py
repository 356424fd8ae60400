"""The dataset card that every version has: Markdown, with the Hugging Face Hub's front matter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import yaml

from codemill._util.tables import escaped, markdown_table
from codemill._util.text import counted
from codemill.dataset.manifest import (
    SHARED,
    by_language,
    commits_of,
    facts_of,
    inherited_kinds,
    license_amounts,
    opted_out,
    redacted_kinds,
    redaction_counts,
    split_counts,
)
from codemill.dataset.shard import shards_glob
from codemill.documents import COMPLETION, EDIT, GENERATED
from codemill.spdx.classes import by_class
from codemill.version_files import LEDGER_FILE, MANIFEST, TEXT, TOKENS

NOTICES_PAGE = "NOTICES.md"

_SECRETS = {
    "private_key": "private keys",
    "token": "access tokens",
    "url_password": "passwords in URLs",
    "secret": "other secrets",
    "email": "e-mail addresses",
}
_KINDS = {
    EDIT: "edit sample",
    COMPLETION: "completion sample",
    GENERATED: "generated document",
}
_LISTED = 50
_SIZES = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")
#: The Hub's names for under a thousand rows, and then for each further digit.
_SIZE_CATEGORIES = ("n<1K", *map("<n<".join, pairwise(_SIZES)), "n>1T")


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = (
        [cell if isinstance(cell, int) else escaped(str(cell)) for cell in row] for row in rows
    )
    return markdown_table([heading, *cells])


def _commit(source: Mapping[str, Any]) -> str:
    commits = [*commits_of(source).values()]
    return f"{len(commits):,} commits, in the manifest" if commits[1:] else "".join(commits)


def title(manifest: Mapping[str, Any]) -> str:
    return f"Code {escaped(manifest.get('kind', TOKENS))} {manifest['version']}"


def opening(manifest: Mapping[str, Any]) -> str:
    builder = f"codemill {manifest.get('release', '')}".strip()
    if "tokens" not in manifest:
        return f"{manifest['documents']:,} documents of source code, built by {builder}."
    return f"""\
{manifest["tokens"]:,} tokens of source code from {manifest["documents"]:,} documents,
built by {builder} with a vocabulary of {manifest["shape"]["vocab_size"]:,}.
Formats: {", ".join(manifest["formats"])}."""


def license_shares(manifest: Mapping[str, Any]) -> str:
    """Say how much is under licences that ask for more than credit, or may."""
    licenses, unit = license_amounts(manifest)
    amounts, total = by_class(licenses), licenses.total()
    unknown, copyleft, other = (
        f"{amounts[name]:,} ({amounts[name] / (total or 1):.1%})"
        for name in ("unknown", "copyleft", "other")
    )
    return (
        f"Of {total:,} {unit}, {unknown} are under unknown licences, {copyleft} under copyleft "
        f"ones, and {other} under others that are not permissive."
    )


def _contents(manifest: Mapping[str, Any]) -> str:
    measures = ["documents", *["tokens"] * ("tokens" in manifest), "bytes"]
    counts = {"split": split_counts(manifest), "language": by_language(manifest)}
    tables = (
        _table([title, *measures], ([name, *map(rows[name].get, measures)] for name in rows))
        for title, rows in counts.items()
        if rows
    )
    origins = _origins(manifest) if SHARED in manifest else _generated(manifest)
    return "\n\n".join([opening(manifest), *origins, *tables, *_licenses(manifest)])


def _generated(manifest: Mapping[str, Any]) -> Iterator[str]:
    for facts in facts_of(manifest, "generate"):
        if facts.keys() >= {"made", "model", "column"}:
            yield (
                f"The model {escaped(facts['model'])} wrote the {facts['column']} of "
                f"{counted(facts['made'], 'new document')}. The column `generated_by` marks those "
                "that were kept."
            )


def _origins(manifest: Mapping[str, Any]) -> Iterator[str]:
    """What only a shared copy's card says, as it takes a pass over the index."""
    shared = manifest[SHARED]
    day = shared["built"] or "an unknown day"
    yield f"It was built on {day}, from {counted(shared['repositories'], 'repository')}."
    if shared["dates"]:
        yield "The documents that have a `date` are from {} to {}.".format(*shared["dates"])
    if made := [counted(count, _KINDS[kind]) for kind, count in shared["kinds"].items()]:
        yield f"The column `kind` marks what was made from the files: {', '.join(made)}."
    if models := Counter(shared["generated_by"]).most_common(_LISTED):
        yield "Models wrote some of the text. The column `generated_by` says which."
        yield _table(["model", "documents"], models)
    elif GENERATED not in shared["kinds"]:
        yield "No document is marked as written by a model."
    for column, model in shared["generated_columns"].items():
        yield f"The model {escaped(model)} wrote the column {escaped(column)}."
    yield license_shares(manifest)


def _cleaning(manifest: Mapping[str, Any]) -> str:
    found, kinds, lines = redaction_counts(manifest), redacted_kinds(manifest), []
    if replaced := [
        f"{name} ({found[kind]:,})" for kind, name in _SECRETS.items() if kind in kinds
    ]:
        lines.append(f"Redaction replaced {', '.join(replaced)}. It does not find every secret.")
    inherited = inherited_kinds(manifest)
    if earlier := [name for kind, name in _SECRETS.items() if kind in inherited]:
        lines.append(f"Its sources are versions that had been redacted of {', '.join(earlier)}.")
    if spared := [name for kind, name in _SECRETS.items() if kind not in kinds | inherited]:
        lines.append(f"**This build did not look for {', '.join(spared)}.**")
    if excluded := opted_out(manifest):
        lines.append(
            f"Opt-outs left out {counted(excluded, 'file')}, whose repositories are not named."
        )
    else:
        lines.append("No opt-out left anything out of this build.")
    return "\n".join(lines)


def _licenses(manifest: Mapping[str, Any]) -> list[str]:
    amounts, unit = license_amounts(manifest)
    rows = (
        [name, amount, f"{amount / (amounts.total() or 1):.1%}"]
        for name, amount in amounts.most_common(_LISTED)
    )
    return [_table(["licence", unit, "share"], rows)] if amounts else []


def _front_matter(manifest: Mapping[str, Any]) -> str:
    digits = min(max(len(str(manifest["documents"])) - 3, 0), len(_SIZES))
    matter: dict[str, Any] = {
        "pretty_name": title(manifest),
        "language": ["code"],
        "license": "other",
        "task_categories": ["text-generation"],
        "size_categories": [_SIZE_CATEGORIES[digits]],
        "tags": ["code", *(["pretokenized"] if "tokens" in manifest else []), "codemill"],
    }
    formats = manifest.get("formats", ())
    format = next((name for name in ("parquet", "arrow") if name in formats), None)
    if manifest.get("kind") == TEXT:
        format = manifest["summary"]["format"]
        if format == "jsonl":  # Parquet has its types in it
            matter["dataset_info"] = {"features": manifest["summary"]["features"]}
    if format:
        pattern = shards_glob("arrow/{0}" if format == "arrow" else format, "{0}", f".{format}")
        files = [{"split": name, "path": pattern.format(name)} for name in split_counts(manifest)]
        matter["configs"] = [{"config_name": "default", "data_files": files}]
    return yaml.safe_dump(matter, sort_keys=False)


def card(manifest: Mapping[str, Any]) -> str:
    recipe = manifest["recipe"]
    stages = (
        [
            stage["name"],
            stage["kept"],
            ", ".join(f"{n:,} {why}" for why, n in stage["reasons"].items()),
        ]
        for stage in manifest["stages"]
    )
    sources = (
        [source["name"], _commit(source), (source["sha256"] or "")[:16]]
        for source in recipe["sources"][:_LISTED]
    )
    more = len(recipe["sources"]) - _LISTED
    unlisted = f"\n`{MANIFEST}` has {more:,} more.\n" if more > 0 else ""
    options = yaml.safe_dump(
        {"stages": recipe["stages"], "seed": recipe["seed"]},
        default_flow_style=None,
        sort_keys=False,
    )
    indented = "".join(f"    {line}\n" for line in options.splitlines())
    guide = f"`{LEDGER_FILE}` says what became of every file that was seen."
    extent = "with every option"
    if SHARED in manifest:
        guide = f"[{NOTICES_PAGE}]({NOTICES_PAGE}) has each repository's commit and notices."
        extent = "less the options that may name a file or a place"
    return f"""---
{_front_matter(manifest)}---

# {title(manifest)}

{_contents(manifest)}

Each file keeps its own licence, which `index.parquet` gives where it is known.
{guide} `codemill verify` checks this folder.

## How it was made

{_table(["stage", "kept", "dropped"], stages)}

{_cleaning(manifest)}

{_table(["source", "commit", "content"], sources)}
{unlisted}
The recipe, {extent}:

{indented}"""

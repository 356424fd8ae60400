"""The manifest of a shared copy. It has what is listed here of the original's, and nothing else."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from codemill.dataset.manifest import FORMAT_VERSION, REDACTED, SHARED, options_of, summary_of
from codemill.dataset.reader import Dataset
from codemill.dataset.sharing.census import Census
from codemill.dataset.sharing.columns import Columns, without_location
from codemill.documents import GENERATED_BY, INHERITS_CUTOFF
from codemill.placeholders import SECRET_KINDS
from codemill.repos import OPT_OUTS, UNNAMED
from codemill.version_files import TEXT

#: Stands for the value of an option that may name a file, a repository or a place.
WITHHELD = "(withheld)"

_SHAPE = ("formats", "shape", "prompts", "loss_ranges", "tokens")
_COUNTS = ("documents", "languages", "tokens", "bytes", "padding", "shards")
#: The options whose text is shared, each a choice among fixed words. Numbers always are.
_WORDS = {
    "ingest": ("languages", "newlines", "on_error"),
    "filter": ("licenses",),
    "redact": ("kinds",),
    "score": ("dtype",),
    "generate": ("per",),
    "split": ("by", "cutoff", "undated"),
    "edits": ("style",),
    "complete": ("editor", "holes"),
    "tag": ("kinds",),
    "fim": ("middle",),
    "indent": ("mode", "unit"),
    "train": ("model", "normalize", "tags", "indent", "indent_unit"),
    "encode": ("extend", "engine"),
    "shard": ("formats", "packing", "long_samples", "file_order"),
    "write": ("format",),
}
_FACTS = {
    "ingest": ("languages", INHERITS_CUTOFF),
    "redact": SECRET_KINDS,
    "encode": ("lossy",),
}
#: The stages whose reasons are fixed words. Those of others may quote a condition or a file.
_PLAIN_REASONS = ("ingest", "filter", "dedup", "edits", "complete", "encode", "mix", "shard")


def shared_manifest(dataset: Dataset, census: Census, columns: Columns) -> dict[str, Any]:
    """Give all but the version's id, its `files` and the digests of what is written anew."""
    old = dataset.manifest
    summary = summary_of(old)
    counts = {
        "splits": {name: _only(split, _COUNTS) for name, split in summary["splits"].items()},
        "licenses": dict(sorted(census.licenses.items())),
    }
    if dataset.kind == TEXT:
        features = [own for own in summary["features"] if columns.in_text(own["name"])]
        counts = {"summary": {"format": summary["format"], "features": features, **counts}}
    built = dataset.provenance.get("created", "")[:10] or old.get(SHARED, {}).get("built")
    return {
        "format_version": FORMAT_VERSION,
        **_only(old, ["release"]),
        "kind": dataset.kind,
        "version": None,
        **_only(old, ["documents", *_SHAPE, "notices"]),
        **counts,
        "content": _only(old["content"], ["tokens", "prompts"]),
        "stages": [*map(_report, old["stages"])],
        "recipe": {
            "sources": [*_sources(old["recipe"]["sources"], census)],
            "stages": [*map(_stage, old["recipe"]["stages"], old["stages"])],
            "seed": old["recipe"]["seed"],
        },
        SHARED: {
            "of": dataset.version,
            "built": built,
            **census.as_json(),
            "generated_columns": _generated_columns(old, columns),
        },
    }


def _generated_columns(manifest: Mapping[str, Any], columns: Columns) -> dict[str, str]:
    """The model behind each shared column that `generate` filled."""
    known = manifest.get(SHARED, {}).get("generated_columns", {})
    stages = options_of(manifest, "generate")
    models = known | {own["column"]: without_location(GENERATED_BY, own["model"]) for own in stages}
    return _only(models, columns.shared)


def _only(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in keys}


def _sources(sources: list[dict[str, Any]], census: Census) -> Iterator[dict[str, Any]]:
    for source in sources:
        if (name := source["name"]) in census.sources:
            pins = source.get("commits", {}).items()
            commits = {repo: commit for repo, commit in pins if (name, repo) in census.checkouts}
            known = _only(source, ["name", "sha256", "rev", REDACTED])
            yield known | ({"commits": commits} if commits else {})


def _stage(stage: Mapping[str, Any], report: Mapping[str, Any]) -> dict[str, Any]:
    ((name, options),) = stage.items()

    def shown(option: str, value: Any) -> Any:
        if not value or isinstance(value, int | float) or option in _WORDS.get(name, ()):
            return value
        return [UNNAMED] if option == OPT_OUTS else WITHHELD

    label = f"own:{report['name']}" if ":" in name else name  # a module may be a file's path
    return {label: {option: shown(option, value) for option, value in options.items()}}


def _report(report: Mapping[str, Any]) -> dict[str, Any]:
    name, reasons = report["name"], Counter[str]()
    for reason, count in report["reasons"].items():
        is_plain = name in _PLAIN_REASONS and re.fullmatch("[a-z ]+", reason)
        reasons[reason if is_plain else "by its rules"] += count
    facts = _only(report["facts"], _FACTS.get(name, ()))
    return _only(report, ["name", "kept", "dropped"]) | {"reasons": dict(reasons), "facts": facts}

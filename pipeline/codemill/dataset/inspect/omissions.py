"""What a version leaves out, and the options that would let it in.

The tasks that write the ledger add it up, and the manifest holds the result.
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset.inspect.funnels import FILE, NOUN_COLUMNS, Fate, nouns
from codemill.dataset.manifest import stages_of
from codemill.dataset.reader import Dataset, ledger_of
from codemill.dataset.tables.regrouping import LISTED, Ranking, amounts, ranked
from codemill.documents import USED
from codemill.reasons import (
    BINARY,
    BY_LINGUIST,
    EMPTY,
    GENERATED,
    LABEL,
    LABEL_LENGTH,
    LANGUAGE,
    LICENSE,
    LIMIT,
    MINIFIED,
    NOT_SOURCE,
    RAW,
    VENDORED,
)
from codemill.repos import UNNAMED
from codemill.syntax.languages import RAW_DATA

#: A manifest that lists no languages was built with these.
_FORMAT_1_LANGUAGES = ["go", "python", "javascript", "typescript", "tsx"]
_COLUMNS = ["repo", "path", "language", "stage", "reason", "detail"]
#: A row with no path is known by its place, as in `rows.json:7`, which has no extension.
_EXTENSION = r"[^/](?P<end>\.[^./:]{1,12})$"
#: The commonest extensions that no option would make text of.
_BINARY_ENDINGS = {
    *("png", "jpg", "jpeg", "gif", "ico", "webp", "bmp", "tiff", "pdf", "mp3", "mp4", "ogg", "wav"),
    *("ttf", "otf", "eot", "woff", "woff2", "bin", "pyc", "class", "jar", "o", "a", "so", "dylib"),
    *("dll", "exe", "wasm", "mo", "gz", "bz2", "xz", "npy", "npz", "pt", "safetensors", "sqlite"),
}
_PICTURE_OR_BINARY = rf"(?i)\.(svg|{'|'.join(sorted(_BINARY_ENDINGS))})$"
_SETTINGS = {
    ("filter", VENDORED): "filter.drop_vendored=false",
    ("filter", GENERATED): "filter.drop_generated=false",
    ("filter", MINIFIED): "filter.drop_minified=false",
    ("filter", EMPTY): "filter.drop_empty=false",
    ("filter", RAW): "filter.drop_raw_data=false",
    ("filter", LICENSE): "filter.licenses=off",
}


class Group(NamedTuple):
    """Files of one language, or else one label or extension, that were dropped for one reason."""

    name: str
    reason: str
    #: The flags that let them in, if there are any.
    remedy: str


class Large(NamedTuple):
    name: str
    size: int
    #: Empty for a document that was kept.
    reason: str


class Remedies(NamedTuple):
    """Works out the flags that would let dropped files in."""

    #: The languages that were read.
    languages: list[str]
    #: The recipe's options, by stage.
    options: dict[str, Any]

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Self:
        return cls(
            manifest["stages"][0]["facts"].get("languages", _FORMAT_1_LANGUAGES),
            dict(stages_of(manifest)),
        )

    def flags(self, row: dict[str, Any], name: str) -> str:
        other_text = self.options.get("ingest", {}).get("other_text", [])
        settings = [_setting(row, name, self.languages, other_text)]
        filtered = "filter" in self.options and self.options["filter"].get("drop_raw_data", True)
        if row["reason"] == LANGUAGE and name in RAW_DATA and filtered:
            settings.append(_SETTINGS["filter", RAW])
        return " ".join(f"--set {shlex.quote(setting)}" for setting in settings if setting)


@dataclass
class Omissions:
    files: Counter[Group] = field(default_factory=Counter)
    sizes: Counter[Group] = field(default_factory=Counter)
    #: The bytes of each language that are in the version.
    kept: Counter[str] = field(default_factory=Counter)
    largest_kept: list[Large] = field(default_factory=list)
    #: Without pictures and binary files, which nobody misses.
    largest_dropped: list[Large] = field(default_factory=list)
    #: The repositories that gave no document, by their bytes: the ranking of `repo_sizes`.
    barren: Ranking = field(default_factory=Ranking)
    #: What became of the rows that are no files, which the groups and `largest_dropped` omit.
    others: Counter[Fate] = field(default_factory=Counter)
    #: The bytes of the files that were dropped once other documents had been made of them.
    used: int = 0

    def largest_groups(self, count: int) -> list[Group]:
        return sorted(
            self.files, key=lambda group: (-self.sizes[group], -self.files[group], group)
        )[:count]

    def add(self, ledger: pa.Table, remedies: Remedies) -> None:
        """Count some rows of the ledger."""
        rows = ledger.select(_COLUMNS).append_column("size", ledger["size"].fill_null(0))
        fates = pa.table([nouns(ledger), rows["stage"], rows["reason"]], Fate._fields)
        is_file = pc.equal(fates["noun"], FILE)
        others = fates.filter(pc.invert(is_file)).group_by(Fate._fields, use_threads=False)
        for row in others.aggregate([([], "count_all")]).to_pylist():
            self.others[Fate(*map(row.get, Fate._fields))] += row["count_all"]
        is_used = pc.starts_with(rows["reason"], USED)  # null for a kept row, which filters omit
        self.used += pc.sum(rows["size"].filter(pc.and_(is_file, is_used)), min_count=0).as_py()
        dropped = rows.filter(pc.and_not(is_file, is_used))
        kept = rows if pc.all(ledger["kept"]).as_py() else rows.filter(ledger["kept"])
        for row in amounts(kept["language"], kept["size"]).to_pylist():
            self.kept[row["name"] or "other"] += row["amount"]
        for row in _grouped(dropped) if dropped else ():
            name = row["language"] or row["label"] or _kind(row["end"])
            group = Group(name, row["reason"], remedies.flags(row, name))
            self.files[group] += row["size_count"]
            self.sizes[group] += row["size_sum"]
        is_binary = pc.match_substring_regex(dropped["path"], _PICTURE_OR_BINARY)
        texts = dropped.filter(pc.and_not(pc.not_equal(dropped["reason"], BINARY), is_binary))
        self.merge(Omissions(largest_kept=_largest(kept), largest_dropped=_largest(texts)))

    def merge(self, other: "Omissions") -> None:
        self.files.update(other.files)
        self.sizes.update(other.sizes)
        self.kept.update(other.kept)
        self.others.update(other.others)
        self.used += other.used
        self.largest_kept = _first(self.largest_kept + other.largest_kept)
        self.largest_dropped = _first(self.largest_dropped + other.largest_dropped)

    def as_json(self) -> dict[str, Any]:
        """Give the form that the manifest stores, which has only the largest groups."""
        groups = self.largest_groups(LISTED)
        return {
            "groups": [[*group, self.files[group], self.sizes[group]] for group in groups],
            "kept": dict(sorted(self.kept.items())),
            "largest_kept": self.largest_kept,
            "largest_dropped": self.largest_dropped,
            "barren": self.barren._asdict(),
            "others": sorted(([*fate, count] for fate, count in self.others.items()), key=str),
            "used": self.used,
        }


def omissions(dataset: Dataset, listed: int = LISTED) -> Omissions:
    """Read what was left out from the manifest, or else the ledger. `listed` caps the files."""
    stored = dataset.manifest.get("omissions") or _scanned(dataset).as_json()
    return Omissions(
        Counter({Group(*group): files for *group, files, _ in stored["groups"]}),
        Counter({Group(*group): size for *group, _, size in stored["groups"]}),
        Counter(stored["kept"]),
        [Large(*file) for file in stored["largest_kept"][:listed]],
        [Large(*file) for file in stored["largest_dropped"][:listed]],
        Ranking(**stored["barren"]),
        Counter({Fate(*fate): count for *fate, count in stored.get("others", ())}),
        stored.get("used", 0),
    )


def repo_sizes(ledger: pa.Table) -> pa.Table:
    """Sum the bytes of each repository, omitting those that gave a document or are excluded."""
    omitted = pc.or_(ledger["kept"], pc.equal(ledger["repo"], UNNAMED))
    return amounts(ledger["repo"], ledger["size"].fill_null(0), omitted)


def _scanned(dataset: Dataset) -> Omissions:
    found, ledger, remedies = Omissions(), ledger_of(dataset), Remedies.of(dataset.manifest)

    def repos() -> Iterator[pa.Table]:
        for rows in ledger.select(*{*_COLUMNS, *NOUN_COLUMNS, "size", "kept"}):
            found.add(rows, remedies)
            yield repo_sizes(rows)

    found.barren = ranked(repos, ledger.estimated_rows())
    return found


def _grouped(dropped: pa.Table) -> list[dict[str, Any]]:
    paths = pc.if_else(pc.is_null(dropped["language"]), dropped["path"], None)
    rules = pc.extract_regex(dropped["detail"], LIMIT)
    keys = {name: dropped[name] for name in ("language", "stage", "reason")}
    keys["end"] = pc.struct_field(pc.extract_regex(paths, _EXTENSION), "end")
    keys["label"] = pc.struct_field(pc.extract_regex(dropped["detail"], LABEL), "label")
    keys["limit"] = pc.struct_field(rules, "limit")
    keys["linguist"] = pc.equal(dropped["detail"], BY_LINGUIST)
    groups = pa.table({**keys, "size": dropped["size"]}).group_by(list(keys), use_threads=False)
    return list(groups.aggregate([("size", "sum"), ("size", "count")]).to_pylist())


def _kind(end: str | None) -> str:
    """Name the group of a file in no language: a glob if it may be text, or else "binary"."""
    if not end:
        return "other"
    return BINARY if end[1:].lower() in _BINARY_ENDINGS else f"*{end}"


def _setting(row: dict[str, Any], name: str, chosen: list[str], other_text: list[str]) -> str:
    stage, reason, limit = row["stage"], row["reason"], row["limit"]
    if (stage, reason) == ("ingest", LANGUAGE):
        return f"ingest.languages=[{', '.join([*chosen, row['language']])}]"
    if (stage, reason) == ("ingest", NOT_SOURCE) and (row["label"] or name.startswith("*")):
        globs = [*other_text, _glob(name) if row["label"] else name]
        is_plain = globs == [name] and not row["label"]
        return f"ingest.other_text={name if is_plain else json.dumps(globs, ensure_ascii=False)}"
    if stage == "filter" and row["linguist"]:
        return "filter.ignore_linguist=*"
    if limit and stage in ("ingest", "filter"):
        return f"{stage}.{limit}={'off' if stage == 'filter' else '1G'}"
    return "dedup=off" if stage == "dedup" else _SETTINGS.get((stage, reason), "")


def _glob(label: str) -> str:
    return re.sub(r"[][*?/\\]|^[#!]", "?", label) + "*" * (len(label) >= LABEL_LENGTH)


def _largest(rows: pa.Table) -> list[Large]:
    order = [("size", "descending"), ("repo", "ascending"), ("path", "ascending")]
    top = rows.take(pc.select_k_unstable(rows, LISTED, order)).to_pylist() if rows else []
    return [Large(f"{row['repo']}/{row['path']}", row["size"], row["reason"] or "") for row in top]


def _first(files: list[Large]) -> list[Large]:
    ordered = sorted(files, key=lambda file: (-file.size, file))
    return [file for file in ordered[:LISTED] if file.size]

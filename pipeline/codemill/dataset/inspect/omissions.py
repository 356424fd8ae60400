"""What a version leaves out, from its ledger, and the options that would let it in."""

import json
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.reader import Dataset
from codemill.repos import UNNAMED
from codemill.syntax.languages import RAW_DATA

#: A manifest that lists no languages was built with these.
_FORMAT_1_LANGUAGES = ["go", "python", "javascript", "typescript", "tsx"]
_COLUMNS = ["repo", "path", "language", "size", "stage", "reason", "detail"]
#: A row with no path is known by its place, as in `rows.json:7`, which has no extension.
_EXTENSION = r"[^/](?P<end>\.[^./:]{1,12})$"
_LABEL = r"^its language is (?P<label>.+); see `other_text`$"
_LABEL_LENGTH = 40  # characters; the ledger has no more of it
#: A limit that was passed is named in the ledger, as in `1,002 > max_line_length 1,000`.
_LIMIT = r"[<>] (?P<limit>m(?:ax|in)_\w+) "
#: The commonest extensions that no option would make text of.
_BINARY = {
    *("png", "jpg", "jpeg", "gif", "ico", "webp", "bmp", "tiff", "pdf", "mp3", "mp4", "ogg", "wav"),
    *("ttf", "otf", "eot", "woff", "woff2", "bin", "pyc", "class", "jar", "o", "a", "so", "dylib"),
    *("dll", "exe", "wasm", "mo", "gz", "bz2", "xz", "npy", "npz", "pt", "safetensors", "sqlite"),
}
_SETTINGS = {
    ("filter", "vendored"): "filter.drop_vendored=false",
    ("filter", "generated"): "filter.drop_generated=false",
    ("filter", "minified"): "filter.drop_minified=false",
    ("filter", "empty"): "filter.drop_empty=false",
    ("filter", "raw data"): "filter.drop_raw_data=false",
    ("filter", "license"): "filter.licenses=off",
}


class Group(NamedTuple):
    """Files of one language, or else one label or extension, that were dropped for one reason."""

    name: str
    reason: str
    #: The flags that let them in, if there are any.
    remedy: str


class Large(NamedTuple):
    size: int
    name: str
    #: Empty for a document that was kept.
    reason: str


@dataclass
class Omissions:
    files: Counter[Group] = field(default_factory=Counter)
    sizes: Counter[Group] = field(default_factory=Counter)
    #: The repositories that gave no document, and their bytes.
    barren: Counter[str] = field(default_factory=Counter)
    #: The bytes of each language that are in the version.
    kept: Counter[str] = field(default_factory=Counter)
    largest_kept: list[Large] = field(default_factory=list)
    largest_dropped: list[Large] = field(default_factory=list)

    def largest_groups(self, count: int) -> list[Group]:
        return sorted(
            self.files, key=lambda group: (-self.sizes[group], -self.files[group], group)
        )[:count]


def omissions(dataset: Dataset, listed: int) -> Omissions:
    """`listed` caps the largest files."""
    chosen = dataset.manifest["stages"][0]["facts"].get("languages", _FORMAT_1_LANGUAGES)
    options = {
        name: stage[name] for stage in dataset.manifest["recipe"]["stages"] for name in stage
    }
    found, fruitful = Omissions(), {UNNAMED}  # the excluded are not missed
    for batch in tables.batches(dataset.file(tables.LEDGER_FILE), _COLUMNS):
        rows = pa.table(batch)
        rows = rows.set_column(_COLUMNS.index("size"), "size", pc.fill_null(rows["size"], 0))
        kept, dropped = (rows.filter(test(rows["stage"])) for test in (pc.is_null, pc.is_valid))
        fruitful.update(pc.unique(kept["repo"]).to_pylist())
        for row in kept.group_by("language").aggregate([("size", "sum")]).to_pylist():
            found.kept[row["language"] or "other"] += row["size_sum"]
        for row in dropped.group_by("repo").aggregate([("size", "sum")]).to_pylist():
            found.barren[row["repo"]] += row["size_sum"]
        for row in _grouped(dropped):
            name = row["language"] or row["label"] or _kind(row["end"])
            group = Group(name, row["reason"], _remedy(row, name, chosen, options))
            found.files[group] += row["size_count"]
            found.sizes[group] += row["size_sum"]
        found.largest_kept = _largest(found.largest_kept, kept, listed)
        found.largest_dropped = _largest(found.largest_dropped, dropped, listed)
    found.barren = Counter(
        {repo: n for repo, n in sorted(found.barren.items()) if repo not in fruitful}
    )
    return found


def _grouped(dropped: pa.Table) -> list[dict[str, Any]]:
    ends = pc.struct_field(pc.extract_regex(dropped["path"], _EXTENSION), "end")
    rules = pc.extract_regex(dropped["detail"], _LIMIT)
    keys = {name: dropped[name] for name in ("language", "stage", "reason")}
    keys["end"] = pc.if_else(pc.is_null(dropped["language"]), ends, None)
    keys["label"] = pc.struct_field(pc.extract_regex(dropped["detail"], _LABEL), "label")
    keys["limit"] = pc.struct_field(rules, "limit")
    keys["linguist"] = pc.equal(dropped["detail"], "by Linguist's rules")
    groups = pa.table({**keys, "size": dropped["size"]}).group_by(list(keys))
    return list(groups.aggregate([("size", "sum"), ("size", "count")]).to_pylist())


def _kind(end: str | None) -> str:
    """Of a file in no language: a glob if it may be text, so that pictures make one group."""
    if not end:
        return "other"
    return "binary" if end[1:].lower() in _BINARY else f"*{end}"


def _remedy(row: dict[str, Any], name: str, chosen: list[str], options: dict[str, Any]) -> str:
    """`options` are the recipe's, by stage."""
    settings = [_setting(row, name, chosen, options.get("ingest", {}).get("other_text", []))]
    drops_raw_data = "filter" in options and options["filter"].get("drop_raw_data", True)
    if row["reason"] == "language" and name in RAW_DATA and drops_raw_data:
        settings.append(_SETTINGS["filter", "raw data"])
    return " ".join(f"--set {shlex.quote(setting)}" for setting in settings if setting)


def _setting(row: dict[str, Any], name: str, chosen: list[str], other_text: list[str]) -> str:
    stage, reason, limit = row["stage"], row["reason"], row["limit"]
    if (stage, reason) == ("ingest", "language"):
        return f"ingest.languages=[{', '.join([*chosen, row['language']])}]"
    if (stage, reason) == ("ingest", "not source") and (row["label"] or name.startswith("*")):
        globs = [*other_text, _glob(name) if row["label"] else name]
        is_plain = globs == [name] and not row["label"]
        return f"ingest.other_text={name if is_plain else json.dumps(globs, ensure_ascii=False)}"
    if stage == "filter" and row["linguist"]:
        return "filter.ignore_linguist=*"
    if limit and stage in ("ingest", "filter"):
        return f"{stage}.{limit}={'off' if stage == 'filter' else '1G'}"
    return "dedup=off" if stage == "dedup" else _SETTINGS.get((stage, reason), "")


def _glob(label: str) -> str:
    return re.sub(r"[][*?/\\]|^[#!]", "?", label) + "*" * (len(label) >= _LABEL_LENGTH)


def _largest(so_far: list[Large], rows: pa.Table, count: int) -> list[Large]:
    order = [("size", "descending"), ("repo", "ascending"), ("path", "ascending")]
    top = rows.take(pc.select_k_unstable(rows, count, order)).to_pylist() if len(rows) else []
    more = [Large(row["size"], f"{row['repo']}/{row['path']}", row["reason"] or "") for row in top]
    return sorted(
        so_far + [file for file in more if file.size], key=lambda file: (-file.size, file)
    )[:count]

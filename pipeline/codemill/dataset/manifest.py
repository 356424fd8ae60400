"""`manifest.json` and `provenance.json`: JSON files that carry their own checksum."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from codemill._util.files import json_bytes
from codemill._util.hashing import digest
from codemill.errors import CodemillError
from codemill.placeholders import SECRET_KINDS
from codemill.repos import OPTED_OUT
from codemill.store.paths import Place, store_path
from codemill.version_files import TEXT

#: The one that it writes. Format 1 always holds tokens, and in 1 and 2 each table is one file.
FORMAT_VERSION = 3
#: The key that only the manifest of a copy from `share` has.
SHARED = "shared"
#: The key of a source that is a version, for the kinds of secret that it was ever redacted of.
REDACTED = "redacted"
#: Bytes. Indenting is several times as slow, and nobody reads a list of thousands of sources.
_MOST_INDENTED = 200_000


def version_id(manifest: Mapping[str, Any]) -> str:
    """Of the recipe, the sources and the content as values: of no file's bytes, and no location."""
    return digest([manifest[key] for key in ("format_version", "recipe", "content")])[:16]


def has_loss_ranges(summary: Mapping[str, Any]) -> bool:
    """Whether it holds the tokens of conversations."""
    return bool(summary.get("loss_ranges"))


def redacted_kinds(manifest: Mapping[str, Any]) -> set[str]:
    """The kinds of secret that its recipe looked for."""
    return {kind for own in options_of(manifest, "redact") for kind in own.get("kinds", ())}


def inherited_kinds(manifest: Mapping[str, Any]) -> set[str]:
    """The kinds of secret that had been looked for in all of its sources, which were versions."""
    kinds = [set(source.get(REDACTED, ())) for source in manifest["recipe"]["sources"]]
    return set.intersection(*kinds)


def ever_redacted(manifest: Mapping[str, Any]) -> set[str]:
    return redacted_kinds(manifest) | inherited_kinds(manifest)


def facts_of(manifest: Mapping[str, Any], stage: str) -> list[dict[str, Any]]:
    """The facts that each stage of that name recorded."""
    return [report["facts"] for report in manifest["stages"] if report["name"] == stage]


def stages_of(manifest: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The name and the options of each stage of the recipe."""
    return [item for stage in manifest["recipe"]["stages"] for item in stage.items()]


def options_of(manifest: Mapping[str, Any], stage: str) -> list[dict[str, Any]]:
    """The options that each stage of that name had."""
    return [options for name, options in stages_of(manifest) if name == stage]


def summary_of(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """The part that has the `splits` and the `licenses`, if the version is of tokens or of text."""
    return dict(manifest["summary"]) if manifest.get("kind") == TEXT else manifest


def commits_of(source: Mapping[str, Any]) -> dict[str, str]:
    """Those that one of the recipe's sources was read at, by its own name or by repository."""
    return {source["name"]: source["rev"]} if "rev" in source else source.get("commits", {})


def opted_out(manifest: Mapping[str, Any]) -> int:
    """How many files `exclude_repos` left out."""
    return int(manifest["stages"][0]["reasons"].get(OPTED_OUT, 0))


def redaction_counts(manifest: Mapping[str, Any]) -> Counter[str]:
    """How many secrets of each kind its recipe replaced."""
    counts = Counter[str]()
    for facts in facts_of(manifest, "redact"):
        counts.update({kind: facts[kind] for kind in facts if kind in SECRET_KINDS})
    return counts


def license_amounts(manifest: Mapping[str, Any]) -> tuple[Counter[str], str]:
    """Give the tokens under each licence, or the bytes if there are no tokens, and that unit."""
    amounts = Counter[str](summary_of(manifest).get("licenses", {}))
    return amounts, "tokens" if "tokens" in manifest else "bytes"


def damaged(problem: str, version: Place) -> CodemillError:
    return CodemillError(f"{problem}. Restore it, or run the build of {version} again to mend it.")


def _sealed(values: Mapping[str, Any], *, indented: bool) -> bytes:
    sealed = {**values, "checksum": digest(values)}
    return json_bytes(sealed) if indented else json.dumps(sealed).encode() + b"\n"


def write_sealed(path: Place, values: Mapping[str, Any]) -> None:
    text = json.dumps(values)
    store_path(path).write(_sealed(json.loads(text), indented=len(text) <= _MOST_INDENTED))


def read_sealed(path: Place) -> dict[str, Any]:
    try:
        data = store_path(path).read()
        values: dict[str, Any] = json.loads(data)
        if (version := values.get("format_version", 0)) > FORMAT_VERSION:
            raise CodemillError(
                f"{path} has format version {version}, and this codemill reads up to "
                f"{FORMAT_VERSION}. Upgrade codemill."
            )
        del values["checksum"]
        if _sealed(values, indented=data.startswith(b"{\n")) == data:
            return values
    except FileNotFoundError:
        raise damaged(f"{path} is missing", path.parent) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(f"{path} has been altered", path.parent)


def split_counts(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """The counts of each split. Only versions of tokens and of text have any."""
    return dict(summary_of(manifest).get("splits", {}))


def by_language(manifest: Mapping[str, Any]) -> dict[str, Counter[str]]:
    """Documents, bytes and any tokens, over all splits."""
    totals: dict[str, Counter[str]] = {}
    for split in split_counts(manifest).values():
        for name, counts in split["languages"].items():
            totals.setdefault(name, Counter()).update(counts)
    return dict(sorted(totals.items()))

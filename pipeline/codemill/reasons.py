"""The reasons and details in the ledger that are read again, and the patterns for those."""

import re

from codemill.version_files import VERSION_ID

#: Of `ingest`.
BINARY, BROKEN, EXCLUDED, IGNORED = "binary", "broken", "excluded", "ignored"
LANGUAGE, LOCK_FILE, NOT_SOURCE = "language", "lock file", "not source"
#: Of `filter`.
EMPTY, GENERATED, LICENSE = "empty", "generated", "license"
MINIFIED, RAW, VENDORED = "minified", "raw data", "vendored"
#: Of the stages that take less than they are given, as the recipe asks.
FILES_OFF, OVER_BUDGET, REVISION = "edits.files is off", "over budget", "revision"
NOT_IN, TOP = "not in the ", "top"
NOT_SAMPLED, REPOSITORY_CAP = "not sampled", "repository cap"

BY_LINGUIST = "by Linguist's rules"
#: The notes on a document that was kept read `stage: note; stage: note`.
AFTER_STAGE, BETWEEN_NOTES = ": ", "; "

#: For `past_limit`.
LIMIT = r"[<>] (?P<limit>m(?:ax|in)_\w+) "
#: For `copy_of`.
ORIGINAL = re.compile(
    rf"(?s)^of (?P<name>.*?)(?: in version (?P<version>{VERSION_ID}))?(?: \(Jaccard [\d.]+\))?$"
)
#: For `unwanted_label`.
LABEL = r"^its language is (?P<label>.+); see `other_text`$"
LABEL_LENGTH = 40  # characters; the ledger has no more of it


def past_limit(found: str, option: str, limit: float) -> str:
    """Such as `1,002 > max_line_length 1,000`."""
    return f"{found} {'<' if option.startswith('min_') else '>'} {option} {limit:,}"


def copy_of(name: str, version: str | None = None, similarity: float | None = None) -> str:
    """What `dedup` says of a copy: the document that it kept, and any other version."""
    place = f" in version {version}" if version else ""
    return f"of {name}{place}" + ("" if similarity is None else f" (Jaccard {similarity:.2f})")


def unwanted_label(label: str) -> str:
    """What `ingest` says of a row whose stated language is not asked for."""
    return f"its language is {label[:LABEL_LENGTH]}; see `other_text`"

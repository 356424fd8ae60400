"""The details in the ledger that are read again: the words of each, and the pattern for them."""

import re

#: For `copy_of`.
ORIGINAL = re.compile(
    r"(?s)^of (?P<name>.*?)(?: in version (?P<version>[0-9a-f]{16}))?(?: \(Jaccard [\d.]+\))?$"
)
#: For `unwanted_label`.
LABEL = r"^its language is (?P<label>.+); see `other_text`$"
LABEL_LENGTH = 40  # characters; the ledger has no more of it


def copy_of(name: str, version: str | None = None, similarity: float | None = None) -> str:
    """What `dedup` says of a copy: the document that it kept, and any other version."""
    place = f" in version {version}" if version else ""
    return f"of {name}{place}" + ("" if similarity is None else f" (Jaccard {similarity:.2f})")


def unwanted_label(label: str) -> str:
    """What `ingest` says of a row whose stated language is not asked for."""
    return f"its language is {label[:LABEL_LENGTH]}; see `other_text`"

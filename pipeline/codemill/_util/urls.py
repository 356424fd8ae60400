"""Telling URLs from paths, and keeping what is secret in them out of files and messages."""

import re

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:", re.I)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_credentials(text: str) -> str:
    """Of any URLs in it. An ssh user name is no secret, and is needed to fetch again."""
    if "://" not in text:
        return text
    text = re.sub(r"(?i)(https?://)[^\s/]*@", r"\1", text)
    text = re.sub(r"(://[^\s/:@]*):[^\s]*@", r"\1@", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)

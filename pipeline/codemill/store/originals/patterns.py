"""What a source's path, URL or glob stands for."""

import glob
import os
import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from operator import attrgetter
from pathlib import Path

from codemill._util.globs import matches
from codemill.store.bucket import BucketPath, at_once, is_bucket_url, place
from codemill.store.originals.base import Original
from codemill.store.originals.in_bucket import InBucket
from codemill.store.originals.on_disk import OnDisk


def originals(pattern: str) -> list[Original]:
    """What a path, a bucket's URL or a glob of either matches, sorted."""
    if not is_bucket_url(pattern):
        return list(map(OnDisk, matches(pattern)))
    given = BucketPath.parse(pattern)
    steps = given.url.split("/")
    fixed = [*takewhile(lambda it: not glob.has_magic(it), steps)]
    root = InBucket("/".join(fixed))
    root.place.check()
    if stored := given.info():
        return [InBucket(given.url, stored.size, stored.etag)]
    if given.is_dir():
        return [InBucket(given.url)]
    found = {it.location: it for it in _matching([root], steps[len(fixed) :])}
    found.pop(root.location, None)
    at_once(InBucket.children, [it for it in found.values() if it.is_dir])
    return sorted(found.values(), key=attrgetter("location"))


def _matching(found: list[InBucket], steps: Sequence[str]) -> list[InBucket]:
    """As `glob` does: a wildcard passes over hidden names, and `**` spans any number of folders."""
    for step in steps:
        folders = [it for it in found if it.is_dir]
        if step == "**":
            found = at_once(InBucket.listed, folders)
            for folder in found:
                found += (it for it in folder.children() if not it.name.startswith("."))
        else:
            found = [
                it
                for children in at_once(InBucket.children, folders)
                for it in children
                if fnmatchcase(it.name, step) and (it.name[0] != "." or step[0] == ".")
            ]
    return found


def beside(file: Original, entry: str) -> str:
    """What a path, glob or bucket's URL that is written in a file means."""
    if is_bucket_url(entry):
        return str(place(entry))
    if file.on_disk or os.path.isabs(os.path.expanduser(entry)):
        return str(Path(file.location).parent / os.path.expanduser(entry))
    scheme, _, folder = str(file.place.parent).partition("://")
    return f"{scheme}://{posixpath.normpath(f'{folder}/{entry}')}"


def all_originals(patterns: Sequence[str]) -> list[list[Original]]:
    """`originals` of each, with any requests made side by side."""
    remote = list(filter(is_bucket_url, patterns))
    found = dict(zip(remote, at_once(originals, remote), strict=True))
    return [found[it] if it in found else originals(it) for it in patterns]

"""The files and folders that a source's path, URL or glob stands for."""

import glob
import os
import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain, takewhile
from pathlib import Path

from codemill._util.files import LOCK
from codemill._util.globs import matches
from codemill.store.cache import ENTRIES, RUNS
from codemill.store.paths import BucketPath, DiskPath, StorePath, store_path
from codemill.store.paths.base import FOLDER, at_once
from codemill.urls import is_bucket_url


def originals(pattern: str) -> list[StorePath]:
    """What a path, a bucket's URL or a glob of either matches, sorted."""
    if not is_bucket_url(pattern):
        return list(map(DiskPath, matches(pattern)))
    given = BucketPath.parse(pattern)
    steps = given.location.split("/")
    fixed = [*takewhile(lambda step: not glob.has_magic(step), steps)]
    (root := BucketPath("/".join(fixed), FOLDER)).check()
    if seen := given.stat() or (FOLDER if given.is_dir else None):
        return [BucketPath(given.location, seen)]
    found = [root]
    for step in steps[len(fixed) :]:  # as in `glob`, a wildcard passes over hidden names
        folders = [path for path in found if path.is_dir]
        if step == "**":
            found = at_once(BucketPath.listed, folders)
            for folder in found:
                found += (child for child in folder.children() if not child.name.startswith("."))
        else:
            children = chain.from_iterable(at_once(BucketPath.children, folders))
            shown = (child for child in children if child.name[0] != "." or step[0] == ".")
            found = [child for child in shown if fnmatchcase(child.name, step)]
    distinct = {path.location: path for path in found if path != root}
    at_once(BucketPath.children, [path for path in distinct.values() if path.is_dir])
    return [distinct[location] for location in sorted(distinct)]


def all_originals(patterns: Sequence[str]) -> list[list[StorePath]]:
    """`originals` of each pattern, with any requests made side by side."""
    remote = list(filter(is_bucket_url, patterns))
    found = dict(zip(remote, at_once(originals, remote), strict=True))
    return [found[pattern] if pattern in found else originals(pattern) for pattern in patterns]


def beside(file: StorePath, entry: str) -> str:
    """What a path, glob or bucket's URL that is written in a file means."""
    if is_bucket_url(entry):
        return str(store_path(entry))
    if file.on_disk or os.path.isabs(os.path.expanduser(entry)):
        return str(Path(file.location).parent / os.path.expanduser(entry))
    scheme, _, folder = str(file.parent).partition("://")
    return f"{scheme}://{posixpath.normpath(f'{folder}/{entry}')}"


def is_cache(folder: StorePath) -> bool:
    """Whether it is a cache in a bucket, of which only the entries are marked with a lock file."""
    children = {child.name: child for child in folder.children()} if folder.has(RUNS) else {}
    return children.keys() == {ENTRIES, RUNS} and children[ENTRIES].has(LOCK)

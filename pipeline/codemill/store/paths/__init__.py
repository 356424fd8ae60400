"""Files and folders on a disk or in a bucket, behind one type: `StorePath`."""

import os
from pathlib import Path

from codemill.errors import UsageError
from codemill.store.paths.base import StorePath as StorePath
from codemill.store.paths.bucket import BucketPath as BucketPath
from codemill.store.paths.disk import DiskPath as DiskPath
from codemill.urls import BUCKET_SCHEMES, is_bucket_url, scheme_of

#: A location as users give and get it. On a disk they get a `Path`.
Place = Path | StorePath


def store_path(location: str | os.PathLike[str] | StorePath, start: str | Path = "") -> StorePath:
    """What a user's path or URL means. A relative path is taken from `start`."""
    if isinstance(location, StorePath):
        return location
    if is_bucket_url(text := os.fspath(location)):
        if "?" in text:  # it may hold a signature, which must not be recorded
            raise UsageError("a bucket's URL takes no `?`. Put any token in the environment.")
        return BucketPath.parse(text)
    if scheme := scheme_of(text):
        known = ", ".join(f"{name}://" for name in BUCKET_SCHEMES)
        raise UsageError(f"codemill keeps nothing at {scheme} URLs. Give a folder or: {known}")
    return DiskPath(str(Path(start, os.path.expanduser(text)).absolute()))

"""Object storage. `place` turns what a user wrote into a `Path` or a `BucketPath`."""

from codemill.store.bucket.client import ChangedError, Stored, StoreError
from codemill.store.bucket.path import BucketPath, Place, at_once, place
from codemill.urls import is_bucket_url

__all__ = [
    "BucketPath",
    "ChangedError",
    "Place",
    "StoreError",
    "Stored",
    "at_once",
    "is_bucket_url",
    "place",
]

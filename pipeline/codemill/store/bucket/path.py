"""`BucketPath`: an object or a folder in a store, with those methods of `Path` that carry over."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from codemill.errors import UsageError
from codemill.store.bucket import requests
from codemill.store.bucket.client import ChangedError, Stored, perform
from codemill.urls import BUCKET_SCHEMES, BUCKET_URL, is_bucket_url, scheme_of

T = TypeVar("T")
R = TypeVar("R")

_BUCKET_NAME = re.compile(r"\w[\w.-]*", re.A)
_AT_ONCE = 16


@dataclass(frozen=True, order=True, slots=True)
class BucketPath:
    """It pickles as its URL alone. What is missing raises `FileNotFoundError`."""

    #: With no slash at the end.
    url: str

    @classmethod
    def parse(cls, url: str) -> "BucketPath":
        found = BUCKET_URL.fullmatch(url)
        bucket, *steps = found[2].split("/") if found else [""]
        if "@" in bucket or ":" in bucket:
            raise UsageError("a bucket's URL takes no keys or port. Put those in the environment.")
        if not found or not _BUCKET_NAME.fullmatch(bucket) or {".", ".."} & set(steps):
            raise UsageError(f"{url} is no place in a bucket. Write it as s3://BUCKET/FOLDER.")
        return cls("/".join([f"{found[1].lower()}://{bucket}", *filter(None, steps)]))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "BucketPath":
        return BucketPath(f"{self.url}/{name}")

    @property
    def key(self) -> str:
        """Empty for the bucket itself."""
        return "/".join(self.url.split("/")[3:])

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "BucketPath":
        return BucketPath(self.url.rpartition("/")[0]) if self.key else self

    def absolute(self) -> "BucketPath":
        return self

    resolve = absolute

    def check(self) -> None:
        """Fail within seconds if the store, the bucket or the keys are wrong."""
        perform(self.url, requests.has_any, patient=False)

    def info(self) -> Stored | None:
        with suppress(FileNotFoundError):
            return perform(self.url, requests.head) if self.key else None
        return None

    def is_file(self) -> bool:
        return self.info() is not None

    def is_dir(self) -> bool:
        return perform(self.url, requests.has_any)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def walk(self) -> list[Stored]:
        """Every object below it, sorted by name. That takes a request for each 1,000."""
        return perform(self.url, requests.walk)

    def children(self) -> tuple[list[str], list[Stored]]:
        """The folders and the objects right in it."""
        return perform(self.url, requests.children)

    def read(self, start: int = 0, end: int | None = None, *, etag: str | None = None) -> bytes:
        """A range, or as much of it as there is. Raise `ChangedError` unless it has `etag`."""
        return b"" if start == end else self.read_with_info(start, end, etag=etag)[0]

    def read_with_info(
        self, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> tuple[bytes, Stored]:
        options: dict[str, Any] = {"if_match": etag} if etag else {}
        if start or end is not None:
            options["range"] = {"offset": start} if end is None else (start, end)
        return perform(self.url, requests.get, options)

    def read_bytes(self) -> bytes:
        return self.read()

    def download(self, target: Path | None) -> dict[str, Any]:
        """Return the `bytes` and `sha256` of what came. Without a target, that is all."""
        return perform(self.url, requests.stream, target)

    def write_bytes(self, data: bytes) -> None:
        """A reader finds all of it or what was there before."""
        perform(self.url, requests.put, data, "overwrite")

    def write_if(self, data: bytes, seen: Stored | None) -> bool:
        """Only if it is still as `info` found it, or missing. Return whether it holds `data`."""
        mode = {"e_tag": seen.etag, "version": seen.version or ""} if seen else "create"
        try:
            perform(self.url, requests.put, data, mode)
        except (ChangedError, FileNotFoundError):  # perhaps by an attempt whose answer was lost
            return self.is_file() and self.read() == data
        return True

    def upload(self, source: Path) -> None:
        perform(self.url, requests.upload, source)

    def copy_from(self, source: "BucketPath", size: int) -> None:
        """Within one bucket."""
        perform(self.url, requests.copy, source.key, size)

    def delete(self, names: Sequence[str]) -> None:
        """Those objects below it, if they are there."""
        try:
            perform(self.url, requests.delete, names)
        except FileNotFoundError:  # some stores stop at one that is gone
            for name in names if len(names) > 1 else ():
                self.delete([name])

    def unlink(self, missing_ok: bool = True) -> None:
        self.parent.delete([self.name])

    def clear(self) -> None:
        """Delete all that is below it."""
        if names := [it.name for it in self.walk()]:
            self.delete(names)


#: Where files lie.
Place = Path | BucketPath


def place(location: str | os.PathLike[str] | BucketPath) -> Place:
    """An output, a cache or a dataset, as a user gave it."""
    if isinstance(location, BucketPath):
        return location
    if is_bucket_url(text := os.fspath(location)):
        if "?" in text:  # it may hold a signature, which must not be recorded
            raise UsageError("a bucket's URL takes no `?`. Put any token in the environment.")
        return BucketPath.parse(text)
    if scheme := scheme_of(text):
        known = ", ".join(f"{it}://" for it in BUCKET_SCHEMES)
        raise UsageError(f"codemill keeps nothing at {scheme} URLs. Give a folder or: {known}")
    return Path(os.path.expanduser(text))


def at_once(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For requests, which mostly wait."""
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(function, items))

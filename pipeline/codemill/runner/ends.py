"""What the two ends of a recipe need beyond a `Context`. It is no part of the public API."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from codemill.documents import Result
from codemill.stage import Context
from codemill.store.partition import Partition

T = TypeVar("T")


class Load(NamedTuple):
    """How to make a new partition, and a digest of everything that decides its content."""

    key: str
    function: Callable[[], Result]


class IngestContext(Context, Protocol):
    @property
    def downloads(self) -> Path:
        """A private folder in the cache that outlives the run, for copies of remote sources."""

    @property
    def own_folders(self) -> Sequence[Path]:
        """The output and cache folders, resolved. They are never input."""

    def load(self, loads: Iterable[Load]) -> list[Partition]:
        """Make new partitions, in parallel and cached. `loads` is consumed as workers come free."""

    def recall(self, key: str, function: Callable[[], T]) -> T:
        """What `function` returns, which must be JSON values. It is cached under `key`."""

    def record_provenance(self, **facts: Any) -> None:
        """Put JSON values that depend on this machine in the provenance, outside the version id."""


class ShardContext(Context, Protocol):
    @property
    def staging(self) -> Path:
        """The folder that becomes the version."""

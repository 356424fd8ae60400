"""What a reader may ask of a file or a folder, wherever it lies."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import BinaryIO, ClassVar

from codemill.store.bucket import Place, at_once


class Original(ABC):
    """A file or a folder. It pickles."""

    #: Whether `location` is a path that the system's own calls take.
    on_disk: ClassVar[bool]
    location: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Original) and self.location == other.location

    def __hash__(self) -> int:
        return hash(self.location)

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    @abstractmethod
    def place(self) -> Place: ...

    @property
    @abstractmethod
    def size(self) -> int | None:
        """None unless it is a file."""

    @property
    def key(self) -> str | None:
        """Stands for a file's content, if the store vouches for that."""
        return None

    def has_changed(self) -> bool:
        """Of a file, since it was first looked at."""
        return False

    @property
    @abstractmethod
    def is_dir(self) -> bool: ...

    @property
    def is_link(self) -> bool:
        return False

    @property
    def is_cache(self) -> bool:
        """In a bucket, where only its entries have a lock."""
        return False

    def lies_in(self, folders: Iterable[Place]) -> bool:
        """Or is one of them. They are resolved."""
        starts = tuple(f"{str(it).rstrip('/')}/" for it in folders)
        return f"{self._resolved()}/".startswith(starts)

    def _resolved(self) -> str:
        return self.location

    @abstractmethod
    def children(self) -> Iterable["Original"]:
        """What is right in a folder, in any order."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether one of those has this name."""

    def listed(self) -> "Original":
        """The same folder, for going through all that is below it."""
        return self

    @abstractmethod
    def open(self) -> BinaryIO:
        """As it is stored. It can seek."""

    @abstractmethod
    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """Fewer bytes, if the file ends before."""


def read_all(files: Iterable[Original]) -> list[bytes]:
    """Side by side."""
    return at_once(lambda it: it.read(), files)

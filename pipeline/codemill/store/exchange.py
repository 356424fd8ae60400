"""How a stage's tasks hand bytes to each other and to the version, with no folder in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from codemill._util.files import TEMPORARY
from codemill.errors import StoreError
from codemill.store.paths import DiskPath, StorePath

_AHEAD = 2**24  # about the bytes of a shelf that are fetched before they are used


@dataclass(frozen=True)
class Shelf:
    """Named blobs that last until the stage ends. It pickles.

    Each call may be a request to an object store, so make few and large ones.
    """

    _folder: StorePath

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        """Store the parts end to end. A reader finds all of them or no blob."""
        (self._folder / name).write(*parts)

    def get(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        """The blob, or that range of it."""
        size = None if end is None else end - start
        if len(data := (self._folder / name).read(start, size)) < (size or 0):
            raise StoreError(f"{self._folder / name} was cut short. Run again.")
        return data

    def get_all(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """`get` for each in turn. A bucket is asked for several at once."""
        totals = accumulate(end - start for _, start, end in ranges)
        for _, batch in groupby(zip(totals, ranges, strict=True), lambda pair: pair[0] // _AHEAD):
            yield from self._folder.map(lambda pair: self.get(*pair[1]), batch)

    def delete(self, names: Sequence[str]) -> None:
        """Free the room of blobs that no task will read again."""
        self._folder.delete(names)


@dataclass(frozen=True)
class Outbox:
    """Takes files for the version that is being written, from any process. It pickles."""

    _folder: StorePath
    #: Where files are written first, on a machine that has it. Others use their `TMPDIR`.
    _scratch: Path

    def deliver(self, write: Callable[[Path], object]) -> dict[str, Any]:
        """Have `write` fill an empty folder, whose files then get the same paths in the version.

        Return their entries for `Output.files`. A task that runs twice delivers the same again.
        """
        with self._temporary() as temporary:
            write(Path(temporary))
            names = [*(written := DiskPath(temporary)).walk()]
            entries = {name: (written / name).manifest_entry() for name in names}
            list(self._folder.map(lambda name: (self._folder / name).put(written / name), names))
        return entries

    def put(self, name: str, parts: Iterable[bytes | memoryview]) -> None:
        """Store the parts end to end as one file of the version. The caller hashes them."""
        with self._temporary() as temporary:
            with open(path := f"{temporary}/parts", "wb") as file:
                file.writelines(parts)
            (self._folder / name).put(DiskPath(path))

    def _temporary(self) -> TemporaryDirectory[str]:
        is_here = self._folder.on_disk or self._scratch.is_dir()
        return TemporaryDirectory(prefix=TEMPORARY, dir=self._scratch if is_here else None)

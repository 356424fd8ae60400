"""Which files on disk git ignores."""

import codecs
import re
from typing import NamedTuple

from codemill import Drop, reasons
from codemill_stages.ingest.globs import Patterns

_WITHOUT_TRAILING_SPACES = re.compile(rb"(?: *+(?:\\.|[^ ]))*+", re.S)


class IgnoreFile:
    def __init__(self, data: bytes, name: str, folder: str) -> None:
        """`name` is for the ledger. `folder` is the one that it speaks for, with its slash."""
        lines = [
            _trimmed(line.removesuffix(b"\r"))
            for line in data.removeprefix(codecs.BOM_UTF8).split(b"\n")
            if not line.startswith(b"#")
        ]
        drop = Drop(reasons.IGNORED, f"by {name}")
        self.folder = folder
        self.verdicts = [None if line.startswith(b"!") else drop for line in lines]
        self.patterns = Patterns([line.removeprefix(b"!") for line in lines])


def _trimmed(line: bytes) -> bytes:
    kept = _WITHOUT_TRAILING_SPACES.match(line)
    return kept[0] if kept else line


class Ignores(NamedTuple):
    """The rules in force in a folder. Paths start at the top of the checkout."""

    nearest_first: tuple[IgnoreFile, ...] = ()
    #: Why the folder itself is ignored. No rule can bring back a file in it then.
    whole: Drop | None = None

    def of(self, path: str) -> Drop | None:
        """Why an entry of the folder is ignored. The last rule of the nearest file decides."""
        if self.whole:
            return self.whole
        for file in self.nearest_first:
            for place in file.patterns.matching(path[len(file.folder) :]):
                return file.verdicts[place]
        return None

    def inside(self, folder: str) -> "Ignores":
        return self._replace(whole=self.of(folder))

    def adding(self, data: bytes, name: str, folder: str) -> "Ignores":
        if self.whole or not data:
            return self
        return Ignores((IgnoreFile(data, name, folder), *self.nearest_first))

"""What the readers of local files have in common."""

import logging
import lzma
import zlib
from pathlib import Path
from typing import IO

import pyarrow as pa

from codemill import CodemillError, Drop
from codemill.toolkit import LOCK, holds_only_output, printable

log = logging.getLogger(__name__)

SYMLINK = Drop("symlink", "links are never followed")
SPECIAL = Drop("special file", "a device, pipe or socket")

#: What reading a damaged file can raise.
DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, pa.ArrowException)

_MAGIC = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


def decompressed(path: str) -> IO[bytes]:
    """By the file's first bytes, since a download's name is not always true."""
    with open(path, "rb") as file:
        head = file.read(6)
    if head == b"\xfd7zXZ\0":
        return lzma.open(path)
    codec = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)
    stream: IO[bytes] = pa.input_stream(open(path, "rb"), compression=codec)  # noqa: SIM115
    return stream


def changed(path: str | Path) -> CodemillError:
    return CodemillError(f"{path} changed while it was being read. Run again once it is at rest.")


def pass_over_output(folder: Path) -> None:
    """Output is never input. Say so if that leaves out anything else."""
    if not holds_only_output(folder):
        log.warning(
            "ingest: %s is left out, since it is an output folder. If it is none, delete %s there.",
            printable(str(folder)),
            LOCK,
        )

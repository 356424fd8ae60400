"""What the readers of files have in common."""

import errno
import gzip
import logging
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from codemill import CodemillError, Drop, File, Source
from codemill.source import Place, StorePath, is_cache
from codemill.toolkit import LOCK, is_name_in_output, printable
from codemill_stages.ingest.globs import MAX_PATH

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

SYMLINK = Drop("symlink", "links are never followed")
SPECIAL = Drop("special file", "a device, pipe or socket")

#: The folders that mark the top of a checkout.
VERSION_CONTROL = (".git/", ".hg/", ".svn/")
_CLUTTER = re.compile(
    r"(?:^|/)(?:(?P<python>__pycache__/)|(?P<macos>__MACOSX/|\._[^/]*$)"
    rf"|(?P<history>{'|'.join(map(re.escape, VERSION_CONTROL))}|\.git$))"
)
_CLUTTER_KINDS = {
    "python": "Python's cache",
    "macos": "metadata from macOS",
    "history": "the files of version control",
}

#: What reading a damaged file can raise. Not every `ArrowException`: one is for lack of memory.
DAMAGE = (
    *(OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError),
    *(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowSerializationError),
    *(pa.ArrowCapacityError, pa.ArrowIndexError, pa.ArrowKeyError, pa.ArrowTypeError),
)
_NO_MEMORY = re.compile(
    "bad_alloc|alloc of size|(?i:(out of|not enough) memory|allocation (error|fail))"
)

_COMPRESSIONS = {
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "gzip": re.compile(rb"\x1f\x8b"),
    # A frame of data, or a skippable one such as `pzstd` starts with.
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh"),
}
_ANY_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


def raise_if_out_of_memory(error: BaseException) -> None:
    """Some libraries report that with the class of error that they use for damage."""
    cause: BaseException | None = error
    while cause:
        said = isinstance(cause, DAMAGE) and _NO_MEMORY.search(str(cause))
        if said or isinstance(cause, MemoryError) or getattr(cause, "errno", 0) == errno.ENOMEM:
            raise MemoryError(str(error)) from None
        cause = cause.__cause__ or cause.__context__


class _Zstd(zstd.ZstdFile):
    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(-1 if size is None else size)
        except zstd.ZstdError as error:  # a long window takes up to 2 GB
            raise_if_out_of_memory(error)
            raise


def stored_size(source: Source) -> int | None:
    """If it is one file."""
    return source.original.size if source.path else None


def compression_of(head: bytes) -> str | None:
    """By a file's first bytes, since a download's name is not always true."""
    return next((name for name, magic in _COMPRESSIONS.items() if magic.match(head)), None)


@contextmanager
def decompressed(original: StorePath) -> Iterator[IO[bytes]]:
    with original.open() as file:
        codec = compression_of(file.read(6))
        file.seek(0)
        with _decompressing(file, codec) as stream:
            yield stream


def _decompressing(file: IO[bytes], codec: str | None) -> IO[bytes]:
    match codec:
        case "xz":
            return lzma.open(file)
        case "gzip":
            return cast(IO[bytes], gzip.open(file))
        case "zstd":
            return cast(IO[bytes], _Zstd(file, options=_ANY_WINDOW))
        case "bz2":
            return cast(IO[bytes], pa.input_stream(file, compression=codec))
    return file


def clutter(path: str) -> Drop | None:
    """What Python, macOS and version control leave beside the files is ignored without any rule."""
    if found := _CLUTTER.search(path):
        return Drop("ignored", _CLUTTER_KINDS[found.lastgroup or ""])
    return None


def within_limits(file: File) -> File:
    """An archive or a commit can hold a path of any length. Its row gets the start of it."""
    if len(file.path) <= MAX_PATH:
        return file
    return File(f"{file.path[:200]}...", drop=Drop("odd name", f"over {MAX_PATH:,} characters"))


def read_file(path: str, limit: int) -> bytes | Drop:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            before = os.fstat(file)
            if before.st_size > limit:  # it was not when it was listed
                raise changed(path)
            data = os.read(file, before.st_size + 1)
            while len(data) < before.st_size and (more := os.read(file, before.st_size)):
                data += more
            if (len(data), os.fstat(file).st_ctime_ns) != (before.st_size, before.st_ctime_ns):
                raise changed(path)
            return data
        finally:
            os.close(file)
    except FileNotFoundError:
        raise changed(path) from None
    except OSError as error:
        return Drop("unreadable", error.strerror or "")


def changed(path: str | Path) -> CodemillError:
    return CodemillError(f"{path} changed while it was being read. Run again once it is at rest.")


def is_passed_over(original: StorePath, own_folders: Sequence[Place]) -> bool:
    """Whether it is what this run or an earlier one writes."""
    if not original.has(LOCK):
        return original.lies_in(own_folders) or is_cache(original)
    pass_over_output(original.location, (child.name for child in original.children()))
    return True


def pass_over_output(folder: str, names: Iterable[str]) -> None:
    """Output is never input. Say so if that leaves out anything else."""
    if "CACHEDIR.TAG" not in (names := [*names]) and not all(map(is_name_in_output, names)):
        log.warning(
            "ingest: %s is left out, since it is an output folder. If it is none, delete %s there.",
            printable(folder),
            LOCK,
        )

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
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from codemill import CodemillError, Drop, File, Source, reasons
from codemill.source import Place, StorePath, is_cache
from codemill.toolkit import CACHE_TAG, LOCK, VERSION_CONTROL, is_name_in_output, printable
from codemill_stages.ingest.globs import MAX_PATH

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

SYMLINK = Drop("symlink", "links are never followed")
SPECIAL = Drop("special file", "a device, pipe or socket")

_OPEN_AT_ONCE = 100  # macOS allows a process 256 files
#: Errors that a file gives every time. Others, such as a failing disk's, must not cost a document.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.ELOOP, errno.EISDIR)

#: What tools leave among the files, in groups that are named as in `_CLUTTER_KINDS`.
_CLUTTER = re.compile(
    r"/(?:(?P<python>__pycache__/)|(?P<macos>__MACOSX/|\._[^/]*$)"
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
    if found := _CLUTTER.search(f"/{path}"):
        return Drop(reasons.IGNORED, _CLUTTER_KINDS[found.lastgroup or ""])
    return None


def within_limits(file: File) -> File:
    """An archive or a commit can hold a path of any length. Its row gets the start of it."""
    if len(file.path) <= MAX_PATH:
        return file
    return File(f"{file.path[:200]}...", drop=Drop("odd name", f"over {MAX_PATH:,} characters"))


def read_files(paths: Sequence[str], limit: int) -> Iterator[bytes | Drop]:
    """The content of each file. None may have grown past `limit`, or change while it is read.

    The disk is asked for many before the first is waited for, which is several times as fast for
    small files that are not in memory.
    """
    for start in range(0, len(paths), _OPEN_AT_ONCE):
        batch, opened = paths[start : start + _OPEN_AT_ONCE], list[int | Drop]()
        try:
            opened += map(_opened, batch)
            with suppress(AttributeError, OSError):  # it is only advice, and macOS lacks it
                for file in opened:
                    if isinstance(file, int):
                        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_WILLNEED)
            contents = list(map(_content, opened, batch, repeat(limit)))
        finally:
            for file in opened:
                if isinstance(file, int):
                    os.close(file)
        yield from contents


def _opened(path: str) -> int | Drop:
    try:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        return unreadable(path, error)


def _content(file: int | Drop, path: str, limit: int) -> bytes | Drop:
    if isinstance(file, Drop):
        return file
    try:
        before = os.fstat(file)
        if before.st_size > limit:  # it was not when it was listed
            raise changed(path)
        data = os.read(file, before.st_size + 1)
        while len(data) < before.st_size and (more := os.read(file, before.st_size)):
            data += more
        if len(data) != before.st_size or os.fstat(file).st_ctime_ns != before.st_ctime_ns:
            raise changed(path)
        return data
    except OSError as error:
        return unreadable(path, error)


def unreadable(path: str, error: OSError) -> Drop:
    """The row for a file or folder that refuses to be read. Any other failure stops the run."""
    if isinstance(error, FileNotFoundError):
        raise changed(path) from None
    if error.errno not in _REFUSALS:
        raise CodemillError(
            f"cannot read {printable(path)}: {error.strerror}. Run again once that is mended, or "
            "leave it out with `ingest.exclude`."
        ) from None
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
    if CACHE_TAG not in (names := [*names]) and not all(map(is_name_in_output, names)):
        log.warning(
            "ingest: %s is left out, since it is an output folder. If it is none, delete %s there.",
            printable(folder),
            LOCK,
        )

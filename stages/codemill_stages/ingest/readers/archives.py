"""Zip and tar archives. Nothing is unpacked under its own name, so no path can lead anywhere."""

import lzma
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa

from codemill import Drop
from codemill.errors import is_disk_full
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.sources import BrokenSourceError, Source
from codemill_stages.ingest.trees import SPECIAL, SYMLINK, Member, Tree

#: What reading a damaged file can raise.
DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, pa.ArrowException)

_MAGIC = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_FREE_EXPANSION = 256_000_000
_MAX_TAR_HEADER = 1_000_000  # tarfile reads long names and attributes into memory


def decompressed(path: str) -> IO[bytes]:
    """By the file's first bytes, since a download's name is not always true."""
    with open(path, "rb") as file:
        head = file.read(6)
    if head == b"\xfd7zXZ\0":
        return lzma.open(path)
    codec = next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)
    stream: IO[bytes] = pa.input_stream(open(path, "rb"), compression=codec)  # noqa: SIM115
    return stream


def archive_trees(
    source: Source, options: IngestOptions, spool: Path, wanted: Callable[[str], bool]
) -> Iterator[Tree]:
    """`wanted` says, from a member's name, whether it might be read."""
    path, name = source.location, source.name or ""
    limit = _FREE_EXPANSION + options.max_expansion * os.path.getsize(path)
    if path.lower().endswith((".zip", ".whl")):
        return _zip_trees(path, name, limit, options)
    return _tar_trees(path, name, limit, options, spool, wanted)


def _check_expansion(size: int, limit: int) -> None:
    if size > limit:
        raise BrokenSourceError(
            f"it expands to over {limit:,} bytes; ingest.max_expansion allows more"
        )


def _tree(name: str, members: list[Member]) -> Tree:
    """Without the folder that wraps a release, as in `app-1.2/` or npm's `package/`."""
    members = [it._replace(path=it.path.replace("\\", "/").removeprefix("./")) for it in members]
    tops = {"".join(it.path.partition("/")[:2]) for it in members} - {"__MACOSX/"}
    top, stem = tops.pop() if len(tops) == 1 else "", name.rpartition("/")[2]
    like_the_archive = stem in top or stem.startswith(top[:-1])
    if top[:-1] and top.endswith("/") and (top == "package/" or like_the_archive):
        members = [it._replace(path=it.path.removeprefix(top)) for it in members]
    return Tree(name, None, sorted(members, key=lambda member: member.path))


def _zip_trees(path: str, name: str, limit: int, options: IngestOptions) -> Iterator[Tree]:
    def read(info: zipfile.ZipInfo) -> bytes | Drop:
        try:
            with archive.open(info) as file:
                return file.read(info.file_size + 1)  # no more than it declares
        except (RuntimeError, NotImplementedError):
            return Drop("unreadable", "encrypted, or compressed by an unknown method")
        except (zipfile.BadZipFile, *DAMAGE) as error:
            if options.on_error == "skip":
                return Drop("broken", str(error))
            raise BrokenSourceError(f"{info.filename} is damaged: {error}") from None

    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, *DAMAGE) as error:
        raise BrokenSourceError(f"the archive is cut short or damaged: {error}") from None
    with archive:
        files = [info for info in archive.infolist() if not info.is_dir()]
        _check_expansion(sum(info.file_size for info in files), limit)
        members = []
        for info in files:
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            drop = SYMLINK if is_link else options.too_large(info.file_size)
            members.append(Member(info.filename, drop or partial(read, info)))
        yield _tree(name, members)


class _StrictInfo(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the archive's end, and says nothing."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(error) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in b"LKxgX" and self.size > _MAX_TAR_HEADER:
            raise tarfile.ReadError(f"a header of {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_trees(
    path: str,
    name: str,
    limit: int,
    options: IngestOptions,
    folder: Path,
    wanted: Callable[[str], bool],
) -> Iterator[Tree]:
    """One pass copies the wanted members to a spool file, from which they are read in order."""
    members: dict[str, Member] = {}  # as when unpacking, the last of a name wins
    problem, expanded = None, 0
    with tempfile.TemporaryFile(dir=folder) as spool:
        try:
            with (
                decompressed(path) as stream,
                tarfile.open(None, "r|", stream, tarinfo=_StrictInfo) as archive,
            ):
                while info := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]
                    _check_expansion(expanded := expanded + tarfile.BLOCKSIZE + info.size, limit)
                    content: Any = SYMLINK if info.issym() else SPECIAL
                    if info.islnk() and info.linkname in members:
                        content = members[info.linkname].content
                    elif info.isfile():
                        content = options.too_large(info.size) or Drop("not source")
                        if wanted(info.name) and not options.too_large(info.size):
                            content = partial(os.pread, spool.fileno(), info.size, spool.tell())
                            spool.write(archive.extractfile(info).read())  # type: ignore[union-attr]
                    if not info.isdir():
                        members[info.name] = Member(info.name, content)
                stream.read(_MAX_TAR_HEADER)  # the checksum comes last
        except (tarfile.TarError, *DAMAGE) as error:
            if is_disk_full(error):
                raise
            after = f" after {next(reversed(members))}" if members else ""
            problem = BrokenSourceError(f"the archive is cut short or damaged{after}: {error}")
        if problem and options.on_error == "fail":
            raise problem
        spool.flush()
        yield _tree(name, list(members.values()))
    if problem:
        raise problem

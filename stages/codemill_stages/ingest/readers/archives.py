"""Zip and tar archives. Nothing is unpacked under its own name, so no path can lead anywhere."""

import os
import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import IO, Any, Self, cast

from codemill import BrokenSourceError, Drop, File, FileReader, Reading, Repository, reasons
from codemill.errors import is_disk_full
from codemill.toolkit import VERSION_CONTROL
from codemill_stages.ingest.readers.disk import (
    DAMAGE,
    SPECIAL,
    SYMLINK,
    clutter,
    decompressed,
    raise_if_out_of_memory,
    within_limits,
)

_FREE_EXPANSION = 256_000_000
_BLOB = 1 << 22
_UTF8_FLAG = 0x800
_MAX_TAR_HEADER = 1_000_000  # tarfile reads long names and attributes into memory


class Zip(FileReader):
    """A handle is a member's entry in the archive's directory."""

    def repositories(self, reading: Reading) -> Iterator[Repository]:
        with _opened_zip(reading, zipfile.ZipFile) as archive:
            members = [info for info in archive.infolist() if not info.is_dir()]
        _check_expansion(sum(info.file_size for info in members), _limit(reading))
        files = []
        for info in members:
            drop = SYMLINK if stat.S_ISLNK(info.external_attr >> 16) else None
            files.append(within_limits(File(_name(info), info.file_size, info, drop=drop)))
        yield _repository(reading, files)

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        """In the archive's order, so that neighbours come with one request."""
        with _opened_zip(reading, _Members) as archive:
            members = sorted((file.handle for file in files), key=attrgetter("header_offset"))
            found = {info: _member(archive, info) for info in members}
        return (found[file.handle] for file in files)


class _Members(zipfile.ZipFile):
    """Opens members whose entries are known, without reading the whole directory again."""

    def _RealGetContents(self) -> None:
        pass


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes | Drop:
    try:
        with archive.open(info) as member:
            return member.read(info.file_size + 1)  # no more than it declares
    except (RuntimeError, NotImplementedError):
        return Drop("unreadable", "encrypted, or compressed by an unknown method")
    except (zipfile.BadZipFile, ValueError, *DAMAGE) as error:
        raise_if_out_of_memory(error)
        return Drop(reasons.BROKEN, str(error))


def _name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without its flag, and `zipfile` then takes it for cp437."""
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


@contextmanager
def _opened_zip(reading: Reading, kind: type[zipfile.ZipFile]) -> Iterator[zipfile.ZipFile]:
    with ExitStack() as stack:
        try:
            archive = kind(stack.enter_context(reading.source.original.open()))
        except (zipfile.BadZipFile, ValueError, NotImplementedError, *DAMAGE) as error:
            raise_if_out_of_memory(error)
            raise BrokenSourceError(f"the archive is cut short or damaged: {error}") from None
        yield archive


class Tar(FileReader):
    """A tar cannot seek, so one pass copies the wanted members to the shelf for the workers."""

    def repositories(self, reading: Reading) -> Iterator[Repository]:
        files: dict[str, File] = {}  # as when unpacking, the last of a name wins
        try:
            with closing(_Spool(reading)) as spool:
                _unpack(reading, spool, files)
        except (tarfile.TarError, *DAMAGE) as error:
            raise_if_out_of_memory(error)
            if is_disk_full(error):
                raise
            if reading.skip_broken:
                yield _repository(reading, files.values())
            after = f" after {next(reversed(files))}" if files else ""
            raise BrokenSourceError(
                f"the archive is cut short or damaged{after}: {error}"
            ) from None
        yield _repository(reading, files.values())

    def read(self, files: Sequence[File], reading: Reading) -> Iterator[bytes | Drop]:
        assert reading.shelf
        found: dict[Any, bytes | Drop] = {
            None: Drop(reasons.NOT_SOURCE)
        }  # a link to an unwanted member
        handles = sorted({file.handle for file in files} - {None})
        for blob, places in groupby(handles, itemgetter(0)):
            spans = [(start, end) for _, start, end in places]
            offset = spans[0][0]
            data = reading.shelf.get(blob, offset, spans[-1][1])
            found |= {(blob, *span): data[span[0] - offset : span[1] - offset] for span in spans}
        return (found[file.handle] for file in files)


class _Spool:
    """Puts members on the shelf, many to a blob."""

    def __init__(self, reading: Reading) -> None:
        assert reading.shelf
        self._shelf, self._name, self._data = reading.shelf, os.urandom(8).hex(), bytearray()

    def add(self, member: bytes) -> tuple[str, int, int]:
        """Its blob, and where it starts and ends in that."""
        if len(self._data) >= _BLOB:
            self.close()
            self._name, self._data = os.urandom(8).hex(), bytearray()
        self._data += member
        return self._name, len(self._data) - len(member), len(self._data)

    def close(self) -> None:
        self._shelf.put(self._name, memoryview(self._data))


def _unpack(reading: Reading, spool: _Spool, files: dict[str, File]) -> None:
    expanded, limit = 0, _limit(reading)
    with decompressed(reading.source.original) as stream:
        metered = _Metered(stream)
        with tarfile.open(None, "r|", cast(IO[bytes], metered), tarinfo=_StrictInfo) as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
                linked = files.get(info.linkname) if info.islnk() else None
                headers = info.offset_data - info.offset
                expanded += headers + info.size + (linked.size if linked and linked.handle else 0)
                _check_expansion(expanded, limit)
                metered.allow(info.size)
                file = File(info.name, info.size)
                if linked:
                    file = linked._replace(path=info.name)
                elif not info.isfile():
                    file = file._replace(drop=SYMLINK if info.issym() else SPECIAL)
                elif reading.wants(info.name) and info.size <= reading.max_file_size:
                    member = cast(IO[bytes], archive.extractfile(info)).read()
                    file = file._replace(handle=spool.add(member))
                if not info.isdir():
                    file = within_limits(file)
                    files[file.path] = file
        stream.read(_MAX_TAR_HEADER)  # the checksum comes last


class _Metered:
    """A stream that gives a member's data and the next header, and refuses more."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._left = stream, _MAX_TAR_HEADER

    def allow(self, data: int) -> None:
        self._left = data + _MAX_TAR_HEADER

    def read(self, size: int) -> bytes:
        self._left -= size
        if self._left < 0:
            raise tarfile.ReadError(f"a header of over {_MAX_TAR_HEADER:,} bytes")
        return self._stream.read(size)


class _StrictInfo(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the archive's end, and says nothing."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> Self:
        try:
            info = super().fromtarfile(tarfile_)
        except (tarfile.HeaderError, ValueError, RecursionError) as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(error) from None
        if info.size < 0:
            raise tarfile.ReadError("a member has a negative size")
        return info


def _limit(reading: Reading) -> int:
    return _FREE_EXPANSION + reading.max_expansion * (reading.source.original.size or 0)


def _check_expansion(size: int, limit: int) -> None:
    if size > limit:
        raise BrokenSourceError(
            f"it expands to over {limit:,} bytes; ingest.max_expansion allows more"
        )


def _repository(reading: Reading, members: Iterable[File]) -> Repository:
    """Without the folder that wraps a release, as in `app-1.2/` or npm's `package/`."""
    name = reading.source.name or ""
    files = []
    for file in members:
        path = file.path.replace("\\", "/").removeprefix("./")
        files.append(file._replace(path=path, drop=clutter(path) or file.drop))
    paths = (file.path for file in files)
    own = (path for path in paths if path.startswith(VERSION_CONTROL) or not clutter(path))
    tops = {"".join(path.partition("/")[:2]) for path in own} - {"__MACOSX/"}
    top, stem = tops.pop() if len(tops) == 1 else "", name.rpartition("/")[2]
    like_the_archive = stem in top or stem.startswith(top[:-1])
    if top[:-1] and top.endswith("/") and (top == "package/" or like_the_archive):
        files = [file._replace(path=file.path.removeprefix(top)) for file in files]
    return Repository(name, files)

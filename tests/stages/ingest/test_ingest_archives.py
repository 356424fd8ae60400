"""Compressed files and archives as other tools write them, and their limits."""

import errno
import gzip
import io
import tarfile
import tracemalloc
import zipfile

import pyarrow as pa
import pytest

from codemill import CodemillError
from codemill.store.paths import DiskPath
from codemill_stages.ingest.files.surroundings import Surroundings
from codemill_stages.ingest.readers import archives
from codemill_stages.ingest.readers.disk import DAMAGE, decompressed
from helpers import decoded, reasons, write

ZSTD = pa.compress(b"text", "zstd", asbytes=True)
SKIPPABLE = b"\x5a\x2a\x4d\x18\x02\0\0\0ab"
# One raw block in a frame that declares a 2 GB window, as `zstd --long=31` does for a pipe.
LONG_WINDOW = b"\x28\xb5\x2f\xfd\0" + bytes([21 << 3, 4 << 3 | 1, 0, 0]) + b"text"


def tar(path, members):
    """A member that is a string is a hard link to that name."""
    with tarfile.open(path, "w:gz") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.LNKTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


@pytest.mark.parametrize(
    "packed",
    [
        SKIPPABLE + ZSTD + SKIPPABLE + ZSTD + SKIPPABLE,
        LONG_WINDOW * 2,
        gzip.compress(b"text", mtime=0) * 2 + bytes(512),
    ],
    ids=["skippable frames", "long window", "zero padding"],
)
def test_sound_compressed_files_are_read_and_cut_ones_are_not(tmp_path, packed):
    write(tmp_path, {"whole": packed, "cut": packed.rstrip(b"\0")[:-3]})
    with decompressed(DiskPath(str(tmp_path / "whole"))) as stream:
        assert stream.read(100) == b"texttext"
    with decompressed(DiskPath(str(tmp_path / "cut"))) as stream, pytest.raises(DAMAGE):
        stream.read(100)


def test_a_tar_from_macos_gives_what_its_folder_does(mill):
    double = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(40)
    archive = tar(
        mill.folder / "app.tgz", {"._app": double, "app/._a.py": double, "app/a.py": b"a"}
    )
    dataset = mill.run([archive])
    assert reasons(dataset) == {"._app": "ignored", "._a.py": "ignored", "a.py": None}
    assert dataset.version == mill.run([write(mill.folder / "app", {"a.py": "a"})]).version


def test_names_in_a_zip_without_the_flag_for_utf8(mill):
    path = mill.folder / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("cafXX.py", "utf-8")
        archive.writestr("grYn.py", "cp437")
    named = path.read_bytes().replace(b"cafXX", "café".encode())
    path.write_bytes(named.replace(b"grYn", "grün".encode("cp437")))
    assert decoded(mill.run([path])) == {"café.py": "utf-8", "grün.py": "cp437"}


def test_a_path_of_100_000_folders_gets_a_short_row(mill):
    archive = tar(mill.folder / "a.tgz", {"a.py": b"a", "d/" * 100_000 + "b.py": b"b"})
    assert reasons(mill.run([archive])) == {"a.py": None, "d/" * 100 + "...": "odd name"}


def test_the_folders_above_a_deep_file_are_not_remembered():
    surroundings = Surroundings({"go.mod": b"go 1.21\n"})
    tracemalloc.start()
    inherited = surroundings.of("d/" * 2000 + "a.go")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert inherited.go_version == "1.21"
    assert peak < 500_000  # their names would take 4 MB


def test_hard_links_count_as_copies(mill):
    assert decoded(mill.run([tar(mill.folder / "a.tgz", {"a.py": b"a", "b.py": "a.py"})])) == {
        "a.py": "a",
        "b.py": "a",
    }
    links = {f"{n}.py": "a.py" for n in range(300)}
    with pytest.raises(CodemillError, match="max_expansion"):
        mill.run([tar(mill.folder / "b.tgz", {"a.py": b"a" * 10**6} | links)])


@pytest.mark.parametrize(
    "error", [pa.ArrowMemoryError("no room"), OSError(errno.ENOMEM, "no room")]
)
def test_running_out_of_memory_is_no_damage(mill, monkeypatch, error):
    def failing(path):
        raise error

    monkeypatch.setattr(archives, "decompressed", failing)
    sources = [tar(mill.folder / "a.tgz", {}), write(mill.folder / "fine", {"a.py": "a"})]
    with pytest.raises((MemoryError, CodemillError), match="no room"):
        mill.run(sources, {"ingest": {"on_error": "skip"}})
    assert not (mill.output / "latest").exists()
    assert not issubclass(pa.ArrowMemoryError, DAMAGE)

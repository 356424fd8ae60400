"""The versions in an output folder: `latest`, names, and finding one by either or by its id."""

import os
import re
from itertools import compress
from pathlib import Path

from codemill._util.files import local_target, replacing, sync
from codemill.errors import UsageError
from codemill.store.bucket import BucketPath, Place, at_once, is_bucket_url, place
from codemill.store.places import names_in

MANIFEST = "manifest.json"
#: What an output folder holds beside the versions.
LATEST, NAMES, EXPORTS, REPORTS = _BESIDE = "latest", "names", "exports", "reports"

_ID = re.compile(r"[0-9a-f]{16}")
_NAME = re.compile(r"\w[\w.+-]{0,99}")


def version_folders(output: Place) -> list[Place]:
    """In a bucket, files appear one by one, so only the manifest makes a folder a version."""
    if isinstance(output, Path):
        return id_folders(output)
    folders = [output / name for name in filter(_ID.fullmatch, names_in(output))]
    return list(compress(folders, at_once(is_version, folders)))


def id_folders(output: Place) -> list[Place]:
    """The folders that are named like a version, whole or not."""
    named = (output / name for name in filter(_ID.fullmatch, names_in(output)))
    return [folder for folder in named if folder.is_dir()]


def _pointer(path: Place) -> str | None:
    text = path.read_bytes()[:100].decode("utf-8-sig", "replace").strip() if path.is_file() else ""
    return text if _ID.fullmatch(text) else None


def names(output: Place) -> dict[str, str]:
    """The version that each name stands for, `latest` among them."""
    given = (name for name in names_in(output / NAMES) if not name.startswith("."))
    paths = [output / LATEST, *(output / NAMES / name for name in given)]
    return {path.name: version for path in paths if (version := _pointer(path))}


def names_by_version(output: Place) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, version in names(output).items():
        found.setdefault(version, []).append(name)
    return found


def has_id(folder: Place) -> bool:
    """Whether it is named as the versions in an output are."""
    return _ID.fullmatch(folder.name) is not None


def is_version(path: Place) -> bool:
    if (path / MANIFEST).is_file():
        return True
    return isinstance(path, Path) and has_id(path) and path.is_dir()


def is_published(folder: Place) -> bool:
    """Stricter than `is_version`, for a source: many a repository has a `manifest.json`."""
    return all((folder / name).is_file() for name in (MANIFEST, "ledger.parquet"))


def is_output(folder: Place) -> bool:
    if not (folder / LATEST).is_file():
        return False
    is_whole = (latest := _pointer(folder / LATEST)) and is_published(folder / latest)
    return bool(is_whole) or any(map(is_published, version_folders(folder)))


def find_version(location: str | Place, version: str | None = None) -> Place | None:
    """The folder that `OUT`, `OUT/name` or `OUT/3f9a` means, or None if it is no dataset."""
    if isinstance(path := place(location), BucketPath):
        path.check()
    if version is None:
        if is_version(path):
            return path
        names_one = not path.exists() or (path.name == LATEST and path.is_file())
        if names_one and ((path.parent / LATEST).is_file() or version_folders(path.parent)):
            path, version = path.parent, path.name
    pointer = path / LATEST if (version or LATEST) == LATEST else path / NAMES / str(version)
    wanted = (_NAME.fullmatch(version or LATEST) and _pointer(pointer)) or version or ""
    if _ID.fullmatch(wanted) and is_version(path / wanted):
        return path / wanted
    if not (folders := version_folders(path)):
        return None
    found = [folder for folder in folders if folder.name.startswith(wanted)]
    if len(found) != 1:
        problem = "more than one version" if found else "no version"
        raise UsageError(
            f"{path} has {problem} for {version or LATEST!r}. `codemill versions` lists them."
        )
    return found[0]


def output_of(location: str | Place) -> Place:
    """The output folder, from itself or from one of its versions."""
    if isinstance(path := place(location), BucketPath):
        path.check()
    version = None if version_folders(path) else find_version(path)
    return version.absolute().parent if version else path


def is_name_in_output(name: str) -> bool:
    """Whether it is hidden, or what a run puts in an output folder or among a cache's entries."""
    return name.startswith(".") or name in _BESIDE or bool(re.fullmatch("[0-9a-f]+", name))


def owner_of(file: Path) -> Place | None:
    """The version that a file belongs to, or was exported from."""
    if is_bucket_url(file):
        return next(filter(is_version, map(place, filter(is_bucket_url, file.parents))), None)
    folder = next(filter(is_version, file.absolute().parents), None) if file.exists() else None
    if folder and folder.parent.name == EXPORTS:
        return folder.parent.parent / folder.name
    return folder


def beside(version: Place) -> Path:
    """Where its exports and reports go: the output folder, or for a bucket the working folder."""
    return version.parent if isinstance(version, Path) else Path()


def outside(version: Path, path: Path) -> Path:
    """Refuse to write into a version."""
    path = local_target(path)
    if path.resolve().is_relative_to(version.resolve()):
        raise UsageError(f"{path} is inside the version, which never changes. Choose another.")
    return path.absolute()


def check_name(name: str) -> None:
    if name in _BESIDE or not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a version. Use letters, digits and . + - _, as in v1."
        )


def check_latest(output: Place) -> None:
    """Refuse a folder in which `latest` is someone else's file."""
    path = output / LATEST
    if path.exists() and not _pointer(path) and not version_folders(output):
        raise UsageError(
            f"{path} is in the way, and not codemill's. Move it or use another folder."
        )


def set_latest(output: Place, version: str) -> None:
    """Of two runs at once, the later one wins."""
    if isinstance(path := output / LATEST, Path):
        _point(path, version)
    else:
        path.write_bytes(f"{version}\n".encode())


def _point(path: Path, version: str) -> None:
    if _pointer(path) != version:
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            file.write(f"{version}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        sync(path.parent)


def set_name(output: Place, version: str, name: str) -> None:
    """A name never moves, so that a training run that cites it keeps its meaning."""
    check_name(name)
    path = output / NAMES / name
    if not path.exists():
        if isinstance(path, Path):
            _point(path, version)
        else:
            path.write_if(f"{version}\n".encode(), None)
    if (owner := _pointer(path)) != version:
        raise UsageError(
            f"the name {name!r} already stands for {owner}, so {version} did not get it. "
            f"Choose another, or delete {path}."
        )

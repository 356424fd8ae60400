"""The versions in an output folder: `latest`, names, ids, and what killed runs left of one."""

import re
from contextlib import suppress
from itertools import compress
from pathlib import Path

from codemill._util.files import TEMPORARY, is_locked
from codemill.errors import UsageError
from codemill.store.paths import Place, StorePath, store_path
from codemill.store.paths.base import UNFINISHED
from codemill.urls import is_bucket_url
from codemill.version_files import LEDGER_FILE, MANIFEST, VERSION_ID

#: What an output folder holds beside the versions.
_BESIDE = "latest", "names", "exports", "reports", "fingerprints"
LATEST, NAMES, EXPORTS, REPORTS, FINGERPRINTS = _BESIDE
#: Those that hold what was made of a version's text.
DERIVED = EXPORTS, REPORTS, FINGERPRINTS

_ID = re.compile(VERSION_ID)
_NAME = re.compile(r"\w[\w.+-]{0,99}")


def version_folders(output: StorePath) -> list[StorePath]:
    folders = [output / name for name in filter(_ID.fullmatch, output.names())]
    return list(compress(folders, output.map(is_version, folders)))


def _pointer(path: StorePath) -> str | None:
    """The id that the file of a name holds."""
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        text = path.read()[:100].decode("utf-8-sig", "replace").strip()
        return text if _ID.fullmatch(text) else None
    return None


def name_file(output: StorePath, name: str) -> StorePath:
    return output / LATEST if name == LATEST else output / NAMES / name


def names(output: StorePath) -> dict[str, str]:
    """The version that each name stands for, `latest` among them."""
    given = (name for name in (output / NAMES).names() if not name.startswith("."))
    return {name: id for name in (LATEST, *given) if (id := _pointer(name_file(output, name)))}


def has_id(folder: Place) -> bool:
    """Whether it is named as the versions in an output are."""
    return _ID.fullmatch(folder.name) is not None


def is_version(path: StorePath) -> bool:
    """Whether a folder is a version. On a disk its id is enough: a lost manifest is only damage."""
    return (path / MANIFEST).is_file() or (path.on_disk and has_id(path) and path.is_dir)


def is_published(folder: Place) -> bool:
    """Whether a source is a version. This is strict, as many repositories have a manifest."""
    return (folder / MANIFEST).is_file() and (folder / LEDGER_FILE).exists()


def is_output(location: Place) -> bool:
    if not ((folder := store_path(location)) / LATEST).is_file():
        return False
    is_whole = (latest := _pointer(folder / LATEST)) and is_published(folder / latest)
    return bool(is_whole) or any(map(is_published, version_folders(folder)))


def may_name_version(path: Place) -> bool:
    """Whether it can be `OUT/name`, if its parent is an output. Such a name is no folder."""
    return not path.exists() or (path.name == LATEST and path.is_file())


def find_version(location: str | Place, version: str | None = None) -> StorePath | None:
    """The folder that `OUT`, `OUT/name` or `OUT/3f9a` means, or None if it is no dataset."""
    (path := store_path(location)).check()
    if version is None:
        if is_version(path):
            return path
        if may_name_version(path) and (
            (path.parent / LATEST).is_file() or version_folders(path.parent)
        ):
            path, version = path.parent, path.name
    name = version or LATEST
    wanted = (_NAME.fullmatch(name) and _pointer(name_file(path, name))) or version or ""
    if _ID.fullmatch(wanted) and is_version(path / wanted):
        return path / wanted
    if not (folders := version_folders(path)):
        return None
    found = [folder for folder in folders if folder.name.startswith(wanted)]
    if len(found) != 1:
        problem = "more than one version" if found else "no version"
        raise UsageError(f"{path} has {problem} for {name!r}. `codemill versions` lists them.")
    return found[0]


def output_of(location: str | Place) -> StorePath:
    """The output folder, from itself or from one of its versions."""
    (path := store_path(location)).check()
    version = None if version_folders(path) else find_version(path)
    return version.parent if version else path


def is_name_in_output(name: str) -> bool:
    """Whether it is hidden, or what a run puts in an output folder or among a cache's entries."""
    return name.startswith(".") or name in _BESIDE or bool(re.fullmatch("[0-9a-f]+", name))


def owner_of(file: Path) -> StorePath | None:
    """The version that a file belongs to, or was exported from."""
    local = file.absolute().parents if file.exists() else ()
    parents = filter(is_bucket_url, file.parents) if is_bucket_url(file) else local
    if (found := next(filter(is_version, map(store_path, parents)), None)) and local:
        return found.parent.parent / found.name if found.parent.name == EXPORTS else found
    return found


def check_name(name: str) -> None:
    if name in _BESIDE or not _NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a version. Use letters, digits and . + - _ only.")


def check_latest(output: StorePath) -> None:
    """Refuse a folder in which `latest` is someone else's file."""
    if (path := output / LATEST).exists() and not _pointer(path) and not version_folders(output):
        raise UsageError(f"{path} is in the way, and not codemill's. Move it, or build elsewhere.")


def set_latest(output: StorePath, version: str) -> None:
    """Point `latest` at a version. Of two runs at once, the later one wins."""
    if _pointer(path := output / LATEST) != version:
        path.write(f"{version}\n".encode(), durable=True)


def set_name(output: StorePath, version: str, name: str) -> None:
    """Name a version. A name never moves, so that a run that cites it keeps its meaning."""
    check_name(name)
    if not (path := name_file(output, name)).exists():
        path.write_if(f"{version}\n".encode(), None)
    if (owner := _pointer(path)) != version:
        raise UsageError(
            f"the name {name!r} already stands for {owner}, so {version} did not get it. "
            f"Choose another, or delete {path}."
        )


def sweep(folder: StorePath) -> None:
    """Clear an output or a cache's entries of leftovers, unless a run is going on there."""
    if any((folder / name).is_dir for name in _temporaries(folder)):  # some stores list empty ones
        with suppress(BlockingIOError), folder.locked(wait=False):
            clear_leftovers(folder)


def clear_leftovers(folder: StorePath) -> None:
    """Delete what killed processes left in a folder, whose lock the caller holds alone.

    An export does not take that lock. It locks its own temporary folder, which therefore stays.
    """
    temporaries = _temporaries(folder)
    for note in (folder / UNFINISHED).children() if UNFINISHED in temporaries else ():
        if not note.is_dir and not is_version(folder / note.name):
            (folder / note.name).clear()
    for temporary in map(folder.child, temporaries):
        if not (temporary.local and is_locked(temporary.local)):
            temporary.clear()


def _temporaries(folder: StorePath) -> list[str]:
    return [name for name in folder.names() if name.startswith(TEMPORARY)]

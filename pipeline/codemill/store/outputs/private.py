"""The private folder beside an output, and how an output refers to places outside itself.

An output is made to be handed on, so it holds no cache and no absolute path. A path that lies
near it is written as `@output/../repos/shop`. For any other, the private folder remembers the
parent, and the output has only a key to that: `@3f9a6c1d0b7e4a52/shop`.

The output's lock file lists the caches that its builds used and the exports in unusual places.
"""

import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from codemill._util.files import LOCK, locked, remove
from codemill._util.hashing import digest, short_id
from codemill.store.cache import DOWNLOADS, ENTRIES, FOLDERS, RUNS
from codemill.store.paths import StorePath, store_path

#: The role of a cache among the places that an output's lock file lists.
CACHE = "cache"
#: The file that has backups skip a folder: https://bford.info/cachedir/
CACHE_TAG = "CACHEDIR.TAG"

_LOCATIONS = "locations"
_MARKS = {
    CACHE_TAG: "Signature: 8a477f597d28d172789f06886806bc55\n",
    ".gitignore": "*\n",
    LOCK: "",
}
_CONCEALED = re.compile(r"(file://)?@(output|[0-9a-f]{16})/(.*)", re.S)


def home() -> Path:
    """Where this machine keeps what cannot lie beside an output, such as one in a bucket."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("CODEMILL_HOME") or caches / "codemill").expanduser().resolve()


def stand_in(output: StorePath) -> str:
    """A name for a folder elsewhere that belongs to this output."""
    return digest(str(output))[:16]


def outermost(output: StorePath) -> StorePath:
    """The output that holds this one, as a comparison holds its datasets, or else this one."""
    parents = reversed(local.parents) if (local := output.local) else ()
    return store_path(next((folder for folder in parents if (folder / LOCK).exists()), output))


def private_folders(output: StorePath) -> list[Path]:
    """Where an output's private folder may lie: beside it, and then in `CODEMILL_HOME`."""
    local = (output := outermost(output.resolve())).local
    beside = [local.parent / f".{local.name}.codemill"] if local else []
    return [*beside, home() / "builds" / stand_in(output)]


def private_folder(output: StorePath) -> Path:
    """The first of `private_folders` that can be written to."""
    folders = private_folders(output)
    nearest = next(folder for folder in (folders[0], *folders[0].parents) if folder.exists())
    return folders[0] if nearest.is_dir() and os.access(nearest, os.W_OK) else folders[-1]


def make_private(folder: Path) -> None:
    """Make a folder for this user alone, marked so that git, backups and `ingest` skip it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in _MARKS.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)


def make_cache(root: Path) -> None:
    """Make a cache's folders private. If `root` is a user's own folder, it is left as it is."""
    for name in FOLDERS if root.exists() else (".", *FOLDERS):
        make_private(root / name)


def inner_caches(output: StorePath) -> list[Path]:
    """The `.cache` folders that stored outputs may have. They hold unredacted text."""
    holders = {output.local, outermost(output).local, *private_folders(output)}
    caches = (folder / ".cache" for folder in holders if folder)
    return [cache for cache in caches if (cache / ENTRIES / LOCK).exists()]


def move_inner_caches(output: StorePath) -> None:
    """Move the `inner_caches` to the private folder. Whatever else is in `.cache` stays."""
    for old in inner_caches(output):
        make_cache(new := private_folder(output))
        with locked(old / ENTRIES):  # the entries go last, since they show that work is left
            for source in filter(Path.is_dir, (old / DOWNLOADS, old / RUNS, old / ENTRIES)):
                target, locks = new / source.name, shutil.ignore_patterns(LOCK)
                shutil.copytree(source, target, False, locks, shutil.move, dirs_exist_ok=True)
                remove(source)
        with suppress(OSError):
            old.rmdir()


def concealing(output: StorePath) -> Callable[[str], str]:
    """A function that gives an absolute path or a `file://` URL in a form that `reveal` undoes."""
    local, above_home = output.resolve().local, Path(os.path.expanduser("~"), "any").parents[1:]
    too_wide = {"/", *map(str, above_home)}
    key_of = cache(lambda folder: note_location(folder, private_folder(output)))

    @cache  # thousands of sources may share a folder
    def relative(path: str) -> str | None:
        is_near = local and os.path.commonpath([local, path]) not in too_wide
        return f"@output/{os.path.relpath(path, local)}" if is_near else None

    def conceal(location: str) -> str:
        if not os.path.isabs(path := location.removeprefix("file://")):
            return location
        scheme, (parent, name) = location.removesuffix(path), os.path.split(path)
        if name in ("", ".", "..") or parent == str(local) or f"{local}/".startswith(f"{path}/"):
            return scheme + (relative(path) or f"@{key_of(parent)}/{name}")
        return f"{scheme}{relative(parent) or '@' + key_of(parent)}/{name}"

    return conceal


def note_location(location: str, folder: Path | None = None) -> str:
    """Note a location in a private folder, or for this whole machine, and return its key."""
    note = (folder := folder or home() / "outputs") / _LOCATIONS / short_id(ascii(location))
    with suppress(OSError):  # the user is then asked where it is
        if not note.exists():
            make_private(folder)
            store_path(note).write(os.fsencode(location))
    return note.name


def noted_location(key: str, *folders: Path) -> str | None:
    """The location that `note_location` gave a key to, if this machine has the note."""
    notes = (folder / _LOCATIONS / Path(key).name for folder in folders or [home() / "outputs"])
    return next((os.fsdecode(note.read_bytes()) for note in notes if os.path.isfile(note)), None)


def reveal(location: str, output: StorePath) -> str:
    """The path that was concealed. It stays concealed if this machine does not know it."""
    if not (found := _CONCEALED.fullmatch(location)):
        return location
    scheme, key, rest = found.groups("")
    base = (
        output.resolve().local if key == "output" else noted_location(key, *private_folders(output))
    )
    return scheme + os.path.normpath(os.path.join(base, rest)) if base else location


def is_concealed(location: str) -> bool:
    return _CONCEALED.fullmatch(location) is not None


def note_place(lock: StorePath, location: StorePath, role: str, output: StorePath) -> None:
    """Have a lock file say what a place is to the output: a cache, or a copy of some version."""
    if noted_places(lock, output).get(str(location), "") != role:
        lock.append(json.dumps([concealing(output)(str(location)), role]).encode() + b"\n")


def noted_places(lock: StorePath, output: StorePath) -> dict[str, str]:
    """The latest role of each place in a lock file. A place may stay concealed."""
    roles = {}
    with suppress(FileNotFoundError):
        for line in lock.read().splitlines():
            with suppress(ValueError):  # a line that was cut short
                location, role = json.loads(line)
                roles[reveal(location, output)] = role
    return roles

"""The private folder beside an output, and how an output refers to places outside itself.

An output is made to be handed on, so it holds no cache and no absolute path. A path that lies
near it is written as `@output/../repos/shop`. For any other, the private folder remembers the
parent, and the output has only a key to that: `@3f9a6c1d0b7e4a52/shop`.

The output's lock file lists the caches that its builds used and the exports in unusual places.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from codemill._util.files import LOCK
from codemill._util.hashing import short_id
from codemill.store.bucket import Place, is_bucket_url, place
from codemill.store.places import home, stand_in, write_whole

_LOCATIONS = "locations"
#: The first has backups skip a folder: https://bford.info/cachedir/
_MARKS = {
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
    ".gitignore": "*\n",
    LOCK: "",
}
_CONCEALED = re.compile(r"(file://)?@(output|[0-9a-f]{16})/(.*)", re.S)


def outermost(output: Place) -> Place:
    """The output that holds this one, as a comparison holds its datasets, or else this one."""
    parents = reversed(output.parents) if isinstance(output, Path) else ()
    return next((folder for folder in parents if (folder / LOCK).exists()), output)


def private_folders(output: Place) -> list[Path]:
    """Where an output's private folder may lie: beside it, and then in `CODEMILL_HOME`."""
    output = outermost(output.resolve())
    beside = [output.parent / f".{output.name}.codemill"] if isinstance(output, Path) else []
    return [*beside, home() / "builds" / stand_in(output)]


def private_folder(output: Place) -> Path:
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


def conceal(location: str, output: Place) -> str:
    """An absolute path or a `file://` URL in a form that `reveal` undoes. Others stay."""
    path = location.removeprefix("file://")
    if not os.path.isabs(path):
        return location
    scheme = location.removesuffix(path)
    if isinstance(output, Path):
        shared = Path(os.path.commonpath([output := output.resolve(), path]))
        if shared not in Path(os.path.expanduser("~"), "any").parents[1:] and shared.name:
            return f"{scheme}@output/{os.path.relpath(path, output)}"
    parent, name = os.path.split(path)
    return f"{scheme}@{_remember(parent, private_folder(output))}/{name}"


def output_key(output: Place) -> str:
    """A key by which this machine finds an output again, from a copy of one of its versions."""
    return _remember(str(output), home() / "outputs")


def output_at(key: str) -> Place | None:
    location = _recall(key, [home() / "outputs"])
    return place(location) if location else None


def _remember(location: str, folder: Path) -> str:
    note = folder / _LOCATIONS / short_id(ascii(location))
    with suppress(OSError):  # the user is then asked where it is
        if not note.exists():
            make_private(folder)
            write_whole(note, os.fsencode(location))
    return note.name


def _recall(key: str, folders: Iterable[Path]) -> str | None:
    notes = filter(os.path.isfile, (folder / _LOCATIONS / Path(key).name for folder in folders))
    return next((os.fsdecode(note.read_bytes()) for note in notes), None)


def reveal(location: str, output: Place) -> str:
    """The path that `conceal` was given. It stays concealed if this machine does not know it."""
    if not (found := _CONCEALED.fullmatch(location)):
        return location
    scheme, key, rest = found.groups("")
    is_near = key == "output" and isinstance(output, Path)
    base = str(output.resolve()) if is_near else _recall(key, private_folders(output))
    return scheme + os.path.normpath(os.path.join(base, rest)) if base else location


def is_concealed(location: str) -> bool:
    return _CONCEALED.fullmatch(location) is not None


def note_place(lock: Place, location: Place, role: str, output: Place) -> None:
    """Have a lock file say what a place is to the output: a cache, or a copy of some version."""
    if noted_places(lock, output).get(location, "") == role:
        return
    line = json.dumps([conceal(str(location), output), role]).encode() + b"\n"
    if isinstance(lock, Path):
        with lock.open("ab") as file:
            file.write(line)
    else:
        while not lock.write_if((lock.read() if (seen := lock.info()) else b"") + line, seen):
            pass


def noted_places(lock: Place, output: Place) -> dict[Place, str]:
    """The latest role of each place in a lock file. One that stays concealed is a relative path."""
    roles: dict[Place, str] = {}
    for line in lock.read_bytes().splitlines() if lock.is_file() else ():
        with suppress(ValueError):  # a line that was cut short
            location, role = json.loads(line)
            roles[
                place(location) if is_bucket_url(location) else Path(reveal(location, output))
            ] = role
    return roles

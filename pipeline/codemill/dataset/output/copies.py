"""The exports, reports and fingerprints of an output's versions, which are made of their text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from codemill._util.files import LOCK, TEMPORARY, local_target, locked, remove, temporary_path
from codemill.dataset.formats import FORMATS
from codemill.dataset.reader import Dataset
from codemill.dataset.shard import SPLITS, STEMS
from codemill.dataset.text.files import TEXT_FORMATS
from codemill.errors import CodemillError, UsageError
from codemill.store.outputs.private import (
    home,
    make_private,
    note_place,
    noted_places,
    private_folder,
    stand_in,
)
from codemill.store.outputs.versions import EXPORTS, FINGERPRINTS, REPORTS, has_id, is_version
from codemill.store.paths import StorePath, store_path
from codemill.version_files import FINGERPRINT_LAYOUT, FINGERPRINT_TABLES, VERSION_ID

_SPLIT = f"(?:{'|'.join(SPLITS)})"
_SUFFIXES = {*(f".{name}" for name in TEXT_FORMATS)}.union(
    *(own.suffixes for own in FORMATS.values())
)
_CLOSING = {
    _SPLIT.join(map(re.escape, name.split("{}")))
    for own in FORMATS.values()
    for name in own.closing_names
}
_NUMBERED = rf"(?:\w+-)?{_SPLIT}-\d{{5,}}(?:{'|'.join(map(re.escape, _SUFFIXES))})"
_SHARD = rf"(?:.*/)?(?:{_NUMBERED}|(?:{'|'.join(STEMS.values())})\.bin)"
_TABLES = "|".join(FINGERPRINT_TABLES)
_FINGERPRINTS = rf"{VERSION_ID}/(?:{re.escape(FINGERPRINT_LAYOUT)}|(?:{_TABLES})-\d+\.parquet)"
#: The paths of the files that an export writes, in any format, and that `find` writes.
EXPORTED = re.compile(
    rf"{_SHARD}|{_FINGERPRINTS}|(?:.*/)?(?:{'|'.join(_CLOSING)}|{re.escape(TEMPORARY)}.*)"
)


def exports_path(version: str) -> str:
    """The folder of a version's exports, within an output."""
    return f"{EXPORTS}/{version}"


def report_path(version: str) -> str:
    return f"{REPORTS}/{version}.html"


def copy_target(dataset: Dataset, given: str | Path | None, default: str) -> Path:
    """Where an export or a report goes: the path given, or `default` beside the version."""
    path = local_target(given or _default_folder(store_path(dataset.location).parent) / default)
    if path.resolve().is_relative_to(dataset.path.resolve()):
        raise UsageError(f"{path} is inside the version, which never changes. Choose another.")
    return path.absolute()


@contextmanager
def writing_copy(dataset: Dataset, target: Path) -> Iterator[Path]:
    """Give a temporary path for an export or a report, and move that to `target` afterwards.

    The path lies in a locked folder, so that no build or deletion takes it for a leftover.
    """
    version = store_path(dataset.location)
    (scratch := temporary_path(target.parent)).mkdir(parents=True)
    try:
        with locked(scratch):
            try:
                yield scratch / "copy"
            finally:  # this explains any other error, and there may be none
                if not ((scratch / LOCK).exists() and is_version(version)):
                    raise CodemillError(
                        f"the version or a temporary folder was deleted while {target} was being "
                        "written, so nothing was kept. If the version is still there, try again."
                    )
            _move(scratch / "copy", target)
    finally:
        remove(scratch)
    _note_copy(version, target)


def _move(source: Path, target: Path) -> None:
    """Replace an earlier export file by file, so that what a trainer has put beside it stays."""
    if source.is_dir() and target.is_dir() and any(target.iterdir()):
        for child in source.iterdir():
            _move(child, target / child.name)
    else:
        source.replace(target)


def _note_copy(version: StorePath, copy: Path) -> None:
    """Record an export or a report that lies in the output, or in a bucket's default place."""
    output, written = version.parent.resolve(), store_path(copy).resolve()
    default = [place for place in _default_places(output, version.name) if written.lies_in([place])]
    if output.on_disk:
        if has_id(version) and written.lies_in([output]) and not default:
            note_place(_notes(output), written, version.name, output)
    elif default:
        make_private(private_folder(output))
        note_place(_notes(output), default[0], version.name, output)


def forget_copy(output: StorePath, copy: StorePath) -> None:
    note_place(_notes(output), copy, "", output)


def fingerprint_folders(version: StorePath) -> list[StorePath]:
    """Where `find` may keep a version's index: in its output, and else in `CODEMILL_HOME`."""
    output = version.parent
    beside = [output / FINGERPRINTS / version.name] if has_id(version) else []
    return [*beside, store_path(home() / FINGERPRINTS / stand_in(output.resolve() / version.name))]


def copies_in(output: StorePath) -> dict[str, list[StorePath]]:
    """List what was made of each version by its id, even if the version is gone."""
    folders = output, output / EXPORTS, output / FINGERPRINTS
    named = (folder / name for folder in folders for name in folder.names())
    ids = {folder.name for folder in named if has_id(folder) and folder.is_dir}
    ids.update(name.removesuffix(".html") for name in (output / REPORTS).names())
    copies: dict[str, list[StorePath]] = {}
    for version in sorted(id for id in ids if has_id(output / id)):
        stored = output / exports_path(version), output / report_path(version)
        fingerprints = fingerprint_folders(output / version)
        places = dict.fromkeys([*stored, *_default_places(output, version), *fingerprints])
        copies[version] = [place for place in places if place.exists()]
    for location, role in noted_places(_notes(output), output).items():
        place = store_path(location)
        if has_id(output / role) and place.exists() and place not in copies.get(role, ()):
            copies.setdefault(role, []).append(place)
    return copies


def unclaimed(output: StorePath, copies: dict[str, list[StorePath]]) -> Iterator[tuple[str, str]]:
    """What else in an output may hold documents, with the reason for thinking so."""
    known = tuple(f"{copy}/" for own in copies.values() for copy in own)
    for top in (output / name for name in output.names() if name not in copies):
        if top.name.startswith(TEMPORARY):
            if top.walk():
                yield str(top), "a run is writing it or was killed. `codemill delete` clears it"
            continue
        shards = (top / name for name in top.walk() if re.fullmatch(_SHARD, name))
        if any(not str(shard).startswith(known) for shard in shards):
            yield str(top), "it has shards of no known version. Move them out of the output"


def _default_folder(output: StorePath) -> Path:
    """Where exports and reports go: into the output, or for a bucket into the working folder."""
    return output.local or Path()


def _default_places(output: StorePath, version: str) -> list[StorePath]:
    folder = store_path(_default_folder(output)).resolve()
    return [folder / exports_path(version), folder / report_path(version)]


def _notes(output: StorePath) -> StorePath:
    """Give the file that lists the copies. For a bucket it is local, as that may be read-only."""
    return store_path(output.local or private_folder(output)) / LOCK

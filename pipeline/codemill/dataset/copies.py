"""The exports and reports of an output's versions, which hold the same text as those."""

import re
from collections.abc import Iterator
from pathlib import Path

from codemill._util.files import LOCK, TEMPORARY
from codemill.store.bucket import Place
from codemill.store.places import names_in, sizes_below
from codemill.store.private import make_private, note_place, noted_places, private_folder
from codemill.store.versions import EXPORTS, REPORTS, beside, has_id, id_folders

_SHARD = r"""(?:.*/)?(?:
    (?:\w+-)?(?:train|validation|test)-\d{5,}
    \.(?:npy|arrow|parquet|jsonl|bin|idx|ds|ds\.index|ds\.metadata)
  | (?:train|val|test)\.bin )"""
#: The paths of the files that an export writes, in any format.
EXPORTED = re.compile(
    rf"""{_SHARD} | (?:.*/)?(?:
        meta\.pkl | dataset_dict\.json | (?:train|validation|test)/(?:state|dataset_info)\.json
      | {re.escape(TEMPORARY)}.* )""",
    re.X,
)


def note_copy(version: Place, copy: Path) -> None:
    """Remember an export or a report that lies in the output, or in a bucket's default place."""
    output, copy = version.parent.resolve(), copy.resolve()
    default = next(filter(copy.is_relative_to, _default_places(output, version.name)), None)
    if isinstance(output, Path):
        if has_id(version) and copy.is_relative_to(output) and not default:
            note_place(_notes(output), copy, version.name, output)
    elif default:
        make_private(private_folder(output))
        note_place(_notes(output), default, version.name, output)


def forget_copy(output: Place, copy: Place) -> None:
    note_place(_notes(output), copy, "", output)


def copies_in(output: Place) -> dict[str, list[Place]]:
    """By id, for every version that is there and every one whose copies have outlived it."""
    reports = (output / name.removesuffix(".html") for name in names_in(output / REPORTS))
    ids = {folder.name for folder in (*id_folders(output), *id_folders(output / EXPORTS), *reports)}
    copies: dict[str, list[Place]] = {}
    for version in sorted(id for id in ids if has_id(output / id)):
        stored = (output / EXPORTS / version, output / REPORTS / f"{version}.html")
        places = dict.fromkeys([*stored, *_default_places(output, version)])
        copies[version] = [place for place in places if place.exists()]
    for place, role in noted_places(_notes(output), output).items():
        if has_id(output / role) and place.exists() and place not in copies.get(role, ()):
            copies.setdefault(role, []).append(place)
    return copies


def unclaimed(output: Place, copies: dict[str, list[Place]]) -> Iterator[tuple[Place, str]]:
    """What else in an output may hold documents, with the reason for thinking so."""
    known = tuple(f"{copy}/" for own in copies.values() for copy in own)
    for top in (output / name for name in names_in(output) if name not in copies):
        if top.name.startswith(TEMPORARY):
            if sizes_below(top):
                yield top, "a run is writing it or was killed. `codemill delete` clears it"
            continue
        shards = (top / name for name in sizes_below(top) if re.fullmatch(_SHARD, name, re.X))
        if any(not str(shard).startswith(known) for shard in shards):
            yield top, "it has shards of no known version. Move them out of the output"


def _default_places(output: Place, version: str) -> list[Path]:
    folder = beside(output / version).resolve()
    return [folder / EXPORTS / version, folder / REPORTS / f"{version}.html"]


def _notes(output: Place) -> Path:
    """Whoever exports from a bucket may have no right to write to it."""
    return (output if isinstance(output, Path) else private_folder(output)) / LOCK

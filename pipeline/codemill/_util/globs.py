"""What a path, folder or glob in a recipe stands for."""

import glob
from collections.abc import Iterator
from pathlib import Path


def matches(pattern: str) -> list[str]:
    """The recipe's own folder may have brackets in its name, so what exists is taken literally."""
    path = Path(pattern)
    if path.exists():
        return [pattern]
    root = fixed_part(pattern)
    found = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    return [str(root / match) for match in sorted(found) if (root / match).exists()]


def fixed_part(pattern: str) -> Path:
    """The deepest folder that a glob names literally."""
    return next(parent for parent in Path(pattern).parents if parent.is_dir())


def files_at(pattern: str) -> list[tuple[str, Path]]:
    """The files that match, named `.`, and those in the folders that match, named from there."""
    return [
        (file.relative_to(root).as_posix(), file)
        for root in map(Path, matches(pattern))
        for file in (root, *sorted(_below(root)))
        if file.is_file()
    ]


def _below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Through links to folders too, as a program that opens them would, but in no circle."""
    if folder.is_dir() and (real := folder.resolve()) not in above:
        for path in folder.iterdir():
            yield path
            yield from _below(path, above | {real})

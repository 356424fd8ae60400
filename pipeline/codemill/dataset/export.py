"""Writes a version in another format, from its shards and index."""

import logging
from dataclasses import dataclass
from pathlib import Path

from codemill._util.files import remove, temporary_path
from codemill.dataset.formats import FORMATS, SplitFiles, check_fit, mask_notes, write_split
from codemill.dataset.inspect.verify import damaged_files
from codemill.dataset.manifest import damaged
from codemill.dataset.reader import DatasetLike, opened, shard_segments
from codemill.dataset.shard import ShardData
from codemill.errors import UsageError, suggest
from codemill.store.versions import EXPORTS, beside, outside

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    path: Path
    #: The lines that the trainer's config needs.
    usage: str


def export(dataset: DatasetLike, format: str, output: str | Path | None = None) -> Export:
    """Write another format, by default to `exports/VERSION/FORMAT`. No file is half-written."""
    dataset = opened(dataset)
    if format not in FORMATS:
        raise UsageError(f"there is no format {format!r}. {suggest(format, FORMATS)}")
    check_fit([format], dataset.shape.vocab_size)
    default = beside(dataset.location) / EXPORTS / dataset.version / format
    folder = outside(dataset.path, Path(output or default))
    if output and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Choose a new one.")

    def splits(at: Path) -> list[SplitFiles]:
        tokenizer = str(dataset.path / "tokenizer")
        return [
            SplitFiles(at, it, dataset.shape, dataset.shard_sizes(it), tokenizer)
            for it in dataset.splits
        ]

    if problem := next(damaged_files(dataset), None):
        raise damaged(f"{problem}, so nothing was exported", dataset.location)
    folder.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_path(folder.parent)
    try:
        for split in splits(temporary):
            rows = enumerate(shard_segments(dataset, split.name))
            shards = (ShardData(dataset.tokens(split.name, n), it, dataset.shape) for n, it in rows)
            write_split(FORMATS[format], split, shards)
        FORMATS[format].close(splits(temporary))
        _move(temporary, folder)
    finally:
        remove(temporary)
    FORMATS[format].close_export(splits(folder))
    notes = mask_notes([format]) if dataset.manifest["prompts"] else []
    for note in notes + FORMATS[format].caveats(splits(folder)):
        log.warning("%s.", note)
    return Export(folder, FORMATS[format].usage(splits(folder)))


def _move(source: Path, target: Path) -> None:
    """Over an earlier export file by file, so that whatever a trainer has put beside it stays."""
    if source.is_dir() and target.is_dir() and any(target.iterdir()):
        for child in source.iterdir():
            _move(child, target / child.name)
    else:
        source.replace(target)

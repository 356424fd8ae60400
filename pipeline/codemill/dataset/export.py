"""Writes a version in another format, from its shards and index."""

import logging
from dataclasses import dataclass
from pathlib import Path

from codemill.dataset.formats import FORMATS, SplitFiles, check_fit, mask_notes
from codemill.dataset.formats.writing import ShardWriting
from codemill.dataset.inspect.verify import damaged_files
from codemill.dataset.manifest import damaged
from codemill.dataset.output.copies import copy_target, exports_path, writing_copy
from codemill.dataset.reader import Dataset, shard_sources, sizes_of
from codemill.dataset.text.export import text_usage, write_texts
from codemill.dataset.text.files import TEXT_FORMATS
from codemill.dataset.text.pieces import need_text
from codemill.errors import UsageError, suggest
from codemill.store.exchange import Outbox
from codemill.store.paths import store_path
from codemill.store.routing import Call
from codemill.version_files import TEXT, TOKENIZER

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    path: Path
    #: The lines that the trainer's config needs.
    usage: str


def write_export(
    dataset: Dataset, format: str, output: str | Path | None, text: bool, call: Call
) -> Export:
    """Write tokens or text in a format, if the folder is free and the version is sound."""
    if text := text or format == "jsonl" or (dataset.kind == TEXT and format in TEXT_FORMATS):
        need_text(dataset)
        if format not in TEXT_FORMATS:
            raise UsageError(f"text is written as {' or '.join(TEXT_FORMATS)}, not as {format!r}.")
    elif format in FORMATS:
        check_fit([format], dataset.shape.vocab_size, dataset.shape.row_length)
    else:
        raise UsageError(f"there is no format {format!r}. {suggest(format, [*FORMATS, 'jsonl'])}")
    name = f"text-{format}" if text else format
    folder = copy_target(dataset, output, f"{exports_path(dataset.version)}/{name}")
    if output and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Choose a new one.")
    if problems := damaged_files(dataset, call):
        raise damaged(f"{problems[0]}, so nothing was exported", dataset.location)
    with writing_copy(dataset, folder) as temporary:
        temporary.mkdir()
        (write_texts if text else _write_shards)(dataset, format, temporary, call)
    usage, notes = (text_usage if text else _shard_usage)(dataset, format, folder)
    for note in notes:
        log.warning("%s.", note)
    return Export(folder, usage)


def _write_shards(dataset: Dataset, format: str, folder: Path, call: Call) -> None:
    splits, outbox = _splits(dataset, folder), Outbox(store_path(folder), folder)
    with shard_sources(dataset, call) as sources:
        writing = ShardWriting({format: "."}, splits, list(sources.values()), outbox)
        writing.finish(call(writing.tasks()))


def _shard_usage(dataset: Dataset, format: str, folder: Path) -> tuple[str, list[str]]:
    """Give the lines for a trainer's config, and notes on what the format cannot hold."""
    splits = [split._replace(eos_id=dataset.tokenizer.eos_id) for split in _splits(dataset, folder)]
    notes = mask_notes([format]) if dataset.manifest["prompts"] else []
    return FORMATS[format].usage(splits), notes + FORMATS[format].caveats(splits)


def _splits(dataset: Dataset, folder: Path) -> list[SplitFiles]:
    sizes, tokenizer = sizes_of(dataset), str(dataset.path / TOKENIZER)
    return [
        SplitFiles(folder, name, dataset.shape, own, tokenizer, prompts=dataset.manifest["prompts"])
        for name, own in sizes.items()
    ]

"""The file formats that trainers read, each a small class behind `Format`."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from codemill._util.files import remove, temporary_path
from codemill._util.hashing import file_entry
from codemill.dataset.formats.base import Format, SplitFiles
from codemill.dataset.formats.datatrove import Datatrove
from codemill.dataset.formats.flat import Bin, Llmc
from codemill.dataset.formats.megatron import Megatron
from codemill.dataset.formats.npy import Npy
from codemill.dataset.formats.tabular import Arrow, Parquet
from codemill.dataset.shard import ShardData
from codemill.errors import UsageError

__all__ = [
    "FORMATS",
    "Format",
    "FormatName",
    "SplitFiles",
    "check_fit",
    "mask_notes",
    "write_split",
]


#: In the order in which a reader prefers them.
FORMATS: dict[str, Format] = {
    "npy": Npy(),
    "arrow": Arrow(),
    "megatron": Megatron(),
    "datatrove": Datatrove(),
    "llmc": Llmc(),
    "bin": Bin(),
    "parquet": Parquet(),
}


if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]


def check_fit(formats: Sequence[str], vocab_size: int) -> None:
    for name in formats:
        if vocab_size > (limit := FORMATS[name].max_vocab_size):
            raise UsageError(
                f"the format {name} holds at most {limit:,} different ids, and the vocabulary has "
                f"{vocab_size:,}. Choose a smaller vocabulary or another format."
            )


def mask_notes(formats: Sequence[str]) -> list[str]:
    """For a dataset with prompts."""
    return [
        f"{name} cannot carry the loss mask, so a trainer that reads it learns the prompts too"
        for name in formats
        if not FORMATS[name].carries_mask
    ]


def write_split(
    format: Format, split: SplitFiles, shards: Iterable[ShardData], scratch: Path | None = None
) -> dict[Path, Any]:
    """Return each file's entry for the manifest.

    A task may be run again, even while its first try still runs. So each call writes in a folder
    of its own, under `scratch` if there is one, and renames only whole files into place.
    """
    split.folder.mkdir(exist_ok=True)
    draft = split._replace(folder=temporary_path(scratch or split.folder))
    draft.folder.mkdir()
    try:
        written = map(partial(format.write, draft), count(), shards)  # it holds on to no shard
        files = {path: file_entry(path) for path in dict.fromkeys(chain.from_iterable(written))}
        files |= {path: file_entry(path) for path in format.close_split(draft, files)}
        targets = {path: split.folder / path.relative_to(draft.folder) for path in files}
        for path, target in targets.items():
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
        return {targets[path]: entry for path, entry in files.items()}
    finally:
        remove(draft.folder)

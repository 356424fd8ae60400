"""A version's documents as text files, whether it holds tokens or text."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from codemill._util.batching import by_size
from codemill.dataset.manifest import facts_of, has_loss_ranges, split_counts
from codemill.dataset.reader import Dataset, index_of
from codemill.dataset.shard import shards_glob
from codemill.dataset.text.files import BODY, TEXT_FORMATS, text_file, text_schema
from codemill.dataset.text.pieces import TEMPLATED, TextPiece, text_pieces, user_columns
from codemill.store.routing import Call
from codemill.version_files import TOKENS

#: A file is one task, and decoding is slow, so these are smaller than what `write` makes.
_FILE_BYTES = 32_000_000


def write_texts(dataset: Dataset, format: str, folder: Path, call: Call) -> None:
    """Write each document once, as text."""
    schema = _schema(dataset)
    call(
        partial(_write, format, folder / Path(text_file(format, split, n)).name, schema, pieces)
        for split in split_counts(dataset.manifest)
        for n, pieces in enumerate(_files(dataset, split))
    )


def text_usage(dataset: Dataset, format: str, folder: Path) -> tuple[str, list[str]]:
    """Give the code that loads the files, and notes on what they lack."""
    splits = split_counts(dataset.manifest)
    files = {split: shards_glob(folder, split, f".{format}") for split in splits}
    loader = "json" if format == "jsonl" else format
    code = f"import datasets\ndataset = datasets.load_dataset({loader!r}, data_files={files!r})"
    return code, list(_notes(dataset))


def _schema(dataset: Dataset) -> pa.Schema:
    index = index_of(dataset).schema
    users = [index.field(stored).with_name(name) for name, stored in user_columns(index).items()]
    if dataset.kind == TOKENS:
        used = ["prompt", "task"] if dataset.manifest["prompts"] else []
    else:
        used = [feature["name"] for feature in dataset.manifest["summary"]["features"]]
    marks = [pa.field(TEMPLATED, pa.bool_())] if has_loss_ranges(dataset.manifest) else []
    return text_schema(
        [column for column in used if column in BODY.names], pa.schema([*marks, *users])
    )


def _files(dataset: Dataset, split: str) -> Iterator[list[TextPiece]]:
    pieces = text_pieces(dataset, split=split)
    return by_size(pieces, lambda piece: piece.size + piece.index.nbytes, _FILE_BYTES)


def _write(format: str, path: Path, schema: pa.Schema, pieces: Sequence[TextPiece]) -> None:
    groups = (piece.read().select(schema.names).cast(schema) for piece in pieces)
    TEXT_FORMATS[format].write(path, schema, groups)


def _notes(dataset: Dataset) -> Iterator[str]:
    if facts_of(dataset.manifest, "mix"):
        yield "each document is written once, however often `mix` repeats it"
    lossy = sum(facts.get("lossy", 0) for facts in facts_of(dataset.manifest, "encode"))
    if dataset.kind == TOKENS and lossy:
        yield f"the tokenizer lost some of the text of {lossy:,} documents"
    if has_loss_ranges(dataset.manifest):
        yield (
            f"a conversation is marked `{TEMPLATED}`, and is given as its chat template wrote it. "
            "To keep the turns, end its recipe with `write`"
        )

"""A version that codemill made, of text or of tokens, as the source of another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from codemill import Block, BrokenSourceError, Drop, Reading, Result, RowReader, Source, UsageError
from codemill.dataset import (
    REDACTED,
    TEMPLATED,
    Dataset,
    TextPiece,
    ever_redacted,
    has_loss_ranges,
    index_of,
    notices_of,
    open_dataset,
    options_of,
    text_pieces,
)
from codemill.documents import (
    INHERITS_CUTOFF,
    LATER,
    Split,
    deserialize,
    is_carried,
    serialize,
    utf8,
)
from codemill.source import Place, StorePath, all_originals, store_path
from codemill.toolkit import (
    LATEST,
    Origins,
    Sender,
    file_sha256,
    has_id,
    is_output,
    is_published,
    may_name_version,
    origins_in,
)
from codemill.version_files import INDEX_FILE, MANIFEST
from codemill_stages.ingest.columns.kept import KeptValues, is_kept, kept_names
from codemill_stages.ingest.documents import Documents
from codemill_stages.ingest.options import IngestOptions

READER = "version"

_NO_TURNS = Drop("conversation", "tokens do not give its turns back. Read a version from `write`")


class Version(RowReader):
    """A block is some rows of the index. Their texts are read only if the block is not cached."""

    libraries: ClassVar = ("tokenizers",)

    split: Split | None = Field(None, description="The one to read. By default all.")

    def revision(self, source: Source) -> str:
        return _opened(source).version

    def blocks(self, reading: Reading) -> Iterator[Block]:
        dataset, first = _opened(reading.source), 1
        pieces = text_pieces(dataset, reading.block_size, split=self.split)
        for name in (*index_of(dataset).files, *notices_of(dataset).files):
            path, recorded = dataset.file(name), dataset.manifest["files"][name]["sha256"]
            if not path.is_file() or file_sha256(path) != recorded:
                table = "index" if name.startswith(INDEX_FILE) else "notices file"
                raise BrokenSourceError(f"the {table} of version {dataset.version} is damaged")
        for piece in pieces:
            yield Block(piece.index, first)
            first += len(piece)
        if first == 1:
            raise UsageError(f"{dataset.location} has no {self.split} split. Choose another.")

    def read(self, block: Block, reading: Reading) -> bytes:
        """With the version, which decides the prompts that the index has no hash of."""
        (batch,) = block.handle.combine_chunks().to_batches()
        return serialize(batch.replace_schema_metadata({"version": reading.source.rev}))

    def rows(self, data: bytes, reading: Reading) -> list[dict[str, Any]]:
        return list(_table(data, reading.source).to_pylist())

    def documents(self, data: bytes, source: Source, options: IngestOptions) -> Result:
        """In place of `rows`: the columns mean what they say, so nothing is guessed from them."""
        table = _table(data, source)
        wanted = [*kept_names(options.keep).values()]
        unused = (name for name in table.column_names if is_carried(name) and name != TEMPLATED)
        table = table.drop_columns([name for name in unused if not is_kept(name, wanted)])
        stored, kept = table.to_pylist(), KeptValues(kept_names(options.keep), table.schema, False)
        origins = origins_of(source) if options.opt_outs.key else {}
        documents = Documents(utf8(pc.coalesce(table["conversation"], table["text"])), options)
        if has_loss_ranges(_held_open(source).manifest):  # or else the column is a user's
            documents.drop([_NO_TURNS if row[TEMPLATED] else None for row in stored])
        documents.drop([_refusal(row, options, origins) for row in stored])
        documents.drop_large(no_languages := [None] * len(table))  # notebooks are scripts by now
        verbatim = {
            row: own["text"]
            for row, own in enumerate(stored)
            if own["conversation"] or own["text"].startswith("\ufeff")  # that is text by now
        }
        facts = {name: table[name] for name in table.column_names} | {
            "source": pa.repeat(source.name, len(table)),
            "size": documents.sizes,
            "source_sha256": documents.hashes,
            "prompt": documents.prompts(table["prompt"]),
        }
        texts = documents.texts(no_languages, [False] * len(table), verbatim)
        columns, drops = (
            documents.columns(facts, texts) | {"split": table["split"]},
            documents.drops,
        )
        if not self.split and _is_split_by_date(_held_open(source)):
            # Whether the training documents are later depends on the new cutoff.
            columns[LATER] = pa.array((row["split"] != "train" or None for row in stored), "bool")
        for row, record in enumerate(stored):
            kept.add(row, record, {})
        splits = Counter(own["split"] for row, own in enumerate(stored) if row not in drops)
        held_out = {f"still in {name}": n for name, n in splits.items() if name != "train"}
        return Result(columns | kept.columns(len(table), drops), drops, counts=held_out)


def as_versions(source: Source, pattern: str, found: Sequence[StorePath]) -> list[Source]:
    """A source for each version that a path stands for, if it stands for nothing else.

    So a glob of repositories that happens to match an output folder gives none.
    """
    if source.reader not in (None, READER) or not all(map(_may_be_one, found)):
        return []
    paths = found or [store_path(pattern)]
    places = list(filter(None, takewhile(bool, map(_place, paths))))
    if len(places) < len(paths):
        return []
    chosen = {"split": source.split} if "split" in source.model_fields_set else {}
    shared = {"reader": READER, "options": chosen | source.options}
    folders = all_originals([str(folder) for folder, _ in places])
    return [
        source.at(folder).model_copy(update=shared | {"rev": source.rev or version})
        for (folder,), (_, version) in zip(folders, places, strict=True)
    ]


def is_given_version(source: Source, own_folders: Sequence[Place]) -> bool:
    """The latest of the run's own output is not, or every run would read the one before it."""
    if source.reader != READER:
        return False
    folder = source.original.resolve().place
    return not (source.rev in (None, LATEST) and folder in own_folders)


def _may_be_one(path: StorePath) -> bool:
    return path.has(LATEST) or path.has(MANIFEST) if path.is_dir else path.name == LATEST


def _place(path: Place) -> tuple[Place, str | None] | None:
    """An output folder and which of its versions is meant, or a version that lies elsewhere."""
    if is_published(path):
        return (path.parent, path.name) if has_id(path) else (path, None)
    if is_output(path):
        return path, None
    return (path.parent, path.name) if may_name_version(path) and is_output(path.parent) else None


def _folder(source: Source) -> Place:
    """Of a source that is pinned."""
    path = source.original.place
    return path if is_published(path) else path / str(source.rev)


def _opened(source: Source) -> Dataset:
    if not is_published(path := source.original.place):
        return open_dataset(source.location, source.rev)
    dataset = Dataset(path)
    if not dataset.version.startswith(source.rev or ""):
        raise UsageError(
            f"{path} is version {dataset.version}, and not {source.rev}. Give the output folder "
            "that holds that one."
        )
    return dataset


def _held_open(source: Source) -> Dataset:
    """Of a source that is pinned."""
    return TextPiece.at(_folder(source), str(source.rev), pa.table({})).dataset


def _is_split_by_date(dataset: Dataset) -> bool:
    has_cutoff = any(own.get("cutoff") for own in options_of(dataset.manifest, "split"))
    return has_cutoff or INHERITS_CUTOFF in dataset.manifest["stages"][0].get("facts", ())


def origins_of(source: Source) -> Origins:
    return origins_in(_held_open(source).provenance)


def redaction_of(source: Source) -> dict[str, list[str]]:
    """What the manifest of the next version says of it."""
    kinds = ever_redacted(_held_open(source).manifest)
    return {REDACTED: sorted(kinds)} if kinds else {}


def notices_from(source: Source) -> list[Sender]:
    """Its licence and NOTICE files, under the name that it has as a source."""
    return [partial(_renamed, own, source) for own in notices_of(_held_open(source)).by_file()]


def _renamed(notices: Iterable[pa.Table], source: Source) -> Iterator[pa.Table]:
    return (rows.set_column(0, "source", pa.repeat(source.name, len(rows))) for rows in notices)


def _table(data: bytes, source: Source) -> pa.Table:
    return TextPiece(_held_open(source), deserialize(data)).read()


def _refusal(row: dict[str, Any], options: IngestOptions, origins: Origins) -> Drop | None:
    """Its language was chosen once, so by default it stays."""
    drop = options.opt_outs.drop_in(origins, row["repo"]) or options.excludes(row["path"])
    is_judged = not row["conversation"] and (row["language"] or not options.takes_unlabelled_rows)
    if options.languages is not None and is_judged:
        return drop or options.refuses(row["path"], row["language"])
    return drop

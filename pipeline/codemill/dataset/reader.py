"""`Dataset`: one published version, opened for reading."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from codemill._util.arrays import runs_of
from codemill.dataset.formats import FORMATS, SplitFiles
from codemill.dataset.manifest import damaged, read_sealed
from codemill.dataset.shard import SPLITS, STEMS, Shape, ShardData, document_mask, shard_name
from codemill.dataset.tables.by_shard import (
    Arrays,
    in_shard_order,
    on_disk,
    places_in,
    rows_by_shard,
    segments_in,
)
from codemill.dataset.tables.regrouping import call_here
from codemill.dataset.tables.scanning import Scan, first_rows
from codemill.errors import CodemillError, UsageError, is_disk_full, suggest
from codemill.store.outputs.mirror import Mirror
from codemill.store.outputs.versions import find_version
from codemill.store.paths import Place, store_path
from codemill.store.routing import Call
from codemill.store.shuffle import Bucket
from codemill.version_files import INDEX_FILE, LEDGER_FILE, MANIFEST, PROVENANCE, TOKENIZER, TOKENS

if TYPE_CHECKING:
    from codemill.store.ledger import StageReport
    from codemill.tokenizer.code_tokenizer import CodeTokenizer

_DOCUMENT_BATCH = 4096


@dataclass(frozen=True)
class Document:
    """A document of a version, with its ids."""

    id: str
    source: str
    repo: str
    commit: str | None
    path: str
    language: str | None
    license: str | None
    go_version: str | None
    #: Of what `ids` decode to.
    text_sha256: str
    split: str
    copy: int
    #: The ids before this one are a prompt.
    loss_start: int
    #: Read-only, and a view of the shard unless the document was cut.
    ids: np.ndarray = field(repr=False, compare=False)
    #: Of a conversation: the start and end of each run of learned ids, in turn.
    loss_ranges: Sequence[int] | None = field(default=None, repr=False, compare=False)

    @property
    def loss_mask(self) -> np.ndarray:
        """For each of `ids`, whether it is learned."""
        return document_mask(len(self.ids), self.loss_start, self.loss_ranges)


def open_dataset(path: str | Place, version: str | None = None) -> Dataset:
    """The latest version in an output folder or URL, or one by its name or its id's start."""
    if not (folder := find_version(path, version and str(version))):
        raise UsageError(f"there is no dataset at {path}. Give the folder that a build wrote to.")
    return Dataset(folder)


class Dataset:
    """One published version. `open_dataset` and `run` give one. It pickles."""

    version: str
    #: Its folder, or its URL if it is in a bucket.
    location: Place
    #: As docs/dataset-format.md describes `manifest.json`.
    manifest: dict[str, Any]
    #: "tokens", or what another output stage calls its files.
    kind: str
    #: What each stage did, if a run has just returned this dataset.
    run_report: Sequence[StageReport]

    def __init__(self, path: Place, run_report: Sequence[StageReport] = ()) -> None:
        self.location = (path := store_path(path)).place
        self.manifest = read_sealed(path / MANIFEST)
        self.version = self.manifest["version"]
        self.kind = self.manifest.get("kind", TOKENS)
        self.run_report = run_report
        self._mirror = None if path.on_disk else Mirror(path, self.manifest)
        format = self.manifest.get("formats", [None])[0]
        # Parquet shards are decoded whole. The others are only mapped, which keeps a download on
        # the disk even once it has been deleted.
        is_costly = format == "parquet" or not shards_fit(self)
        self._tokens = lru_cache(2 if is_costly else 128)(partial(read_shard, self, format))

    def __repr__(self) -> str:
        return f"Dataset({str(self.location)!r})"

    def __fspath__(self) -> str:
        return str(self.location)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.location,)

    @cached_property
    def path(self) -> Path:
        """The version's folder. For a bucket, a local one with the tables, card and tokenizer."""
        return self._mirror.hold_about() if self._mirror else Path(self)

    def file(self, name: str) -> Path:
        """One of `manifest["files"]`. From a bucket it is downloaded, and stays until the next."""
        return self._mirror.hold_latest(name) if self._mirror else self.path / name

    def __len__(self) -> int:
        return int(self.manifest["documents"])

    @cached_property
    def shape(self) -> Shape:
        need_tokens(self)
        return Shape(**self.manifest["shape"])

    @property
    def splits(self) -> list[str]:
        """The names of the splits that hold any document."""
        need_tokens(self)
        return list(self.manifest["splits"])

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """How it was built. Empty for a copy that has no `provenance.json`."""
        return read_sealed(path) if (path := self.location / PROVENANCE).is_file() else {}

    @cached_property
    def tokenizer(self) -> CodeTokenizer:
        from codemill.tokenizer.code_tokenizer import CodeTokenizer

        need_tokens(self)
        folder = self._mirror.tokenizer() if self._mirror else self.path / TOKENIZER
        return CodeTokenizer.load(folder)

    def ledger(self) -> pa.Table:
        """A row for every file seen: kept, or dropped by which stage and why."""
        return ledger_of(self).read()

    def index(self) -> pa.Table:
        """A row for every run of one document's tokens in one shard, or for each document."""
        return index_of(self).read()

    def documents(self, split: str | None = None, *, copies: bool = False) -> Iterator[Document]:
        """Each document once, in the order of the shards. `copies` adds what `mix` repeats."""
        index = segments_of(self, split, copies=copies)
        index = index.select(*Document.__dataclass_fields__, "shard", *ShardData.COLUMNS)
        groups = in_shard_order(index, sizes_of(self, split))
        return (doc for group in groups for doc in documents_in(self, group))

    def shard_sizes(self, split: str = "train") -> list[int]:
        """The tokens in each shard, padding included."""
        if split not in self.splits:
            raise UsageError(
                f"this version has no {split} documents, only: {', '.join(self.splits)}."
            )
        return list(self.manifest["splits"][split]["shards"])

    def tokens(self, split: str = "train", shard: int = 0) -> np.ndarray:
        """A shard as one flat, read-only array."""
        if not 0 <= shard < (count := len(self.shard_sizes(split))):
            raise UsageError(f"{split} has shards 0 to {count - 1}, and no {shard}.")
        try:
            return self._tokens(split, shard)
        except (OSError, ValueError, EOFError) as error:
            if isinstance(error, UsageError) or is_disk_full(error):
                raise
            raise CodemillError(
                f"cannot read shard {shard} of {split}: {error}. Run `codemill verify`."
            ) from None


def shards_fit(dataset: Dataset) -> bool:
    """Whether they can all be at hand at once, which those in a folder always are."""
    mirror, formats = dataset._mirror, dataset.manifest.get("formats")
    return mirror.fits(formats[0]) if mirror and formats else True


def read_shard(dataset: Dataset, format: str, split: str, shard: int) -> np.ndarray:
    """Read a shard from one format's files, raising whatever that format's reader raises."""
    mirror = dataset._mirror
    folder = (mirror.data if mirror else dataset.path) / format
    files = SplitFiles(folder, split, dataset.shape, dataset.shard_sizes(split))
    with ExitStack() as held:
        if mirror:
            for name in _files_of(dataset, format, split, shard):
                held.enter_context(mirror.hold(name))
        return FORMATS[format].read(files, shard)


def _files_of(dataset: Dataset, format: str, split: str, shard: int) -> list[str]:
    """Name the files of a shard, or else those of its split, such as `train.bin` or `val.bin`."""
    own = [path for path in dataset.manifest["files"] if path.startswith(f"{format}/")]
    stems = {name: name.rpartition("/")[2].partition(".")[0] for name in own}
    named = [name for name, stem in stems.items() if stem == shard_name(split, shard)]
    return named or [name for name, stem in stems.items() if stem == STEMS[split]]


#: A version, or a path that `open_dataset` takes.
DatasetLike = Dataset | str | Place


def opened(dataset: DatasetLike) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else open_dataset(dataset)


def need_tokens(dataset: Dataset) -> None:
    if dataset.kind != TOKENS:
        raise UsageError(
            f"{dataset.location} holds {dataset.kind} files, and no tokens. For those, end the "
            "recipe with `encode` and `shard`. `codemill.texts` reads what `write` wrote."
        )


def ledger_of(dataset: Dataset) -> Scan:
    return table_of(dataset, LEDGER_FILE)


def index_of(dataset: Dataset) -> Scan:
    return table_of(dataset, INDEX_FILE)


def table_of(dataset: Dataset, name: str) -> Scan:
    files = sorted(path for path in dataset.manifest["files"] if path.partition("/")[0] == name)
    return Scan(dataset.location, files, dataset.file)


def segments_of(dataset: Dataset, split: str | None = None, *, copies: bool = False) -> Scan:
    """The index's rows for one split or for all. `copies` adds what `mix` repeats."""
    if split not in (None, *SPLITS):
        raise UsageError(f"there is no split {split!r}. {suggest(split, SPLITS)}")
    index = index_of(dataset).where(split=split) if split else index_of(dataset)
    return index.where(copy=0) if dataset.kind == TOKENS and not copies else index


def documents_of(dataset: Dataset) -> Scan:
    """One row of the index for each document, however often that is repeated or cut."""
    index = segments_of(dataset)
    return index.where(document_offset=0) if dataset.kind == TOKENS else index


def sizes_of(dataset: Dataset, split: str | None = None) -> dict[str, list[int]]:
    """The tokens in each shard, of one split or of all."""
    return {name: dataset.shard_sizes(name) for name in dataset.splits if split in (None, name)}


def documents_in(dataset: Dataset, index: pa.Table) -> Iterator[Document]:
    """Give the documents of some rows of the index, which must hold all their segments."""
    fields = [*filter(Document.__dataclass_fields__.__contains__, index.column_names)]
    firsts = first_rows(index)  # a batch ends with its shard, so that few are open at a time
    runs = runs_of(np.asarray(index["shard"])[firsts])
    cuts = [row for run in runs for row in firsts[run][::_DOCUMENT_BATCH].tolist()]
    for start, end in pairwise([*cuts, len(index)]):
        rows = index[start:end]
        facts = rows.select(fields).take(first_rows(rows)).to_pylist()
        for doc, ids in zip(facts, ids_in(dataset, rows), strict=True):
            ids.flags.writeable = False
            yield Document(**doc, ids=ids)


def documents_with_rows(dataset: Dataset, index: pa.Table) -> Iterator[tuple[Document, Any]]:
    """`documents_in`, each with its first row of the index as a dictionary."""
    rows = index.take(first_rows(index)).to_pylist()
    return zip(documents_in(dataset, index), rows, strict=True)


def ids_in(dataset: Dataset, index: pa.Table, *, copy: bool = False) -> list[np.ndarray]:
    """The ids of each of those documents. Unless they are copied, they keep their shards open."""
    starts = np.asarray(index["offset"])
    ends, segments = starts + np.asarray(index["length"]), [np.empty(0)] * len(index)
    for split, shard, rows in places_in(index):
        if ends[rows[-1]] > len(tokens := dataset.tokens(split, shard)):
            raise damaged(f"shard {shard} of {split} is cut short", dataset.location)
        for row in rows.tolist():
            segments[row] = np.array(tokens[starts[row] : ends[row]], copy=copy)
    return [
        segments[first] if end == first + 1 else np.concatenate(segments[first:end])
        for first, end in pairwise([*first_rows(index).tolist(), len(index)])
    ]


@contextmanager
def shard_sources(
    dataset: Dataset, call: Call
) -> Iterator[dict[str, list[Callable[[], ShardData]]]]:
    """Give, by split, a function for each shard that reads it with its segments. They pickle."""
    with rows_by_shard(index_of(dataset), sizes_of(dataset), call) as buckets:
        yield {
            split: [partial(_shard_data, dataset, split, *pair) for pair in enumerate(own)]
            for split, own in buckets.items()
        }


def _shard_data(dataset: Dataset, split: str, number: int, rows: Bucket) -> ShardData:
    return ShardData(dataset.tokens(split, number), segments_in(rows.read()), dataset.shape)


def shard_segments(dataset: Dataset, split: str) -> list[Arrays]:
    """Each shard's `segments`, with its `boundaries` among them. They are kept on the disk."""
    index, sizes = segments_of(dataset, split, copies=True), dataset.shard_sizes(split)

    def segments(rows: Bucket, size: int) -> Arrays:
        shard = ShardData.without_tokens(size, segments_in(rows.read()), dataset.shape)
        return {**shard.segments, "boundaries": shard.boundaries()}

    with rows_by_shard(index, {split: sizes}, call_here) as buckets:
        return on_disk(map(segments, buckets[split], sizes))

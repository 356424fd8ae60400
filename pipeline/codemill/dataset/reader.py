"""`Dataset`: one published version, opened for reading."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.formats import FORMATS, SplitFiles
from codemill.dataset.manifest import PROVENANCE, TOKENS, has_loss_ranges, read_sealed
from codemill.dataset.shard import SPLITS, Shape, ShardData, document_mask, loss_edges, shard_name
from codemill.errors import CodemillError, UsageError, is_disk_full, suggest
from codemill.store.bucket import BucketPath, Place
from codemill.store.mirror import Mirror
from codemill.store.versions import MANIFEST, find_version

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
    #: As docs/versions.md describes `manifest.json`.
    manifest: dict[str, Any]
    #: "tokens", or what another output stage calls its files.
    kind: str
    #: What each stage did, if a run has just returned this dataset.
    run_report: Sequence[StageReport]

    def __init__(self, path: Place, run_report: Sequence[StageReport] = ()) -> None:
        self.location = path = path.absolute()
        self.manifest = read_sealed(path / MANIFEST)
        self.version = self.manifest["version"]
        self.kind = self.manifest.get("kind", TOKENS)
        self.run_report = run_report
        self._mirror = Mirror(path, self.manifest) if isinstance(path, BucketPath) else None
        self._held = _Held()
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
        """Its folder. For one in a bucket, a local folder with the tables, card and tokenizer."""
        if not self._mirror:
            return Path(self)
        self._held.always += self._mirror.hold_about()
        return self._mirror.about

    def file(self, name: str) -> Path:
        """One of `manifest["files"]`. From a bucket it is downloaded, and stays until the next."""
        if not self._mirror:
            return self.path / name
        self._held.swap(file := self._mirror.hold(name))
        return Path(file.name)

    def __len__(self) -> int:
        return int(self.manifest["documents"])

    @cached_property
    def shape(self) -> Shape:
        need_tokens(self)
        return Shape(**self.manifest["shape"])

    @property
    def splits(self) -> list[str]:
        """Those that hold any document."""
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
        return CodeTokenizer.load(
            self._mirror.tokenizer() if self._mirror else self.path / "tokenizer"
        )

    def ledger(self) -> pa.Table:
        """A row for every file seen: kept, or dropped by which stage and why."""
        return tables.read(self.file(tables.LEDGER_FILE))

    def index(self) -> pa.Table:
        """A row for every run of one document's tokens in one shard, or for each document."""
        return tables.read(self.file(tables.INDEX_FILE))

    def documents(self, split: str | None = None, *, copies: bool = False) -> Iterator[Document]:
        """Each document once, in the order of the shards. `copies` adds what `mix` repeats."""
        if split not in (None, *SPLITS):
            raise UsageError(f"there is no split {split!r}. {suggest(split, SPLITS)}")
        names, index = [name for name in self.splits if split in (None, name)], self.index()
        if not copies:
            index = index.filter(pc.equal(index["copy"], 0))
        return (
            doc
            for name in names
            for doc in documents_in(self, index.filter(pc.equal(index["split"], name)))
        )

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


class _Held:
    """The downloads that a dataset keeps from being deleted."""

    def __init__(self) -> None:
        self.always: list[IO[bytes]] = []
        self._latest: list[IO[bytes]] = []

    def swap(self, file: IO[bytes]) -> None:
        earlier, self._latest = self._latest, [file]
        for older in earlier:
            older.close()

    def __del__(self) -> None:
        for file in (*self.always, *self._latest):
            file.close()


def shards_fit(dataset: Dataset) -> bool:
    """Whether they can all be at hand at once, which those in a folder always are."""
    mirror, formats = dataset._mirror, dataset.manifest.get("formats")
    return mirror.fits(formats[0]) if mirror and formats else True


def read_shard(dataset: Dataset, format: str, split: str, shard: int) -> np.ndarray:
    """From that format's files, raising what its reader raises."""
    mirror = dataset._mirror
    folder = (mirror.data if mirror else dataset.path) / format
    files = SplitFiles(folder, split, dataset.shape, dataset.shard_sizes(split))
    with ExitStack() as held:
        if mirror:
            for name in _files_of(dataset, format, split, shard):
                held.enter_context(mirror.hold(name))
        return FORMATS[format].read(files, shard)


def _files_of(dataset: Dataset, format: str, split: str, shard: int) -> list[str]:
    """Those named for the shard, or else for its split: `train.bin`, `val.bin`."""
    own = [path for path in dataset.manifest["files"] if path.startswith(f"{format}/")]
    stems = {name: name.rpartition("/")[2].partition(".")[0] for name in own}
    named = [name for name, stem in stems.items() if stem == shard_name(split, shard)]
    return named or [name for name, stem in stems.items() if split.startswith(stem)]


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


def index_rows(dataset: Dataset, chosen: Callable[[pa.Table], Any]) -> pa.Table:
    """The rows for which `chosen` gives true, found without holding the whole index."""
    groups = tables.batches(dataset.file(tables.INDEX_FILE))
    return pa.concat_tables(group.filter(chosen(group)) for group in groups)


def documents_in(dataset: Dataset, index: pa.Table) -> Iterator[Document]:
    """Those of some rows of the index, which must hold all their segments."""
    shard, offset, length = (np.asarray(index[name]) for name in ("shard", "offset", "length"))
    firsts = np.flatnonzero(np.asarray(index["document_offset"]) == 0)
    ends = np.append(firsts[1:], len(index))
    order = np.lexsort((offset[firsts], shard[firsts]))
    facts = index.select(
        [column for column in index.column_names if column in Document.__dataclass_fields__]
    ).combine_chunks()

    def segment(split: str, row: int) -> np.ndarray:
        return dataset.tokens(split, int(shard[row]))[offset[row] : offset[row] + length[row]]

    for start in range(0, len(order), _DOCUMENT_BATCH):
        batch = order[start : start + _DOCUMENT_BATCH]
        docs = facts.take(firsts[batch]).to_pylist()
        for doc, first, end in zip(docs, firsts[batch], ends[batch], strict=True):
            parts = [segment(doc["split"], row) for row in range(first, end)]
            ids = parts[0] if len(parts) == 1 else np.concatenate(parts)
            ids.flags.writeable = False
            yield Document(**doc, ids=ids)


def shard_segments(dataset: Dataset, split: str) -> list[dict[str, np.ndarray]]:
    """For each shard, what a `ShardData` needs of its rows in the index."""
    count = len(dataset.shard_sizes(split))
    ranges = [tables.LOSS_RANGES.name] if has_loss_ranges(dataset.manifest) else []
    groups = tables.batches(
        dataset.file(tables.INDEX_FILE), ["split", "shard", *ShardData.COLUMNS, *ranges]
    )
    own = (group.filter(pc.equal(group["split"], split)).drop_columns("split") for group in groups)
    rows = pa.concat_tables(own).sort_by([("shard", "ascending"), ("offset", "ascending")])
    cuts = np.searchsorted(np.asarray(rows["shard"]), np.arange(1, count))
    columns = {name: np.split(np.asarray(rows[name]), cuts) for name in ShardData.COLUMNS}
    shards = [{name: parts[shard] for name, parts in columns.items()} for shard in range(count)]
    for segments, first in zip(shards, [0, *cuts], strict=True) if ranges else ():
        own_ranges = rows[ranges[0]].slice(first, len(segments["offset"]))
        segments["loss_edges"] = loss_edges(segments, own_ranges)
    return shards

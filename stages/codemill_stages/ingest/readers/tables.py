"""Parquet files, Arrow files and `datasets` sources, streamed in batches of rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from codemill import Result
from codemill.documents import serialize
from codemill.runner.ends import Load
from codemill.toolkit import digest, printable, sha256
from codemill_stages.ingest.columns import useful_columns
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.readers.archives import DAMAGE
from codemill_stages.ingest.records import documents
from codemill_stages.ingest.sources import BrokenSourceError, Source

_ROWS = 128  # at a time, which bounds memory however large a row group is


def file_batches(
    path: str, choose: Callable[[list[str]], list[str]] = list
) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    try:
        with open(path, "rb") as file:
            magic = file.read(6)
            file.seek(0)
            if magic.startswith(b"PAR1"):
                parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                columns = choose(parquet.schema_arrow.names)
                yield from parquet.iter_batches(_ROWS, columns=columns, use_threads=False)
            elif magic == b"ARROW1":
                reader = pa.ipc.open_file(file)
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(file)
    except DAMAGE as error:
        raise BrokenSourceError(
            f"it is cut short, damaged, or not Parquet or Arrow: {error}"
        ) from None


def dataset_revision(source: Source) -> str | None:
    """The commit that a Hub dataset is at. A local one has none."""
    if Path(source.location).is_absolute():
        return None
    from huggingface_hub import HfApi

    try:
        return HfApi().dataset_info(source.location, revision=source.rev).sha
    except Exception as error:
        raise BrokenSourceError(f"the Hub did not give it: {str(error).splitlines()[0]}") from None


def dataset_batches(source: Source, revision: str | None) -> Iterator[pa.RecordBatch]:
    import datasets

    location = source.location
    try:
        if any(Path(location, name).is_file() for name in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(location)
            dataset = saved[source.split] if isinstance(saved, datasets.DatasetDict) else saved
        else:
            dataset = datasets.load_dataset(
                location, source.config, split=source.split, revision=revision, streaming=True
            )
        for table in dataset.with_format("arrow").iter(_ROWS):
            yield from table.to_batches()
    except Exception as error:
        raise BrokenSourceError(
            f"`datasets` cannot read its split {source.split!r}: {error!r}"
        ) from None


def table_loads(
    batches: Iterable[pa.RecordBatch], source: Source, options: IngestOptions, target: int
) -> Iterator[Load]:
    label = source.split if source.dataset else printable(Path(source.location).name)
    first, rows, size = 1, 0, 0
    pending: list[bytes] = []

    def load() -> Load:
        key = digest(source.mapping, label, first, [*map(sha256, pending)])
        return Load(key, partial(_documents, pending, first, source, label, options))

    try:
        for batch in batches:
            useful = batch.select(useful_columns(source, batch.schema.names))
            for start in range(0, len(useful), _ROWS):
                piece = useful.slice(start, _ROWS)
                pending.append(serialize(piece).to_pybytes())
                rows, size = rows + len(piece), size + len(pending[-1])
                if size >= target:
                    yield load()
                    first, rows, size, pending = first + rows, 0, 0, []
    except BrokenSourceError as error:
        if pending:
            yield load()
        raise BrokenSourceError(f"at row {first + rows}, {error}") from None
    if pending:
        yield load()


def _documents(
    pieces: list[bytes], first: int, source: Source, label: str, options: IngestOptions
) -> Result:
    records = (row for piece in pieces for row in pa.ipc.open_stream(piece).read_all().to_pylist())
    return documents(enumerate(records, start=first), source, label, options)

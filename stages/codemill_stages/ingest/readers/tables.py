"""Parquet files, Arrow files and `datasets` sources, streamed in batches of rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from codemill import Block, BrokenSourceError, Reading, RowReader, Source
from codemill.documents import serialize
from codemill_stages.ingest.columns import useful_columns
from codemill_stages.ingest.readers.disk import DAMAGE

_ROWS = 128  # at a time, which bounds memory however large a row group is


class _Batches(RowReader):
    """A block is a few Arrow streams, one after another, with the columns that are of use."""

    @abstractmethod
    def batches(self, source: Source) -> Iterable[pa.RecordBatch]: ...

    def blocks(self, reading: Reading) -> Iterator[Block]:
        first, rows, pending = 1, 0, bytearray()
        try:
            for batch in self.batches(reading.source):
                useful = batch.select(useful_columns(reading.source, batch.schema.names))
                for start in range(0, len(useful), _ROWS):
                    pending += memoryview(serialize(piece := useful.slice(start, _ROWS)))
                    rows += len(piece)
                    if len(pending) >= reading.block_size:
                        yield Block(bytes(pending), first)
                        first, rows, pending = first + rows, 0, bytearray()
        except BrokenSourceError as error:
            if pending:
                yield Block(bytes(pending), first)
            raise BrokenSourceError(f"at row {first + rows}, {error}") from None
        if pending:
            yield Block(bytes(pending), first)

    def rows(self, data: bytes, reading: Reading) -> Iterator[dict[str, Any]]:
        streams = pa.BufferReader(data)
        while streams.tell() < len(data):
            yield from pa.ipc.open_stream(streams).read_all().to_pylist()


class TableFile(_Batches):
    def batches(self, source: Source) -> Iterator[pa.RecordBatch]:
        return file_batches(source.location, partial(useful_columns, source))


class HubDataset(_Batches):
    def revision(self, source: Source) -> str | None:
        """The commit that a Hub dataset is at. A local one has none."""
        if Path(source.location).is_absolute():
            return None
        from huggingface_hub import HfApi

        try:
            return HfApi().dataset_info(source.location, revision=source.rev).sha
        except Exception as error:
            raise BrokenSourceError(
                f"the Hub did not give it: {str(error).splitlines()[0]}"
            ) from None

    def batches(self, source: Source) -> Iterator[pa.RecordBatch]:
        import datasets

        location = source.location
        try:
            if any(Path(location, name).is_file() for name in ("state.json", "dataset_dict.json")):
                saved = datasets.load_from_disk(location)
                dataset = saved[source.split] if isinstance(saved, datasets.DatasetDict) else saved
            else:
                dataset = datasets.load_dataset(
                    location, source.config, split=source.split, revision=source.rev, streaming=True
                )
            for table in dataset.with_format("arrow").iter(_ROWS):
                yield from table.to_batches()
        except Exception as error:
            raise BrokenSourceError(
                f"`datasets` cannot read its split {source.split!r}: {error!r}"
            ) from None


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

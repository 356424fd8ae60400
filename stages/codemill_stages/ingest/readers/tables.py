"""Parquet files, Arrow files and `datasets` sources, streamed in batches of rows."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from codemill import Block, BrokenSourceError, CodemillError, Part, Reading, RowReader, Source
from codemill.documents import schema_as_text, schema_from_text, serialize
from codemill.errors import StoreError
from codemill.source import StorePath, Survey
from codemill_stages.ingest.columns.kept import is_kept
from codemill_stages.ingest.columns.names import FILES, chat_columns, has_code, useful_columns
from codemill_stages.ingest.readers.arrow_values import plain_field, records
from codemill_stages.ingest.readers.cuts import Cutter
from codemill_stages.ingest.readers.disk import DAMAGE, raise_if_out_of_memory

# How much is unpacked at a time. A dictionary hides how large rows are, so both limits are needed.
_ROWS, _BYTES = 32, 1 << 20
#: In a piece's metadata: the types from before `plain_field`, and the unread columns.
_DECLARED, _UNREAD = b"schema", b"unread"
_PARQUET, _ARROW = b"PAR1", b"ARROW1"


class _Batches(RowReader):
    """A block is a few Arrow streams, one after another, with the columns that are of use."""

    @abstractmethod
    def batches(self, reading: Reading) -> Iterable[pa.RecordBatch]: ...

    def columns(self, source: Source, names: list[str]) -> list[str]:
        return useful_columns(source, names)

    def _useful(self, reading: Reading, names: list[str]) -> list[str]:
        useful = set(self.columns(reading.source, names))
        return [name for name in names if name in useful or is_kept(name, reading.keep)]

    def blocks(self, reading: Reading) -> Iterator[Block]:
        return self._blocks(self.batches(reading), 1, reading)

    def _blocks(
        self, batches: Iterable[pa.RecordBatch], first: int, reading: Reading
    ) -> Iterator[Block]:
        rows, pending, cutter = 0, bytearray(), Cutter(reading.block_size)
        try:
            for piece, is_whole in _useful_pieces(batches, partial(self._useful, reading), reading):
                pending += (data := serialize(piece))
                rows += len(piece) if is_whole else 0
                if cutter.ends_with(len(data), data) or not is_whole:
                    yield Block(bytes(pending), first)
                    first, rows, pending = first + rows, 0, bytearray()
        except MemoryError:
            raise CodemillError(
                f"{reading.source.location}: there is not enough memory to read row "
                f"{first + rows}. Give the run more, or save the data with fewer rows in each "
                "row group or batch."
            ) from None
        except BrokenSourceError as error:
            if pending:
                yield Block(bytes(pending), first)
            raise BrokenSourceError(f"at row {first + rows}, {error}") from None
        if pending:
            yield Block(bytes(pending), first)

    def rows(self, data: bytes, reading: Reading) -> Iterator[dict[str, Any]]:
        streams = pa.BufferReader(data)
        while streams.tell() < len(data):
            table = pa.ipc.open_stream(streams).read_all()
            unread = dict.fromkeys(json.loads(table.schema.metadata[_UNREAD]))
            rows = records(table, chat_columns(reading.source, table.column_names))
            yield from (row | unread for row in rows) if unread else rows

    def types(self, data: bytes, reading: Reading) -> pa.Schema:
        return schema_from_text(pa.ipc.open_stream(data).schema.metadata[_DECLARED].decode())


class TableFile(_Batches):
    """A part is a range of Parquet's row groups, or of the batches in an Arrow file."""

    def parts(self, reading: Reading, survey: Survey) -> Iterator[Part]:
        file, cutter = reading.source.original, Cutter(reading.block_size)
        if reading.skip_broken:  # the first damage ends the source, so no part stands alone
            return
        (groups,) = survey([partial(_groups, file)])
        start, first, rows, stored = 0, 1, 0, 0
        for end, group in enumerate(groups, start=1):
            rows, stored = rows + group.rows, stored + group.stored
            if cutter.ends_with(group.size, repr(group).encode()) or end == len(groups):
                yield Part(range(start, end), first, stored)
                start, first, rows, stored = end, first + rows, 0, 0

    def blocks_of(self, part: Part, reading: Reading) -> Iterator[Block]:
        return self._blocks(self.batches(reading, part.handle), part.first, reading)

    def batches(self, reading: Reading, groups: range | None = None) -> Iterator[pa.RecordBatch]:
        try:
            with reading.source.original.open() as file:
                for batch in self._unchecked(file, reading, groups):
                    batch.validate(full=True)
                    yield batch
        except (UnicodeError, *DAMAGE) as error:
            raise _broken("it is cut short, damaged, or not Parquet or Arrow", error) from None

    def _unchecked(
        self, file: IO[bytes], reading: Reading, groups: range | None
    ) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        magic = _magic(file)
        if magic.startswith(_PARQUET):
            parquet = pq.ParquetFile(file, buffer_size=_BYTES, pre_buffer=False)
            columns = self._useful(reading, parquet.schema_arrow.names)
            others = [name for name in parquet.schema_arrow.names if name not in columns]
            unread = {_UNREAD: json.dumps(others)}
            for number in groups or range(parquet.num_row_groups):
                batches = _row_group(parquet, number, columns)
                yield from (batch.replace_schema_metadata(unread) for batch in batches)
        elif magic == _ARROW:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, groups or range(reader.num_record_batches))
        else:
            yield from pa.ipc.open_stream(file)


class _Group(NamedTuple):
    rows: int
    size: int
    #: As compressed.
    stored: int


def _groups(original: StorePath) -> list[_Group]:
    """None of an Arrow stream, which cannot seek, or of a damaged file, which `blocks` reports."""
    import pyarrow.parquet as pq

    with suppress(UnicodeError, *DAMAGE), original.open() as file:
        magic = _magic(file)
        if magic.startswith(_PARQUET):
            footer = pq.read_metadata(file)
            groups = map(footer.row_group, range(footer.num_row_groups))
            sizes = [(group.num_rows, group.total_byte_size, _stored(group)) for group in groups]
            return list(starmap(_Group, sizes))
        if magic == _ARROW:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            return [_Group(len(batch), batch.nbytes, batch.nbytes) for batch in batches]
    return []


def _stored(group: Any) -> int:
    return sum(group.column(number).total_compressed_size for number in range(group.num_columns))


def _magic(file: IO[bytes]) -> bytes:
    magic = file.read(len(_ARROW))
    file.seek(0)
    return magic


class HubDataset(_Batches):
    """Streams through `datasets`: a folder, or a Hub dataset whose files only it can read."""

    def batches(self, reading: Reading) -> Iterator[pa.RecordBatch]:
        import datasets

        source, location = reading.source, reading.source.location
        try:
            if any(Path(location, name).is_file() for name in ("state.json", "dataset_dict.json")):
                if source.data_dir or source.data_files:
                    raise ValueError("data_dir and data_files do not apply to `save_to_disk`")
                saved = datasets.load_from_disk(location)
                dataset = saved[source.split] if isinstance(saved, datasets.DatasetDict) else saved
            else:
                dataset = datasets.load_dataset(
                    location,
                    split=source.split,
                    revision=source.rev,
                    streaming=True,
                    **chosen_data(source),
                )
            for table in dataset.with_format("arrow").iter(_ROWS):
                yield from table.to_batches()
        except Exception as error:
            failure = _broken(f"`datasets` cannot read its split {source.split!r}", error)
            if not Path(location).is_absolute():  # it reports a failed download as it does damage
                failure = StoreError(f"{location}: {failure}")
            raise failure from None


def _broken(problem: str, error: BaseException) -> Exception:
    """What to raise for `error`. A lack of memory says nothing about the source."""
    raise_if_out_of_memory(error)
    first_line = str(error).partition("\n")[0]  # later ones list the keys of rows
    return BrokenSourceError(f"{problem}: {first_line or type(error).__name__}")


def _row_group(parquet: Any, number: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Dictionary columns are read at once, since each batch would build the whole dictionary."""
    coded = [field.name for field in parquet.schema_arrow if pa.types.is_dictionary(field.type)]
    wanted = [name for name in columns if name in coded]
    whole = parquet.read_row_group(number, wanted, use_threads=False)
    group, start = parquet.metadata.row_group(number), 0
    rows = max(1, min(_ROWS, _BYTES * group.num_rows // max(group.total_byte_size, 1)))
    others = [name for name in columns if name not in coded]
    for batch in parquet.iter_batches(rows, [number], others, use_threads=False):
        for name, column in zip(whole.column_names, whole.columns, strict=True):
            values = column.slice(start, len(batch)).cast(column.type.value_type)
            batch = batch.append_column(name, values.combine_chunks())
        start += len(batch)
        yield batch


def _useful_pieces(
    batches: Iterable[pa.RecordBatch], choose: Callable[[list[str]], list[str]], reading: Reading
) -> Iterator[tuple[pa.RecordBatch, bool]]:
    """Small batches with the columns that are of use, and whether each ends with a whole row."""
    for schema, alike in groupby(batches, attrgetter("schema")):
        useful = set(choose(schema.names))
        chosen = [place for place, name in enumerate(schema.names) if name in useful]
        declared = pa.schema(map(schema.field, chosen))
        unread = json.loads((schema.metadata or {}).get(_UNREAD, "[]"))
        metadata = {_UNREAD: json.dumps([*unread, *(n for n in schema.names if n not in useful)])}
        metadata |= {_DECLARED: schema_as_text(declared)} if reading.keep else {}
        plain = pa.schema(map(plain_field, declared), metadata)
        has_files = FILES in useful and not has_code(reading.source, schema.names)
        for piece in (own for batch in alike for own in _pieces(batch.select(chosen), plain)):
            *starts, last = _in_parts(piece, reading.block_size) if has_files else [piece]
            yield from ((start, False) for start in starts)
            yield last, True


def _pieces(batch: pa.RecordBatch, plain: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Small batches, each of which holds only the bytes of its own rows."""
    for start in range(0, len(batch), _ROWS):
        piece = batch.slice(start, _ROWS)
        piece = piece if piece.schema == plain else piece.cast(plain)
        yield from _halved(piece.replace_schema_metadata(plain.metadata))


def _halved(piece: pa.RecordBatch) -> list[pa.RecordBatch]:
    if len(piece) == 1 or piece.nbytes <= _BYTES:
        return [piece]
    return [*_halved(piece[: len(piece) // 2]), *_halved(piece[len(piece) // 2 :])]


def _in_parts(piece: pa.RecordBatch, size: int) -> list[pa.RecordBatch]:
    """A large repository in one row becomes several rows, each with some of its files."""
    place = piece.schema.get_field_index(FILES)
    if len(piece) > 1 or not isinstance(piece[place][0], pa.ListScalar):
        return [piece]
    files, field = piece[place].flatten(), piece.field(place)
    step = max(len(files) * size // (piece.nbytes + 1), 1)
    if len(files) <= step or not pa.types.is_struct(files.type):
        return [piece]
    runs = (files[at : at + step] for at in range(0, len(files), step))
    lists = (type(piece[place]).from_arrays([0, len(run)], run, field.type) for run in runs)
    return [piece.set_column(place, field, column) for column in lists]


def chosen_data(source: Source) -> dict[str, Any]:
    """The arguments by which `datasets` chooses a source's files."""
    files = {source.split: [*source.data_files]} if source.data_files else None
    return {"name": source.config, "data_dir": source.data_dir, "data_files": files}

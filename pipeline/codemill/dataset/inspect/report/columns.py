"""Plots of the user's columns, from the index."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import tables
from codemill.dataset.histograms import Extent, histogram
from codemill.dataset.inspect.report.markup import Html, element, largest, plot, shortened
from codemill.dataset.reader import Dataset

_MOST_COLUMNS = 100
_MOST_VALUES = 10_000  # a column with more is no category


def column_plots(dataset: Dataset) -> Iterator[Html]:
    schema = next(tables.batches(dataset.path / tables.INDEX_FILE)).schema
    names = tables.carried_in(schema)
    for name in names[:_MOST_COLUMNS]:
        kind = schema.field(name).type
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        parts = (_numbers if is_number else _categories)(dataset, name, "copy" in schema.names)
        yield element("div", element("h3", element("code", shortened(name))), *parts)
    if len(names) > _MOST_COLUMNS:
        yield element("p", len(names) - _MOST_COLUMNS, " more are in the index.", css="faint")


def _values(dataset: Dataset, name: str, has_segments: bool) -> Iterator[pa.ChunkedArray]:
    """One for each document, however often it is repeated or cut."""
    places = ["copy", "document_offset"] if has_segments else []
    for batch in tables.batches(dataset.path / tables.INDEX_FILE, [name, *places]):
        for place in places:
            batch = batch.filter(pc.equal(batch[place], 0))
        yield batch[name]


def _numbers(dataset: Dataset, name: str, has_segments: bool) -> Iterator[Html]:
    def batches() -> Iterator[np.ndarray]:
        for it in _values(dataset, name, has_segments):
            exact = it.cast(pa.string()) if it.type == pa.float32() else it  # 0.7 stays 0.7
            yield np.asarray(exact.cast(pa.float64(), safe=False).fill_null(np.nan))

    extent = sum(map(Extent.of, batches()), Extent())
    edges = extent.edges()
    counts = np.sum([histogram(it, edges) for it in batches()], axis=0).tolist()
    remarks = [f"From {extent.low:,.10g} to {extent.high:,.10g}."] if extent.whole else []
    remarks = remarks or [f"From {extent.low:.4g} to {extent.high:.4g}."]
    if edges:
        yield plot(edges, counts)
        yield element("p", *remarks, css="faint")
    if missing := len(dataset) - sum(counts):
        yield element("p", "Documents without a value: ", missing, ".", css="faint")


def _categories(dataset: Dataset, name: str, has_segments: bool) -> Iterator[Html]:
    counts: Counter[str] = Counter()
    for values in _values(dataset, name, has_segments):
        if pa.types.is_temporal(values.type):
            values = pc.utf8_slice_codeunits(values.cast(pa.string()), 0, 4)  # the year
        counts.update("null" if it is None else shortened(str(it)) for it in values.to_pylist())
        if len(counts) > _MOST_VALUES:
            yield element("p", "More than ", _MOST_VALUES, " different values.", css="faint")
            return
    yield largest(counts)

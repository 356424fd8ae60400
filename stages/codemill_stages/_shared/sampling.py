"""Columns for the stages that choose among documents: their sizes, splits and copies."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from codemill import CodemillError, MapStage, Result
from codemill.documents import SPLITS
from codemill.toolkit import Ints

TEXT_BYTES = "_text_bytes"


class MeasureText(MapStage):
    """Write the size of each text, so that the rounds of a stage need not read it again."""

    reads: ClassVar = ("text",)
    writes: ClassVar = {TEXT_BYTES: pa.int64()}

    def apply(self, table: pa.Table) -> Result:
        return Result({TEXT_BYTES: pc.binary_length(table["text"])})


def splits_of(table: pa.Table) -> NDArray[np.int32]:
    """Each document's index in `SPLITS`. Without a `split` stage, all are for training."""
    if "split" not in table.column_names:
        return np.zeros(len(table), np.int32)
    names = table["split"].cast(pa.string()).fill_null(SPLITS[0])
    if (places := pc.index_in(names, pa.array(SPLITS))).null_count:
        unknown = names.filter(places.is_null())[0].as_py()
        raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {unknown!r}.")
    return np.asarray(places)


def copies_of(table: pa.Table) -> Ints:
    """How many times each document is written. Without a `mix` stage, that is once."""
    if "copies" not in table.column_names:
        return np.ones(len(table), np.int64)
    copies = np.asarray(table["copies"].fill_null(1), np.int64)
    if (copies < 1).any():
        raise CodemillError("a document needs 1 or more `copies`. To leave it out, drop it.")
    return copies

"""The order in which the copies of a split's documents are written."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill.dataset import reopened
from codemill.toolkit import Ints, counting_up, draw, edges


class Items(NamedTuple):
    """One for each copy of a document, in order."""

    document: Ints
    copy: Ints
    #: The part of the document's ids that is written.
    start: Ints
    length: Ints
    #: The lengths of the sequences: documents, FIM examples or the files of a repository.
    sequences: Ints


def shuffled(
    documents: Ints,
    measures: np.ndarray,
    fim_starts: pa.Array | None,
    ranks: np.ndarray,
    row_length: int | None,
    seed: int,
) -> Items:
    """`ranks` orders the files of a repository, with repository context."""
    copies = measures["copies"][documents].astype(np.int64)
    document, copy = np.repeat(documents, copies), counting_up(copies)
    sequence = draw(measures["sequence"][document], seed, "shuffle")
    chance = draw(sequence + copy.view(np.uint64), 0, "copy")
    order = np.lexsort((ranks[document], chance))
    document, copy, chance = document[order], copy[order], chance[order]

    # Within a repository, only the first file keeps `<bos><repo_name>` and the last `<eos>`.
    opens = np.append(True, chance[1:] != chance[:-1])
    headers, tokens = (
        measures[name][document].astype(np.int64) for name in ("file_start", "tokens")
    )
    if row_length and fim_starts:
        opens = reopened(
            opens, measures["fim"][document], tokens - headers - 1, headers, row_length
        )
    start = np.where(opens, 0, headers)
    length = tokens - start - ~np.append(opens[1:], True)
    bounds = edges(length)
    cuts = bounds[np.append(opens, True)]
    if fim_starts:
        own = fim_starts.take(document)
        owners, within = np.asarray(pc.list_parent_indices(own)), np.asarray(own.flatten())
        cuts = np.union1d(cuts, (bounds[owners] + within)[within > 0])
    return Items(document, copy, start, length, np.diff(cuts))

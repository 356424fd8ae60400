"""The order in which the copies of a split's documents are written."""

from typing import NamedTuple

import numpy as np

from codemill.toolkit import Ints, counting_up, draw


class Items(NamedTuple):
    """One for each copy of a document, in order."""

    document: Ints
    copy: Ints
    #: The part of the document's ids that is written.
    start: Ints
    length: Ints
    #: Whether it starts a sequence: always, unless it follows a file of the same repository.
    opens: np.ndarray

    @property
    def sequence_lengths(self) -> Ints:
        return np.add.reduceat(self.length, np.flatnonzero(self.opens))


def shuffled(documents: Ints, measures: np.ndarray, ranks: np.ndarray, seed: int) -> Items:
    """`ranks` orders the files of a repository, with repository context."""
    copies = measures["copies"][documents].astype(np.int64)
    document, copy = np.repeat(documents, copies), counting_up(copies)
    sequence = draw(measures["sequence"][document], seed, "shuffle")
    chance = draw(sequence + copy.view(np.uint64), 0, "copy")
    order = np.lexsort((ranks[document], chance))
    document, copy, chance = document[order], copy[order], chance[order]

    # Within a repository, only the first file keeps `<bos><repo_name>` and the last `<eos>`.
    opens = np.append(True, chance[1:] != chance[:-1])
    closes = np.append(opens[1:], True)
    start = np.where(opens, 0, measures["file_start"][document]).astype(np.int64)
    return Items(document, copy, start, measures["tokens"][document] - start - ~closes, opens)

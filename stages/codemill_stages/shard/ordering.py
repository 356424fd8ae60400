"""The order in which the copies of a split's documents are written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from codemill import Partition
from codemill.toolkit import Ints, Keys, counting_up, draw, gather, name_keys
from codemill_stages._shared import sampling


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


class Order:
    """A few numbers for each document, from which any split can be shuffled."""

    def __init__(self, partitions: Sequence[Partition], seed: int, by_path: bool) -> None:
        self._seed = seed
        self._tokens = sampling.numbers(partitions, "tokens")
        self._copies = sampling.numbers(partitions, "copies", default=1)
        self._file_starts = sampling.numbers(partitions, "file_start")
        self._sequence: Keys = sampling.keys(partitions)
        self.place: np.ndarray = draw(self._sequence, seed, "files")
        if self._file_starts.any():  # repository context
            names, repos = sampling.labels(partitions, "repo")
            in_repo = self._file_starts > 0  # the others, such as samples, stand alone
            self._sequence = np.where(in_repo, name_keys(names)[repos], self._sequence)
            if by_path:
                paths = gather(partitions, ["path"])["path"]
                self.place = np.asarray(pc.rank(paths, tiebreaker="first"))

    def items(self, documents: Ints) -> Items:
        copies = self._copies[documents]
        document = np.repeat(documents, copies)
        copy = counting_up(copies)
        sequence = draw(self._sequence[document], self._seed, "shuffle")
        chance = draw(sequence + copy.view(np.uint64), 0, "copy")
        order = np.lexsort((self.place[document], chance))
        document, copy, chance = document[order], copy[order], chance[order]

        # Within a repository, only the first file keeps `<bos><repo_name>` and the last `<eos>`.
        opens = np.append(True, chance[1:] != chance[:-1])
        closes = np.append(opens[1:], True)
        start = np.where(opens, 0, self._file_starts[document])
        return Items(document, copy, start, self._tokens[document] - start - ~closes, opens)

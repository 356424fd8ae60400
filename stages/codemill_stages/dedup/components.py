"""Connected components, from arrays of links at a time."""

import numpy as np
from numpy.typing import NDArray

Nodes = NDArray[np.uint32]


class Components:
    """A forest in which every node points to a lower one, or to itself if it is a root."""

    def __init__(self, count: int) -> None:
        self._parents = np.arange(count, dtype=np.uint32)

    def join(self, a: Nodes, b: Nodes) -> None:
        """Link each of `a` with the one at its place in `b`."""
        while len(a):
            a, b = self._roots_of(a), self._roots_of(b)
            a, b = np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]
            # Of the links that compete for a root one wins, and the rest go round again.
            np.minimum.at(self._parents, b, a)
            self._roots_of(b)  # which halves the new chains until they are flat

    def roots(self) -> Nodes:
        """For each node, the lowest of its component."""
        return self._roots_of(np.arange(len(self._parents), dtype=np.uint32))

    def _roots_of(self, nodes: Nodes) -> Nodes:
        parents = self._parents[nodes]
        while not np.array_equal(above := self._parents[parents], parents):
            self._parents[nodes] = parents = above
        return parents

"""Byte-pair encoding, learned from words that have been counted already.

Each merge joins the most frequent pair, and of equals the one with the lowest ids. Many are made in
one step, with the result of making them one by one. That holds while no pair could overlap an
earlier one of the step: none then loses an occurrence, and each new pair ranks behind the old pair
in its place, which does overlap.
"""

import numpy as np
from numpy.typing import ArrayLike

from codemill._util.arrays import Ints, edges

_END = -1  # the token between two words
_NO_PAIR = 0
_SHORTLIST = 500  # pairs; a longer one is slower to sort, and a shorter is drawn up more often


def learn_merges(
    tokens: ArrayLike, lengths: Ints, counts: Ints, first: int, limit: int, min_count: int = 1
) -> list[tuple[int, int]]:
    """From words laid end to end, up to `limit` merges. They make the ids from `first` on."""
    words, merges = _Words(tokens, lengths, counts), list[tuple[int, int]]()
    while len(merges) < limit and len(shortlist := words.best(words.frequent(min_count))):
        last = shortlist[-1]
        least, highest = words.count[last], words.key[last]
        while len(shortlist) and len(merges) < limit:
            step = _apart(words.key[shortlist[: limit - len(merges)]])
            made = words.merge(shortlist[: len(step)], first + len(merges))
            merges += step
            rest = np.concatenate([shortlist[len(step) :], made])
            count, key = words.count[rest], words.key[rest]
            shortlist = words.ranked(rest[(count > least) | ((count == least) & (key <= highest))])
    return merges


def _apart(keys: Ints) -> list[tuple[int, int]]:
    """The first pairs, as far as they cannot overlap."""
    step, lefts, rights = [], set(), set()
    for key in keys.tolist():
        left, right = divmod(key, 1 << 32)
        if left in rights or right in lefts:
            break
        step.append((left, right))
        lefts.add(left)
        rights.add(right)
        if left == right:
            break
    return step


class _Words:
    """The words as one linked list of tokens, and the places of each pair in it."""

    def __init__(self, tokens: ArrayLike, lengths: Ints, counts: Ints) -> None:
        self._token = np.insert(np.asarray(tokens, np.int32), edges(lengths), _END)
        size = len(self._token)
        self._weight = np.append(0, np.repeat(counts, lengths + 1))
        self._next, self._previous = np.arange(1, size + 1), np.arange(-1, size - 1)
        self._pair_at = np.full(size, _NO_PAIR)
        # By pair. Each join of two tokens makes at most two more, and unused memory costs nothing.
        self.count, self.key = np.zeros(3 * size, np.int64), np.zeros(3 * size, np.int64)
        #: Pair `n` was made at `_places[_bounds[n] : _bounds[n + 1]]`, and never occurs elsewhere.
        self._places, self._bounds = np.zeros(3 * size, np.int64), np.zeros(3 * size + 1, np.int64)
        self._pairs = 1
        self._add_pairs(np.arange(size - 1))

    def frequent(self, min_count: int) -> Ints:
        return np.flatnonzero(self.count[: self._pairs] >= min_count)

    def best(self, pairs: Ints) -> Ints:
        if len(pairs) > _SHORTLIST:
            count = self.count[pairs]
            pairs = pairs[count >= np.partition(count, -_SHORTLIST)[-_SHORTLIST]]
        return self.ranked(pairs)[:_SHORTLIST]

    def ranked(self, pairs: Ints) -> Ints:
        return pairs[np.lexsort((self.key[pairs], -self.count[pairs]))]

    def merge(self, pairs: Ints, first: int) -> Ints:
        """Join pairs that are apart, as the tokens from `first` on. Return the new pairs."""
        start, size = self._bounds[pairs], self._bounds[pairs + 1] - self._bounds[pairs]
        which = np.repeat(np.arange(len(pairs)), size)
        at = self._places[np.arange(len(which)) + (start - edges(size)[:-1])[which]]
        still = self._pair_at[at] == pairs[which]
        at, which = at[still], which[still]
        if self._token[at[-1]] == self._token[self._next[at[-1]]]:
            at, which = self._every_other(at, which)

        second = self._next[at]
        for lost in (self._previous[at], at, second):
            np.subtract.at(self.count, self._pair_at[lost], self._weight[lost])
            self._pair_at[lost] = _NO_PAIR
        self._token[at] = first + which
        self._next[at] = after = self._next[second]
        self._previous[after] = at
        before = self._previous[at]
        return self._add_pairs(np.concatenate([before[self._token[before] < first], at]))

    def _every_other(self, at: Ints, which: Ints) -> tuple[Ints, Ints]:
        """`aaa` has the pair `aa` twice, and only the first is joined."""
        order, index = np.argsort(at), np.arange(len(at))
        overlaps = np.append(False, self._next[at[order[:-1]]] == at[order[1:]])
        in_run = index - np.maximum.accumulate(np.where(overlaps, 0, index))
        kept = order[in_run % 2 == 0]
        return at[kept], which[kept]

    def _add_pairs(self, at: Ints) -> Ints:
        keys = self._token[at].astype(np.int64) << 32 | self._token[self._next[at]]
        order = np.argsort(keys)
        order = order[np.count_nonzero(keys < 0) :]  # those with an `_END` come first
        at, keys = at[order], keys[order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        starts = np.flatnonzero(is_first)
        pairs, used = self._pairs + np.arange(len(starts)), self._bounds[self._pairs]
        self.key[pairs], self.count[pairs] = keys[starts], np.add.reduceat(self._weight[at], starts)
        self._pair_at[at] = self._pairs - 1 + np.cumsum(is_first)
        self._places[used : used + len(at)] = at
        self._pairs += len(pairs)
        self._bounds[pairs], self._bounds[self._pairs] = used + starts, used + len(at)
        return pairs

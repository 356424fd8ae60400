"""From a trainer's ranked tokens to merges, with some words made sure of.

`rustbpe` reports tokens, not merges. A token's merge is the pair that is left when its bytes are
encoded with all the merges before it. Words are protected the same way: encode the word, and
append merges until it is one token.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence

Pair = tuple[bytes, bytes]

_NEVER = 1 << 60


def _encode(word: bytes, ranks: dict[Pair, int]) -> list[bytes]:
    parts = [word[i : i + 1] for i in range(len(word))]
    costs = [ranks.get(pair, _NEVER) for pair in itertools.pairwise(parts)]
    while costs and (best := min(costs)) != _NEVER:
        at = costs.index(best)
        parts[at : at + 2] = [merged := parts[at] + parts[at + 1]]
        del costs[at]
        if at:
            costs[at - 1] = ranks.get((parts[at - 1], merged), _NEVER)
        if at < len(costs):
            costs[at] = ranks.get((merged, parts[at + 1]), _NEVER)
    return parts


def merges_of(tokens: Iterable[bytes], forbidden: Collection[bytes]) -> list[Pair]:
    """Leaves out the forbidden tokens, and those that are built from them."""
    ranks: dict[Pair, int] = {}
    for token in tokens:
        if token not in forbidden and len(parts := _encode(token, ranks)) == 2:
            ranks[parts[0], parts[1]] = len(ranks)
    return list(ranks)


def _protect(
    merges: Sequence[Pair], words: Sequence[bytes], forbidden: Collection[bytes], room: int
) -> tuple[list[Pair], list[bytes]]:
    """The merges with more appended for each word that fits in `room`, and the other words."""
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    left_out = []
    for word in words:
        parts = _encode(word, ranks)
        while 1 < len(parts) <= room - len(ranks) + 1:
            pairs = itertools.pairwise(parts)
            if not (pair := next((it for it in pairs if it[0] + it[1] not in forbidden), None)):
                break
            ranks[pair] = len(ranks)
            parts = _encode(word, ranks)
        if len(parts) > 1:
            left_out.append(word)
    return list(ranks), left_out


def fit(
    learned: Sequence[Pair], words: Sequence[bytes], forbidden: Collection[bytes], room: int
) -> tuple[list[Pair], list[bytes]]:
    """At most `room` merges, and the words that they fail to protect.

    The rarest learned merges give way to the words, but never more than half of them.
    """
    keep = min(len(learned), room)
    while keep > room // 2:
        excess = len(_protect(learned[:keep], words, forbidden, _NEVER)[0]) - room
        if excess <= 0:
            break
        keep = max(keep - excess, room // 2)
    merges, left_out = _protect(learned[:keep], words, forbidden, room)
    return _fill(merges, learned[keep:], room), left_out


def _fill(merges: list[Pair], spare: Sequence[Pair], room: int) -> list[Pair]:
    """Use up the last few ids, so that the vocabulary has exactly the size that was asked for."""
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    for left, right in spare:
        if len(ranks) < room and len(parts := _encode(left + right, ranks)) == 2:
            ranks[parts[0], parts[1]] = len(ranks)
    return list(ranks)

"""From learned merges to a tokenizer's, without some tokens and with some words made sure of.

To protect a word, encode it, and append merges until it is one token.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import count, pairwise

from tokenizers import Tokenizer, models, pre_tokenizers

from codemill.tokenizer.model import bytelevel

Pair = tuple[bytes, bytes]

BYTES = [bytes([byte]) for byte in range(256)]
_NEVER = 1 << 60


def spelled(merges: Iterable[tuple[int, int]], first: Sequence[bytes]) -> list[Pair]:
    """Merges of ids as merges of bytes, given the tokens that the `first` ids stand for."""
    tokens, pairs = list(first), []
    for left, right in merges:
        pairs.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
    return pairs


def bpe_tokenizer(
    controls: Sequence[str], merges: Sequence[Pair], split: pre_tokenizers.PreTokenizer
) -> Tokenizer:
    spelling, pairs = {byte: bytelevel.spell(byte) for byte in BYTES}, []
    for left, right in merges:
        pairs.append((spelling[left], spelling[right]))
        spelling[left + right] = spelling[left] + spelling[right]
    names = [*controls, *spelling.values()]
    tokenizer = Tokenizer(models.BPE({name: id for id, name in enumerate(names)}, pairs))
    return bytelevel.wired(tokenizer, split)


def _encode(word: bytes, ranks: dict[Pair, int]) -> list[bytes]:
    parts = [word[i : i + 1] for i in range(len(word))]
    costs = [ranks.get(pair, _NEVER) for pair in pairwise(parts)]
    while costs and (best := min(costs)) != _NEVER:
        at = costs.index(best)
        parts[at : at + 2] = [merged := parts[at] + parts[at + 1]]
        del costs[at]
        if at:
            costs[at - 1] = ranks.get((parts[at - 1], merged), _NEVER)
        if at < len(costs):
            costs[at] = ranks.get((merged, parts[at + 1]), _NEVER)
    return parts


def without(forbidden: Collection[bytes], merges: Iterable[Pair]) -> list[Pair]:
    """A token that contains a forbidden one stays only if it can be made in another way."""
    ranks: dict[Pair, int] = {}
    dropped: list[bytes] = []
    for pair in merges:
        if (token := pair[0] + pair[1]) in forbidden:
            dropped.append(token)
        elif not (dropped and any(part in token for part in dropped)):
            ranks[pair] = len(ranks)
        elif len(parts := _encode(token, ranks)) == 2:
            ranks[parts[0], parts[1]] = len(ranks)
    return list(ranks)


def _protect(
    merges: Sequence[Pair], words: Sequence[bytes], forbidden: Collection[bytes], room: int
) -> tuple[dict[Pair, int], list[bytes]]:
    """The merges' ranks, with more appended for each word that fits in `room`; the other words."""
    ranks = dict(zip(merges, count()))
    left_out = []
    for word in words:
        parts = _encode(word, ranks)
        while 1 < len(parts) <= room - len(ranks) + 1:
            if not (free := [pair for pair in pairwise(parts) if b"".join(pair) not in forbidden]):
                break
            ranks[free[0]] = len(ranks)
            parts = _encode(word, ranks)
        if len(parts) > 1:
            left_out.append(word)
    return ranks, left_out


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
    ranks, left_out = _protect(learned[:keep], words, forbidden, room)
    # Use up the last few ids, so that the vocabulary has exactly the size that was asked for.
    for left, right in learned[keep:]:
        if len(ranks) < room and len(parts := _encode(left + right, ranks)) == 2:
            ranks[parts[0], parts[1]] = len(ranks)
    return list(ranks), left_out

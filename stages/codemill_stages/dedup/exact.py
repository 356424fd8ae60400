"""Exact copies: documents meet by the range of their hash, and the first by priority stays."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill import Context, Shelf
from codemill.toolkit import Keys, sha256
from codemill_stages.dedup import shuffle
from codemill_stages.dedup.shuffle import Batch, Inbox, Sent
from codemill_stages.dedup.verdicts import by_priority, joined, names, verdicts

_SHARE = 10_000, 400_000  # documents, at least and at most


def exact_keys(hashes: pa.ChunkedArray, prompts: pa.ChunkedArray) -> Keys:
    """Two numbers for each document, which stand for a hash of its text and for its prompt."""
    digests = hashes.to_pylist()
    with_prompt = pc.indices_nonzero(pc.is_valid(prompts))
    for row, prompt in zip(
        with_prompt.to_pylist(), prompts.take(with_prompt).to_pylist(), strict=True
    ):
        digests[row] = sha256((digests[row] + prompt).encode())
    return np.frombuffer(bytes.fromhex("".join(digests)), "<u8").reshape(-1, 4)[:, :2]


def exact_copies(batches: Sequence[Batch], sources: pa.Array, context: Context) -> pa.Table:
    shares = shuffle.share_count(sum(len(it.numbers) for it in batches), context.workers, *_SHARE)
    sent = context.call(partial(_send_hashes, it, shares, context.shelf) for it in batches)
    inboxes = shuffle.inboxes(context.shelf, sent).values()
    return joined(context.call(partial(_copies_among, it, sources) for it in inboxes))


def _send_hashes(batch: Batch, shares: int, shelf: Shelf) -> Sent:
    table = batch.read(["source", "repo", "path", "text_sha256", "prompt"])
    high, low = exact_keys(table["text_sha256"], table["prompt"]).T.copy()
    facts = {name: table[name] for name in ("source", "repo", "path")}
    rows = pa.table({"number": batch.numbers, "high": high, "low": low, **facts})
    return shuffle.send(
        shelf, f"hashes-{batch.name}", rows, shuffle.key_range(high, shares), shares
    )


def _copies_among(inbox: Inbox, sources: pa.Array) -> pa.Table:
    table = inbox.read()
    keys = np.stack([table["high"], table["low"]], axis=1).view("S16")[:, 0]
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    copies = np.flatnonzero(sizes[groups] > 1)
    copies = copies[by_priority(table.take(copies), sources)]
    _, firsts, own_group = np.unique(groups[copies], return_index=True, return_inverse=True)
    winners = copies[firsts[own_group]]
    removed, kept = (table.take(it[winners != copies]) for it in (copies, winners))
    return verdicts(removed["number"], kept["number"], names(kept), np.full(len(kept), np.nan))

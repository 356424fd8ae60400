"""Writes shards in several formats, as tasks that may run anywhere, in any order and twice."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from codemill._util.hashing import digest
from codemill.dataset.formats import FORMATS
from codemill.dataset.formats.base import SplitFiles
from codemill.dataset.shard import ShardData
from codemill.store.exchange import Outbox

#: Gives a shard's tokens. It must pickle.
ShardSource = Callable[[], ShardData]
#: Entries for the manifest, by path.
Files = dict[str, Any]


@dataclass(frozen=True)
class ShardWriting:
    #: The folder of each format, within the outbox.
    folders: Mapping[str, str]
    splits: Sequence[SplitFiles]
    #: Those of each split.
    shards: Sequence[Sequence[ShardSource]]
    outbox: Outbox

    def tasks(self) -> list[Callable[[], Any]]:
        """First what has to go through a whole split in order, since that takes longest."""
        whole = {name: it for name, it in self.folders.items() if FORMATS[name].is_one_file}
        apart = {name: it for name, it in self.folders.items() if name not in whole}
        splits = list(zip(self.splits, self.shards, strict=True))
        return [
            *(partial(_stream, whole, split, shards, self.outbox) for split, shards in splits),
            *(
                partial(self.outbox.deliver, partial(_write, apart, split, {number: shard}))
                for split, shards in splits
                for number, shard in enumerate(shards)
                if apart
            ),
        ]

    def finish(self, results: Sequence[Any]) -> tuple[str, Files]:
        """From the results of the tasks: a digest of the tokens as values, and all the files."""
        streamed, apart = results[: len(self.splits)], results[len(self.splits) :]
        files = {
            name: entry
            for own in (*(it for _, it in streamed), *apart)
            for name, entry in own.items()
        }

        def close(root: Path) -> None:
            written = {root / name: entry for name, entry in files.items()}
            for name, folder in self.folders.items():
                (root / folder).mkdir(exist_ok=True)
                FORMATS[name].close(
                    [it._replace(folder=root / folder) for it in self.splits], written
                )

        return digest([it for it, _ in streamed]), files | self.outbox.deliver(close)


def _write(
    folders: Mapping[str, str], split: SplitFiles, shards: Mapping[int, ShardSource], root: Path
) -> None:
    for number, source in shards.items():
        shard = source()
        for name, folder in folders.items():
            (root / folder).mkdir(exist_ok=True)
            FORMATS[name].write(split._replace(folder=root / folder), number, shard)
        del shard  # before the next is read


def _stream(
    folders: Mapping[str, str], split: SplitFiles, shards: Sequence[ShardSource], outbox: Outbox
) -> tuple[str, Files]:
    """The SHA-256 of a split's tokens, which is that of a file that holds nothing else."""
    if folders:
        files = outbox.deliver(partial(_write, folders, split, dict(enumerate(shards))))
        return next(iter(files.values()))["sha256"], files
    running = hashlib.sha256()
    for source in shards:
        running.update(source().tokens.data)
    return running.hexdigest(), {}

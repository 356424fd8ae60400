"""Reads the objects in a repository's store."""

import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import IO

from codemill import Drop, reasons
from codemill.toolkit import common_folder
from codemill_stages.ingest.readers.git.command import output

_ASKED_AT_ONCE = 4096  # bytes, which any pipe holds while git waits for its replies to be read


def not_cloned(store: str, *commits: str) -> set[bytes]:
    """The objects of a partial clone that git would try to fetch if it were asked about them."""
    if not any(common_folder(store).glob("objects/pack/*.promisor")):
        return set()
    listing = output(store, "rev-list", "--objects", "--quiet", "--missing=print", *commits)
    return {line[1:] for line in listing.split() if line.startswith(b"?")}


def sizes_of(store: str, blobs: Collection[bytes]) -> dict[bytes, int]:
    """Of those that are there."""
    asked = b"".join(blob + b"\n" for blob in sorted(blobs))
    listing = output(store, "cat-file", "--batch-check", "--buffer", given=asked)
    return {
        fields[0]: int(fields[2])
        for fields in map(bytes.split, listing.splitlines())
        if len(fields) == 3
    }


def objects(process: subprocess.Popen[bytes], names: Sequence[bytes]) -> Iterator[bytes | None]:
    """Ask a running `cat-file --batch` for each. None stands for one that it does not give."""
    requests: IO[bytes] = process.stdin  # type: ignore[assignment]
    replies: IO[bytes] = process.stdout  # type: ignore[assignment]
    step = max(_ASKED_AT_ONCE // (max(map(len, names), default=0) + 1), 1)
    for first in range(0, len(names), step):
        asked = names[first : first + step]
        with suppress(BrokenPipeError):
            requests.raw.write(b"\n".join([*asked, b""]))  # type: ignore[attr-defined]
        for _ in asked:
            size = replies.readline().rstrip().rpartition(b" ")[2]
            data = replies.read(int(size)) if size.isdigit() else None
            yield data if data is not None and replies.read(1) else None


def missing(blob: bytes) -> Drop:
    return Drop(
        reasons.BROKEN, f"object {blob.decode()} is missing or damaged; it needs a full clone"
    )

"""Checks a version against its manifest."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from codemill._util.hashing import digest
from codemill._util.process import usable_cores
from codemill.dataset import tables
from codemill.dataset.manifest import PROVENANCE, TEXT, TOKENS, read_sealed, version_id
from codemill.dataset.reader import Dataset, DatasetLike, opened, read_shard, shard_segments
from codemill.dataset.shard import shard_name
from codemill.dataset.texts import text_pieces
from codemill.dataset.workers import THIS_PROCESS, Workers
from codemill.errors import CodemillError
from codemill.store.bucket import Place
from codemill.store.places import entry_of, sizes_below
from codemill.store.versions import MANIFEST


def verify(
    dataset: DatasetLike, *, deep: bool = False, workers: Workers = THIS_PROCESS
) -> list[str]:
    """What is wrong with a version, if anything. `deep` also reads or decodes every document."""
    dataset = opened(dataset)
    problems = [*damaged_files(dataset, workers.threads)]
    if (dataset.location / PROVENANCE).is_file():  # a copy may come without it
        problems += _provenance(dataset.location)
    if version_id(dataset.manifest) != dataset.version:
        problems.append(f"{dataset.location / MANIFEST} does not give its own version id")
    if dataset.kind in (TOKENS, TEXT) and not problems:  # damage would only be reported again
        problems += _counts(dataset)
        try:
            if dataset.kind == TOKENS:
                problems += _tokens(dataset, deep and not problems, workers)
            elif deep:
                problems += _texts(dataset, workers)
        except CodemillError as error:
            if type(error) is not CodemillError:  # a worker's death says nothing of the version
                raise
            problems.append(str(error).removesuffix(" Run `codemill verify`."))
    return [*problems, *_strays(dataset)]


def damage_in(folder: Place) -> str | None:
    """The first file of a version that is not as it was written."""
    try:
        dataset = Dataset(folder)
    except CodemillError:
        return f"{folder / MANIFEST} is damaged"
    return next(chain(damaged_files(dataset), _provenance(folder)), None)


def damaged_files(dataset: Dataset, threads: int | None = None) -> Iterator[str]:
    def problem(name: str) -> str | None:
        path, expected = dataset.location / name, dataset.manifest["files"][name]
        if not (found := entry_of(path)):
            return f"{path} is missing"
        if (size := found["bytes"]) != expected["bytes"]:
            return f"{path} has {size:,} bytes instead of {expected['bytes']:,}"
        return None if found == expected else f"{path} does not match its checksum"

    with ThreadPoolExecutor(
        threads or usable_cores()
    ) as pool:  # hashing lets go of the interpreter
        return filter(None, list(pool.map(problem, dataset.manifest["files"])))


def _provenance(folder: Place) -> Iterator[str]:
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError:
        yield f"{folder / PROVENANCE} is missing or has been altered"


def _strays(dataset: Dataset) -> Iterator[str]:
    """Files that a trainer's glob would read too. A download's hidden files do no harm."""
    known = {MANIFEST, PROVENANCE, *dataset.manifest["files"]}
    for name in sizes_below(dataset.location):
        if name not in known and not name.startswith("."):
            yield f"{dataset.location / name} does not belong to the version. Move it out"


def _texts(dataset: Dataset, workers: Workers) -> list[str]:
    found = workers.call(piece.mismatched for piece in text_pieces(dataset, copies=True))
    fails = "does not decode to" if dataset.kind == TOKENS else "is not"
    return [f"{name} {fails} its recorded text" for names in found for name in names]


def _counts(dataset: Dataset) -> Iterator[str]:
    manifest, path = dataset.manifest, dataset.location
    kept = tables.read(dataset.file(tables.LEDGER_FILE), ["kept"])["kept"]
    if dataset.kind == TOKENS:
        index = tables.read(dataset.file(tables.INDEX_FILE), ["copy", "document_offset", "length"])
        copy, within, length = map(np.asarray, index.columns)
        indexed = int(np.count_nonzero((copy == 0) & (within == 0)))
        if np.any((within[1:] != 0) & (within[1:] != within[:-1] + length[:-1])):
            yield f"{path / tables.INDEX_FILE} has a document with a gap in it"
        if length.sum() != manifest["tokens"]:
            yield f"{path / tables.INDEX_FILE} does not add up to {manifest['tokens']:,} tokens"
    else:
        indexed = len(tables.read(dataset.file(tables.INDEX_FILE), ["shard"]))
    found = {tables.INDEX_FILE: indexed, tables.LEDGER_FILE: pc.sum(kept).as_py()}
    for name, count in found.items():
        if count != len(dataset):
            yield f"{path / name} has {count:,} documents instead of {len(dataset):,}"


def _tokens(dataset: Dataset, deep: bool, workers: Workers) -> list[str]:
    """Checksums say that a file is as it was written. This says that it was written rightly."""
    first, *others = dataset.manifest["formats"]
    shards = (
        partial(_shard, dataset, split, number, segments["offset"], segments["length"])
        for split in dataset.splits
        for number, segments in enumerate(shard_segments(dataset, split))
    )
    checked = list(workers.call(shards))
    problems = [problem for problem, _ in checked if problem]
    if deep and not problems:
        problems = _texts(dataset, workers)
    # The digest runs over a whole split. Formats that agree shard by shard need only one.
    suspects = [first] if all(agree for _, agree in checked) else [first, *others]
    digests = (partial(_format_problem, dataset, format) for format in suspects)
    return problems or [*filter(None, workers.call(digests))]


def _shard(
    dataset: Dataset, split: str, number: int, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[str | None, bool]:
    """What is wrong with it, and whether every format has the same tokens for it."""
    shape, size = dataset.shape, dataset.shard_sizes(split)[number]
    tokens, name = dataset.tokens(split, number), shard_name(split, number)
    gaps = np.append(offsets, size) - np.append(0, offsets + lengths)
    if len(tokens) != size:
        return f"shard {name} has {len(tokens):,} tokens instead of {size:,}", False
    if np.any(gaps < 0) or (gaps.any() and not shape.row_length):
        return f"the segments of shard {name} overlap or leave gaps", False
    if (largest := int(tokens.max())) >= shape.vocab_size:
        return f"shard {name} holds the id {largest}, in a vocabulary of {shape.vocab_size}", False
    formats = dataset.manifest["formats"][1:]
    others = (read_shard(dataset, format, split, number) for format in formats)
    try:
        return None, all(
            copy.dtype == tokens.dtype and np.array_equal(copy, tokens) for copy in others
        )
    except (OSError, ValueError, EOFError):
        return None, False


def _format_problem(dataset: Dataset, format: str) -> str | None:
    def tokens_digest(split: str) -> str:
        running = hashlib.sha256()
        for number in range(len(dataset.shard_sizes(split))):
            running.update(read_shard(dataset, format, split, number).data)
        return running.hexdigest()

    try:
        found = digest([*map(tokens_digest, dataset.splits)])
    except (OSError, ValueError, EOFError) as error:
        return f"{dataset.location / format} cannot be read: {error}"
    is_right = found == dataset.manifest["content"]["tokens"]
    return None if is_right else f"{dataset.location / format} does not hold the version's tokens"

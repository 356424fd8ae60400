"""Checks a version against its manifest."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from codemill._util.hashing import digest, sha256
from codemill._util.process import usable_cores
from codemill.dataset import tables
from codemill.dataset.manifest import PROVENANCE, TOKENS, read_sealed, version_id
from codemill.dataset.reader import Dataset, DatasetLike, opened, read_shard, shard_segments
from codemill.dataset.shard import shard_name
from codemill.errors import CodemillError
from codemill.store.bucket import Place
from codemill.store.places import entry_of, sizes_below
from codemill.store.versions import MANIFEST


def verify(dataset: DatasetLike, *, deep: bool = False) -> list[str]:
    """What is wrong with a version, if anything. `deep` also decodes every document."""
    dataset = opened(dataset)
    problems = [*damaged_files(dataset), *_provenance(dataset.location)]
    if version_id(dataset.manifest) != dataset.version:
        problems.append(f"{dataset.location / MANIFEST} does not give its own version id")
    if dataset.kind == TOKENS and not problems:  # damaged files would only be reported again
        problems += _counts(dataset)
        try:
            problems += (it for split in dataset.splits for it in _shards(dataset, split))
        except CodemillError as error:
            problems.append(str(error).removesuffix(" Run `codemill verify`."))
        if deep and not problems:
            problems += _texts(dataset)
        problems = problems or [*_formats(dataset)]
    return [*problems, *_strays(dataset)]


def damage_in(folder: Place) -> str | None:
    """The first file of a version that is not as it was written."""
    try:
        dataset = Dataset(folder)
    except CodemillError:
        return f"{folder / MANIFEST} is damaged"
    return next(chain(damaged_files(dataset), _provenance(folder)), None)


def damaged_files(dataset: Dataset) -> Iterator[str]:
    def problem(name: str) -> str | None:
        path, expected = dataset.location / name, dataset.manifest["files"][name]
        if not (found := entry_of(path)):
            return f"{path} is missing"
        if (size := found["bytes"]) != expected["bytes"]:
            return f"{path} has {size:,} bytes instead of {expected['bytes']:,}"
        return None if found == expected else f"{path} does not match its checksum"

    with ThreadPoolExecutor(usable_cores()) as threads:  # hashing lets go of the interpreter
        return filter(None, list(threads.map(problem, dataset.manifest["files"])))


def _provenance(folder: Place) -> Iterator[str]:
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError:
        yield f"{folder / PROVENANCE} is missing or has been altered"


def _strays(dataset: Dataset) -> Iterator[str]:
    """A trainer that is given a folder or a glob would read them too."""
    known = {MANIFEST, PROVENANCE, *dataset.manifest["files"]}
    for name in sizes_below(dataset.location):
        if name not in known:
            yield f"{dataset.location / name} does not belong to the version. Move it out"


def _texts(dataset: Dataset) -> Iterator[str]:
    for doc in dataset.documents(copies=True):
        if sha256(dataset.tokenizer.decode(doc.ids).encode()) != doc.text_sha256:
            yield f"{doc.repo}/{doc.path} does not decode to its recorded text"


def _formats(dataset: Dataset) -> Iterator[str]:
    """Checksums say that a file is as it was written. This says that it was written rightly."""

    def tokens_digest(format: str, split: str) -> str:
        running, sizes = hashlib.sha256(), dataset.shard_sizes(split)
        for number in range(len(sizes)):
            running.update(read_shard(dataset, format, split, number).data)
        return running.hexdigest()

    for format in dataset.manifest["formats"]:
        try:
            found = digest([tokens_digest(format, split) for split in dataset.splits])
        except (OSError, ValueError, EOFError) as error:
            yield f"{dataset.location / format} cannot be read: {error}"
        else:
            if found != dataset.manifest["content"]["tokens"]:
                yield f"{dataset.location / format} does not hold the version's tokens"


def _counts(dataset: Dataset) -> Iterator[str]:
    manifest, path = dataset.manifest, dataset.path
    index = tables.read(path / tables.INDEX_FILE, ["copy", "document_offset", "length"])
    copy, within, length = map(np.asarray, index.columns)
    kept = tables.read(path / tables.LEDGER_FILE, ["kept"])["kept"]
    found = {
        tables.INDEX_FILE: np.count_nonzero((copy == 0) & (within == 0)),
        tables.LEDGER_FILE: pc.sum(kept).as_py(),
    }
    for name, count in found.items():
        if count != len(dataset):
            yield f"{path / name} has {count:,} documents instead of {len(dataset):,}"
    if np.any((within[1:] != 0) & (within[1:] != within[:-1] + length[:-1])):
        yield f"{path / tables.INDEX_FILE} has a document with a gap in it"
    if length.sum() != manifest["tokens"]:
        yield f"{path / tables.INDEX_FILE} does not add up to {manifest['tokens']:,} tokens"


def _shards(dataset: Dataset, split: str) -> Iterator[str]:
    shape, sizes = dataset.shape, dataset.shard_sizes(split)
    for number, segments in enumerate(shard_segments(dataset, split)):
        size = sizes[number]
        tokens, name = dataset.tokens(split, number), shard_name(split, number)
        ends = segments["offset"] + segments["length"]
        gaps = np.append(segments["offset"], size) - np.append(0, ends)
        if len(tokens) != size:
            yield f"shard {name} has {len(tokens):,} tokens instead of {size:,}"
        elif np.any(gaps < 0) or (gaps.any() and not shape.row_length):
            yield f"the segments of shard {name} overlap or leave gaps"
        elif (largest := int(tokens.max())) >= shape.vocab_size:
            yield f"shard {name} holds the id {largest}, in a vocabulary of {shape.vocab_size}"

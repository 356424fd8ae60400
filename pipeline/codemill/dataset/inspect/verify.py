"""Checks a version against its manifest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from codemill._util.hashing import sha256
from codemill.dataset import tables
from codemill.dataset.manifest import PROVENANCE, TOKENS, file_entry, read_sealed, version_id
from codemill.dataset.reader import Dataset, DatasetLike, opened, shard_segments
from codemill.dataset.shard import shard_name
from codemill.errors import CodemillError
from codemill.store.versions import MANIFEST


def verify(dataset: DatasetLike, *, deep: bool = False) -> list[str]:
    """What is wrong with a version, if anything. `deep` also decodes every document."""
    dataset = opened(dataset)
    problems = [*damaged_files(dataset, hashed=True), *_provenance(dataset.path)]
    if version_id(dataset.manifest) != dataset.version:
        problems.append(f"{dataset.path / MANIFEST} does not give its own version id")
    if dataset.kind != TOKENS:
        return problems
    if not problems:  # damaged files would only be reported again
        problems += [
            *_counts(dataset),
            *(it for split in dataset.splits for it in _shards(dataset, split)),
        ]
    if deep and not problems:
        decode = dataset.tokenizer.decode
        problems += [
            f"{doc.repo}/{doc.path} does not decode to its recorded text"
            for doc in dataset.documents(copies=True)
            if sha256(decode(doc.ids).encode()) != doc.text_sha256
        ]
    return problems


def damaged_files(dataset: Dataset, *, hashed: bool) -> Iterator[str]:
    for name, expected in dataset.manifest["files"].items():
        path = dataset.path / name
        if not path.is_file():
            yield f"{path} is missing"
        elif (size := path.stat().st_size) != expected["bytes"]:
            yield f"{path} has {size:,} bytes instead of {expected['bytes']:,}"
        elif hashed and file_entry(path) != expected:
            yield f"{path} does not match its checksum"


def _provenance(folder: Path) -> Iterator[str]:
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError as error:
        yield str(error)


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

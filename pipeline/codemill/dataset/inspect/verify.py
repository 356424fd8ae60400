"""Checks a version against its manifest."""

import hashlib
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from codemill._util.hashing import digest
from codemill.dataset.manifest import read_sealed, version_id
from codemill.dataset.reader import (
    Dataset,
    index_of,
    ledger_of,
    read_shard,
    shard_sources,
)
from codemill.dataset.shard import ShardData, shard_digest, shard_name
from codemill.dataset.tables.scanning import whole_documents
from codemill.dataset.text.pieces import text_pieces
from codemill.errors import CodemillError
from codemill.store.paths import Place, store_path
from codemill.store.paths.base import at_once
from codemill.store.routing import Call
from codemill.version_files import INDEX_FILE, LEDGER_FILE, MANIFEST, PROVENANCE, TEXT, TOKENS


def problems_in(dataset: Dataset, deep: bool, call: Call) -> list[str]:
    """List what is wrong with a version. `deep` also reads or decodes every document."""
    problems = damaged_files(dataset, call)
    if (dataset.location / PROVENANCE).is_file():  # a copy may come without it
        problems += _provenance(dataset.location)
    if version_id(dataset.manifest) != dataset.version:
        problems.append(f"{dataset.location / MANIFEST} does not give its own version id")
    if dataset.kind in (TOKENS, TEXT) and not problems:  # damage would only be reported again
        problems += _counts(dataset)
        try:
            if dataset.kind == TOKENS:
                problems += _tokens(dataset, deep and not problems, call)
            elif deep:
                problems += _texts(dataset, call)
        except CodemillError as error:
            if type(error) is not CodemillError:  # a worker's death says nothing of the version
                raise
            problems.append(str(error).removesuffix(" Run `codemill verify`."))
    return [*problems, *_strays(dataset)]


def damage_in(folder: Place) -> str | None:
    """Describe the first file of a version that is not as it was written, if there is one."""
    try:
        dataset = Dataset(folder)
    except CodemillError:
        return f"{folder / MANIFEST} is damaged"
    problems = damaged_files(dataset, partial(at_once, operator.call))  # hashing frees the GIL
    return next(chain(problems, _provenance(folder)), None)


def damaged_files(dataset: Dataset, call: Call) -> list[str]:
    """Describe each file that differs from its entry in the manifest."""
    files = dataset.manifest["files"].items()
    checks = (partial(_damage, dataset.location / name, entry) for name, entry in files)
    return list(filter(None, call(checks)))


def _damage(path: Place, expected: dict[str, Any]) -> str | None:
    if not (found := store_path(path).manifest_entry()):
        return f"{path} is missing"
    if (size := found["bytes"]) != expected["bytes"]:
        return f"{path} has {size:,} bytes instead of {expected['bytes']:,}"
    return None if found == expected else f"{path} does not match its checksum"


def _provenance(folder: Place) -> Iterator[str]:
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError:
        yield f"{folder / PROVENANCE} is missing or has been altered"


def _strays(dataset: Dataset) -> Iterator[str]:
    """Name the foreign files that a trainer's glob would read. Hidden files do no harm."""
    known = {MANIFEST, PROVENANCE, *dataset.manifest["files"]}
    for name in store_path(dataset.location).walk():
        if name not in known and not name.startswith("."):
            yield f"{dataset.location / name} does not belong to the version. Move it out"


def _texts(dataset: Dataset, call: Call) -> list[str]:
    found = call(piece.mismatched for piece in text_pieces(dataset, copies=True))
    fails = "does not decode to" if dataset.kind == TOKENS else "is not"
    return [f"{name} {fails} its recorded text" for names in found for name in names]


def _counts(dataset: Dataset) -> Iterator[str]:
    path, indexed, tokens, has_gap = dataset.location, 0, 0, False
    if dataset.kind == TOKENS:
        for rows in whole_documents(index_of(dataset).select("copy", "document_offset", "length")):
            copy, within, length = map(np.asarray, rows.columns)
            indexed += int(np.count_nonzero((copy == 0) & (within == 0)))
            tokens += int(length.sum())
            has_gap |= bool(np.any((within[1:] != 0) & (within[1:] != within[:-1] + length[:-1])))
    else:
        indexed = sum(map(len, index_of(dataset).select("shard")))
    if has_gap:
        yield f"{path / INDEX_FILE} has a document with a gap in it"
    if tokens != (recorded := dataset.manifest.get("tokens", 0)):
        yield f"{path / INDEX_FILE} does not add up to {recorded:,} tokens"
    kept = ledger_of(dataset).where(kept=True).select("kept")
    found = {INDEX_FILE: indexed, LEDGER_FILE: sum(map(len, kept))}
    for name, count in found.items():
        if count != len(dataset):
            yield f"{path / name} has {count:,} documents instead of {len(dataset):,}"


def _tokens(dataset: Dataset, deep: bool, call: Call) -> list[str]:
    """Check that the shards were written rightly, which their checksums cannot tell."""
    with shard_sources(dataset, call) as sources:
        checked = call(
            partial(_shard, dataset, split, number, source)
            for split, own in sources.items()
            for number, source in enumerate(own)
        )
    problems = [problem for problem, _ in checked if problem]
    if deep and not problems:
        problems = _texts(dataset, call)
    suspects = []
    for format in dataset.manifest["formats"]:
        found = (digests.get(format) for _, digests in checked)
        by_split = [list(islice(found, len(own))) for own in sources.values()]
        suspects += [format] * (digest(by_split) != dataset.manifest["content"]["tokens"])
    checks = (partial(_format_problem, dataset, format) for format in suspects)
    return problems or [*filter(None, call(checks))]


def _shard(
    dataset: Dataset, split: str, number: int, source: Callable[[], ShardData]
) -> tuple[str | None, dict[str, str]]:
    """What is wrong with it, and the digest of its tokens in each format that can be read."""
    shape, size = dataset.shape, dataset.shard_sizes(split)[number]
    shard, name = source(), shard_name(split, number)
    tokens, offsets, lengths = shard.tokens, shard.segments["offset"], shard.segments["length"]
    gaps = np.append(offsets, size) - np.append(0, offsets + lengths)
    if len(tokens) != size:
        return f"shard {name} has {len(tokens):,} tokens instead of {size:,}", {}
    if np.any(gaps < 0) or (gaps.any() and not shape.row_length):
        return f"the segments of shard {name} overlap or leave gaps", {}
    if (largest := int(tokens.max())) >= shape.vocab_size:
        return f"shard {name} holds the id {largest}, in a vocabulary of {shape.vocab_size}", {}
    first, *others = dataset.manifest["formats"]
    digests = {first: shard_digest(tokens)}
    for format in others:
        with suppress(OSError, ValueError, EOFError):
            digests[format] = shard_digest(read_shard(dataset, format, split, number))
    return None, digests


def _format_problem(dataset: Dataset, format: str) -> str | None:
    """Check a format against the SHA-256 of each split, which formats 1 and 2 recorded."""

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

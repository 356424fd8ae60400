"""The `shard` stage: shuffles, packs and writes the tokens, the index and the tokenizer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from codemill.arrays import Ints, edges
from codemill.dataset import tables
from codemill.dataset.formats import FORMATS, FormatName, Split, check_fit, mask_notes
from codemill.dataset.shard import SPLITS, Shape, dtype_for
from codemill.errors import CodemillError
from codemill.files import json_bytes
from codemill.hashing import digest, sha256
from codemill.options import Amount, Seed, Several
from codemill.order import SHARDS
from codemill.stage import Context, GlobalStage, Stage
from codemill.store.partition import Partition, starts
from codemill.tokenizer import controls as c
from codemill.tokenizer.vocabulary import Vocabulary
from codemill_stages import sampling
from codemill_stages.shard import layout
from codemill_stages.shard.ordering import Items, Order
from codemill_stages.shard.writing import PLACED, SplitPlan, spill


class Shard(GlobalStage):
    """Shuffle all documents, and write them as shards."""

    reads: ClassVar = ("ids", "tokens", "file_start", "loss_start", *tables.INDEX_FACTS)
    may_read: ClassVar = ("split", "copies")
    uses: ClassVar = ("tokenizer",)
    publishes: ClassVar = (SHARDS,)
    cached: ClassVar = False  # its output is the version

    formats: Several[FormatName] = Field(
        ("npy", "arrow"), min_length=1, description="A folder for each."
    )
    max_tokens: Amount = Field(
        100_000_000, le=2**31 - 1, description="In a shard, which a worker holds in memory."
    )
    row_length: Amount | None = Field(
        None, description="Pack into rows of exactly this many tokens."
    )
    packing: Literal["concat", "best_fit"] = Field(
        "concat", description="With `row_length`. `best_fit` cuts only what is longer than a row."
    )
    file_order: Literal["path", "random"] = Field("path", description="With repository context.")
    seed: Seed = None

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        if self.packing == "best_fit" and not self.row_length:
            raise ValueError("packing needs a row_length, such as 2048")
        if (self.row_length or 0) > self.max_tokens:
            raise ValueError("a row does not fit in a shard. Raise max_tokens")
        return self

    def bind(self, earlier: Sequence[Stage]) -> Self:
        check_fit(self.formats, max(getattr(stage, "vocab_size", None) or 0 for stage in earlier))
        return self.model_copy(
            update={"formats": tuple(it for it in FORMATS if it in self.formats)}
        )

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        context.call(
            partial(spill, it, context.scratch / f"ids-{n}") for n, it in enumerate(partitions)
        )
        vocabulary = Vocabulary.from_files(context.artifact("tokenizer").read())
        check_fit(self.formats, vocabulary.size)
        placed, sizes = self._place(partitions)
        prompts = bool(placed["loss_start"].any())
        shape = Shape(
            dtype=dtype_for(vocabulary.size),
            vocab_size=vocabulary.size,
            pad_id=vocabulary.controls.get(c.PAD, vocabulary.controls[c.EOS]),
            row_length=self.row_length,
            masked=prompts or self.row_length is not None,
        )
        if prompts and (notes := mask_notes(self.formats)):
            context.record(notes=notes)

        files: dict[str, Any] = {}
        token_digests = []
        plans = [_plan(name, shape, sizes[name], placed, context) for name in sizes]
        writes = [(plan, format) for plan in plans for format in self.formats]
        for written, tokens in context.call(
            partial(plan.write, format, format == self.formats[0]) for plan, format in writes
        ):
            files |= written
            token_digests.append(tokens)
        for format in self.formats:
            FORMATS[format].close([plan.in_format(format) for plan in plans])
        (context.staging / "tokenizer").mkdir()
        for name, data in vocabulary.files().items():
            (context.staging / "tokenizer" / name).write_bytes(data)

        totals = _Totals(sizes)
        content = {
            "tokens": digest(token_digests[:: len(self.formats)]),
            "tokenizer": digest([*map(sha256, vocabulary.essential_files().values())]),
            "index": tables.write(
                context.staging / tables.INDEX_FILE,
                tables.INDEX,
                map(totals.add, _index(partitions, placed)),
            ),
        }
        summary = {
            "formats": self.formats,
            "shape": shape._asdict(),
            "prompts": prompts,
            "splits": totals.splits(),
            "content": content,
        }
        context.publish(
            SHARDS, {"summary.json": json_bytes(summary), "files.json": json_bytes(files)}
        )
        return partitions

    def _layout(self, items: Items) -> layout.Layout:
        if self.row_length is None:
            return layout.unpacked(items.sequence_lengths, self.max_tokens)
        if self.packing == "concat":
            return layout.concatenated(items.sequence_lengths, self.row_length, self.max_tokens)
        return layout.best_fit(
            items.sequence_lengths, self.row_length, self.max_tokens, self.seed or 0
        )

    def _place(self, partitions: Sequence[Partition]) -> tuple[np.ndarray, dict[str, list[int]]]:
        """Every segment in the order of the documents, and the sizes of each split's shards."""
        order = Order(partitions, self.seed or 0, by_path=self.file_order == "path")
        names, splits = sampling.labels(partitions, "split", "train")
        if unknown := set(names) - set(SPLITS):
            raise CodemillError(f"a split is one of {', '.join(SPLITS)}, not {unknown.pop()!r}.")
        firsts, loss_starts = starts(partitions), sampling.numbers(partitions, "loss_start")
        before = edges(sampling.numbers(partitions, "tokens"))
        parts, sizes = [], {}
        for name in filter(names.__contains__, SPLITS):
            items = order.items(np.flatnonzero(splits == names.index(name)))
            arrangement = self._layout(items)
            sizes[name] = np.diff(arrangement.shards).tolist()
            found = layout.segments(items.length, arrangement)
            part = np.empty(len(found.item), PLACED)
            part["document"] = document = items.document[found.item]
            part["copy"], part["document_offset"] = items.copy[found.item], found.start
            part["loss_start"] = np.maximum(loss_starts[document] - items.start[found.item], 0)
            part["split"], part["shard"], part["offset"] = (
                SPLITS.index(name),
                found.shard,
                found.offset,
            )
            part["length"], part["opens"] = found.length, found.opens
            part["spill"] = file = np.searchsorted(firsts, document, side="right") - 1
            part["spill_offset"] = (
                before[document] - before[firsts[file]] + items.start[found.item] + found.start
            )
            parts.append(part)
        placed = np.concatenate(parts)
        return placed[
            np.lexsort((placed["document_offset"], placed["copy"], placed["document"]))
        ], sizes


def _plan(
    split: str, shape: Shape, sizes: list[int], placed: np.ndarray, context: Context
) -> SplitPlan:
    own = placed[placed["split"] == SPLITS.index(split)]
    own = own[np.lexsort((own["offset"], own["shard"]))]
    path = context.scratch / f"segments-{split}.npy"
    np.save(path, own)
    return SplitPlan(
        Split(context.staging, split, shape, sizes),
        path,
        np.searchsorted(own["shard"], np.arange(len(sizes) + 1)),
    )


def _index(partitions: Sequence[Partition], placed: np.ndarray) -> Iterator[pa.Table]:
    firsts = starts(partitions)
    shares = np.split(placed, np.searchsorted(placed["document"], firsts[1:-1]))
    for partition, first, own in zip(partitions, firsts, shares, strict=False):
        facts = partition.read(tables.INDEX_FACTS).take(own["document"] - first)
        places = {name: np.ascontiguousarray(own[name]) for name in tables.INDEX_PLACES}
        places["split"] = pa.array(SPLITS).take(places["split"])
        yield pa.table(
            {**dict(zip(facts.column_names, facts.columns, strict=True)), **places}
        ).cast(tables.INDEX)


class _Totals:
    """Counts the index as it streams by."""

    def __init__(self, sizes: dict[str, list[int]]) -> None:
        self._sizes = sizes
        self._counts: dict[tuple[str, str], Ints] = defaultdict(lambda: np.zeros(3, np.int64))

    def add(self, index: pa.Table) -> pa.Table:
        starts_copy = np.asarray(index["document_offset"]) == 0
        measures = (
            starts_copy & (np.asarray(index["copy"]) == 0),
            index["length"],
            starts_copy * np.asarray(index["text_bytes"]),
        )
        rows = np.stack([np.asarray(it, np.int64) for it in measures], axis=1)
        groups = defaultdict(list)
        for row, key in enumerate(
            zip(index["split"].to_pylist(), index["language"].to_pylist(), strict=True)
        ):
            groups[key].append(row)
        for (split, language), own in groups.items():
            self._counts[split, language or "other"] += rows[own].sum(axis=0)
        return index

    def splits(self) -> dict[str, Any]:
        def named(counts: Ints) -> dict[str, int]:
            return dict(zip(("documents", "tokens", "bytes"), counts.tolist(), strict=True))

        splits = {}
        for split, sizes in self._sizes.items():
            own = {
                language: self._counts[it, language]
                for it, language in sorted(self._counts)
                if it == split
            }
            total = named(np.sum(list(own.values()), axis=0))
            languages = {language: named(counts) for language, counts in own.items()}
            splits[split] = total | {
                "padding": sum(sizes) - total["tokens"],
                "shards": sizes,
                "languages": languages,
            }
        return splits

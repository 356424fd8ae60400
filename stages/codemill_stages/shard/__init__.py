"""The `shard` stage: shuffles, packs and writes the tokens, the index and the tokenizer."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from codemill import Artifact, Context, Outbox, Output, OutputStage, Partition, Stage, UsageError
from codemill.dataset import (
    FORMATS,
    INDEX,
    INDEX_FACTS,
    LOSS_RANGES,
    FormatName,
    IndexWriter,
    Shape,
    SplitFiles,
    check_fit,
    dtype_for,
    mask_notes,
)
from codemill.options import Amount, Seed, Several
from codemill.tokenizer import Vocabulary
from codemill.version_files import TOKENIZER, TOKENS
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages.fim import FIM_STARTS
from codemill_stages.shard.census import Census
from codemill_stages.shard.imports import FindImports, ImportOrder
from codemill_stages.shard.ordering import PathOrder, RandomOrder
from codemill_stages.shard.placing import Packing
from codemill_stages.shard.writing import write_all

_CUT = (
    "the end of a row cuts {:,} of the conversations and samples, which parts an answer from its "
    "prompt. Raise row_length"
)


class Shard(OutputStage, PlanningStage):
    """Shuffle all documents, and write them as shards."""

    reads: ClassVar = ("ids", "tokens", "file_start", "loss_start", *INDEX_FACTS)
    may_read: ClassVar = ("split", "copies", "loss_ranges", FIM_STARTS.name)
    uses: ClassVar = ("tokenizer",)

    formats: Several[FormatName] = Field(
        ("npy", "arrow"), min_length=1, description="A folder for each."
    )
    max_tokens: Amount = Field(
        16_000_000, le=2**31 - 1, description="In a shard, which a worker holds in memory."
    )
    row_length: Amount | None = Field(
        None, description="Pack into rows of exactly this many tokens."
    )
    packing: Literal["concat", "best_fit"] = Field(
        "concat",
        description="With `row_length`. `best_fit` cuts only what is longer than a row. Data with "
        "FIM examples, samples or conversations always gets it.",
    )
    long_samples: Literal["drop", "cut"] = Field(
        "drop",
        description="For a sample or conversation that is longer than a row. `cut` parts its "
        "answer from its prompt.",
    )
    file_order: Literal["path", "random", "imports"] = Field(
        "path", description="With repository context. `imports` puts a file after those it imports."
    )
    seed: Seed = None

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        if self.packing == "best_fit" and not self.row_length:
            raise ValueError("packing needs a row_length, such as 2048")
        if (self.row_length or 0) > self.max_tokens:
            raise ValueError("a row does not fit in a shard. Raise max_tokens")
        return self

    def also_reads(self) -> Sequence[str]:
        return ("text",) if self.file_order == "imports" else ()

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        drops = self.long_samples == "drop"
        return replace(plan, row_length=self.row_length, drops_long_samples=drops)

    def bind(self, earlier: Sequence[Stage]) -> Self:
        plan = tokenizer_plan(earlier)
        if self.file_order == "imports" and not plan.repo_context:
            raise UsageError(
                "`file_order: imports` orders the files of a repository, which stay together only "
                "with `encode: {repo_context: true}`. Add that."
            )
        check_fit(self.formats, plan.vocab_size or 0, self.row_length)
        in_order = tuple(name for name in FORMATS if name in self.formats)
        return self.model_copy(update={"formats": in_order})

    def write(self, partitions: Sequence[Partition], folder: Path, context: Context) -> Output:
        saving = partial(_save, context.artifact("tokenizer"), context.outbox)
        counting = (
            partial(Census.of, batch.partitions, self.row_length)
            for batch in context.batches(partitions)
        )
        tasks: list[Callable[[], Any]] = [saving, *counting]
        (tokenizer, vocab_size, pad_id, tokenizer_files), *parts = context.call(tasks)
        check_fit(self.formats, vocab_size, self.row_length)
        census = Census.joined(parts)
        has_ranges = LOSS_RANGES.name in census.used
        prompts = has_ranges or "loss_start" in census.used
        is_best_fit = self.packing == "best_fit" or prompts or FIM_STARTS.name in census.used
        if self.row_length and is_best_fit and self.packing != "best_fit":
            context.record(packing="best_fit")

        ranked = self._ranked(partitions, context) if "file_start" in census.used else partitions
        batches = census.batches(ranked, context.workers)
        packing = Packing(self.max_tokens, self.row_length, is_best_fit, self.seed or 0)
        placed, sizes = packing.place(batches, census, context)
        shape = Shape(
            dtype=dtype_for(vocab_size),
            vocab_size=vocab_size,
            pad_id=pad_id,
            row_length=self.row_length,
            masked=prompts or self.row_length is not None,
        )
        splits = [
            SplitFiles(folder, name, shape, own, prompts=prompts) for name, own in sizes.items()
        ]
        notes = mask_notes(self.formats) if prompts else []
        notes += [_CUT.format(census.cut_samples)] if census.cut_samples else []
        notes += [note for name in self.formats for note in FORMATS[name].caveats(splits)]
        if notes:
            context.record(notes=notes)

        writer = IndexWriter(partitions, INDEX.append(LOSS_RANGES) if has_ranges else INDEX)
        tokens, files, index = write_all(
            batches, placed, splits, self.formats, writer, context, has_ranges=has_ranges
        )
        summary = {
            "formats": self.formats,
            "shape": asdict(shape),
            "prompts": prompts,
            **({"loss_ranges": True} if has_ranges else {}),
            "tokens": sum(index.licenses.values()),
            "splits": {
                name: sums | {"padding": sum(sizes[name]) - sums["tokens"], "shards": sizes[name]}
                for name, sums in index.splits.items()
            },
            "licenses": index.licenses,
        }
        content = {"tokens": tokens, "tokenizer": tokenizer, "index": index.digest}
        return Output(TOKENS, content, summary, files | index.files | tokenizer_files)

    def _ranked(self, partitions: Sequence[Partition], context: Context) -> list[Partition]:
        """The partitions with each file's place in its repository."""
        if self.file_order == "imports":
            return context.map(ImportOrder(), context.map(FindImports(), partitions))
        order = PathOrder() if self.file_order == "path" else RandomOrder(seed=self.seed or 0)
        return context.map(order, partitions)


def _save(tokenizer: Artifact, outbox: Outbox) -> tuple[str, int, int, dict[str, Any]]:
    """Put it in the version. Return its digest, its size, the id to pad with, and its files."""
    vocabulary = Vocabulary.from_files(tokenizer.read())
    files = outbox.deliver(lambda folder: vocabulary.save(folder / TOKENIZER))
    return vocabulary.digest, vocabulary.size, vocabulary.padding_id, files

"""The `shard` stage: shuffles, packs and writes the tokens, the index and the tokenizer."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from codemill import Artifact, Context, Outbox, Output, OutputStage, Partition, Stage, UsageError
from codemill.dataset import (
    FORMATS,
    INDEX_FACTS,
    TOKENS,
    FormatName,
    Layout,
    Shape,
    SplitFiles,
    best_fit,
    check_fit,
    concatenated,
    dtype_for,
    mask_notes,
    unpacked,
)
from codemill.options import Amount, Seed, Several
from codemill.tokenizer import EOS, PAD, Vocabulary
from codemill.toolkit import Ints, carried_schema, draw
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages.fim import FIM_STARTS
from codemill_stages.shard.imports import import_ranks
from codemill_stages.shard.index import counts
from codemill_stages.shard.measures import measure, path_ranks
from codemill_stages.shard.ordering import shuffled
from codemill_stages.shard.placing import place
from codemill_stages.shard.writing import write_all


class Shard(OutputStage, PlanningStage):
    """Shuffle all documents, and write them as shards."""

    reads: ClassVar = ("ids", "tokens", "file_start", "loss_start", *INDEX_FACTS)
    may_read: ClassVar = ("split", "copies", "loss_ranges", FIM_STARTS.name)
    uses: ClassVar = ("tokenizer",)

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
        check_fit(self.formats, plan.vocab_size or 0)
        in_order = tuple(name for name in FORMATS if name in self.formats)
        return self.model_copy(update={"formats": in_order})

    def write(self, partitions: Sequence[Partition], folder: Path, context: Context) -> Output:
        saving = partial(_save, context.artifact("tokenizer"), context.outbox)
        ((tokenizer, vocab_size, pad_id, tokenizer_files),) = context.call([saving])
        check_fit(self.formats, vocab_size)
        measures, fim_starts = measure(partitions, context)
        has_ranges = bool(measures["has_ranges"].any())
        prompts = has_ranges or bool(measures["loss_start"].any())
        packing = "best_fit" if prompts or measures["fim"].any() else self.packing
        if self.row_length and packing != self.packing:
            context.record(packing=packing)
        order = partial(
            shuffled,
            measures=measures,
            fim_starts=fim_starts,
            ranks=self._ranks(partitions, measures, context),
            row_length=self.row_length,
            seed=self.seed or 0,
        )
        placed, sizes = place(measures, order, partial(self._layout, packing))
        shape = Shape(
            dtype=dtype_for(vocab_size),
            vocab_size=vocab_size,
            pad_id=pad_id,
            row_length=self.row_length,
            masked=prompts or self.row_length is not None,
        )

        splits = [SplitFiles(folder, name, shape, own) for name, own in sizes.items()]
        notes = mask_notes(self.formats) + self._cut_notes(measures) if prompts else []
        notes += [note for name in self.formats for note in FORMATS[name].caveats(splits)]
        if notes:
            context.record(notes=notes)
        index = has_ranges, carried_schema(partitions)
        written = write_all(partitions, placed, splits, self.formats, index, context)
        summary = {
            "formats": self.formats,
            "shape": asdict(shape),
            "prompts": prompts,
            **({"loss_ranges": True} if has_ranges else {}),
            **counts(written.totals, sizes),
        }
        content = {
            "tokens": written.digests["tokens"],
            "tokenizer": tokenizer,
            "index": written.digests["index"],
        }
        return Output(TOKENS, content, summary, written.files | tokenizer_files)

    def _ranks(
        self, partitions: Sequence[Partition], measures: np.ndarray, context: Context
    ) -> np.ndarray:
        """Each file's place in its repository."""
        if self.file_order == "imports":
            return import_ranks(partitions, context)
        if self.file_order == "path" and measures["file_start"].any():
            return context.call([partial(path_ranks, partitions)])[0]
        return draw(measures["key"], self.seed or 0, "files")

    def _cut_notes(self, measures: np.ndarray) -> list[str]:
        """Attention stops at a row's end, so what comes after a cut does not see its prompt."""
        long = (measures["loss_start"] > 0) & (measures["tokens"] > (self.row_length or np.inf))
        note = f"the end of a row cuts {long.sum():,} of the conversations and samples"
        return [f"{note}, which parts an answer from its prompt. Raise row_length"] * bool(
            long.any()
        )

    def _layout(self, packing: str, lengths: Ints) -> Layout:
        if self.row_length is None:
            return unpacked(lengths, self.max_tokens)
        if packing == "concat":
            return concatenated(lengths, self.row_length, self.max_tokens)
        return best_fit(lengths, self.row_length, self.max_tokens, self.seed or 0)


def _save(tokenizer: Artifact, outbox: Outbox) -> tuple[str, int, int, dict[str, Any]]:
    """Put it in the version. Return its digest, its size, the id to pad with, and its files."""
    vocabulary = Vocabulary.from_files(tokenizer.read())
    files = outbox.deliver(lambda folder: vocabulary.save(folder / "tokenizer"))
    pad_id = vocabulary.controls.get(PAD, vocabulary.controls[EOS])
    return vocabulary.digest, vocabulary.size, pad_id, files

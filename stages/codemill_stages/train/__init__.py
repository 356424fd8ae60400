"""The `train` stage: a tokenizer from a balanced sample of the training documents."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, ValidationInfo, model_validator

from codemill import Context, GlobalStage, Partition, Shelf, Stage, UsageError
from codemill.options import Amount, FilledIn, Seed, Several
from codemill.syntax import KINDS, LINGUIST, Kind, Mode, Unit, syntax_digest
from codemill.tokenizer import (
    MAX_TRAINING_BYTES,
    STREAM_MAY_READ,
    STREAM_READS,
    Tally,
    TrainOptions,
    for_stream,
    refuse_file_names,
    shortfalls,
    train_vocabulary,
)
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages.train.sample import balanced_sample, read_sample


class Train(GlobalStage, PlanningStage, TrainOptions):
    """Train a tokenizer, for the tags and the indentation of the stages before it."""

    reads: ClassVar = ("id", "repo", *STREAM_READS)
    may_read: ClassVar = ("split", *STREAM_MAY_READ)
    publishes: ClassVar = ("tokenizer",)
    libraries: ClassVar = ("tokenizers", LINGUIST)

    sample_size: Amount = Field(
        48_000_000,
        le=MAX_TRAINING_BYTES,
        description="Bytes to train on, shared evenly by languages and then by repositories. "
        "Markup, prose and data count as one language each.",
    )
    seed: Seed = None
    tags: FilledIn[Several[Kind]] = KINDS
    indent: FilledIn[Mode | None] = "merged"
    indent_unit: FilledIn[Unit | None] = None

    @model_validator(mode="after")
    def _has_words(self, info: ValidationInfo) -> Self:
        refuse_file_names(self.protected_words, (info.context or {}).get("folder", Path()))
        return self

    def depends_on(self) -> Any:
        return syntax_digest()

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        return replace(plan, vocab_size=self.vocab_size)

    def bind(self, earlier: Sequence[Stage]) -> Self:
        plan = tokenizer_plan(earlier)
        asked = {"tags": plan.tags, "indent": plan.indent, "indent_unit": plan.indent_unit}
        for name, value in self.model_dump(include=set(asked), exclude_unset=True).items():
            if value != asked[name]:
                raise UsageError(
                    f"train takes `{name}` from the tag and indent stages. Set it there."
                )
        return self.model_copy(update=asked)

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        sample, languages = balanced_sample(partitions, self.sample_size, self.seed or 0, context)
        tasks, shelf = min(context.workers, len(sample)), context.shelf
        names = [f"tally-{task}" for task in range(tasks)]
        sizes = context.call(
            partial(_count, sample[task::tasks], self, shelf, names[task]) for task in range(tasks)
        )
        ((files, size, notes),) = context.call([partial(_train, shelf, names, self, languages)])
        context.publish("tokenizer", files)
        context.record(vocab_size=size, sample_bytes=sum(sizes))
        if notes:
            context.record(notes=notes)
        return partitions


def _count(sample: Sequence[Partition], options: TrainOptions, shelf: Shelf, name: str) -> int:
    """Shelve a tally of the chosen documents, and return the bytes of their text."""
    sizes = []

    def tables() -> Iterator[pa.Table]:
        columns = STREAM_READS + STREAM_MAY_READ
        for table in filter(len, (read_sample(partition, columns) for partition in sample)):
            sizes.append(pc.sum(pc.binary_length(table["text"])).as_py())
            yield for_stream(table)

    shelf.put(name, Tally.of(tables(), options).to_bytes())
    return sum(sizes)


def _train(
    shelf: Shelf, names: Sequence[str], options: TrainOptions, languages: Collection[str]
) -> tuple[dict[str, bytes], int, list[str]]:
    tally = Tally.sum([Tally.from_bytes(shelf.get(name)) for name in names])
    vocabulary = train_vocabulary(tally, options, languages)
    return vocabulary.essential_files(), vocabulary.size, shortfalls(vocabulary, options)

"""The `train` stage: a tokenizer from a balanced sample of the training documents."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, ValidationInfo, model_validator

from codemill import (
    CodemillError,
    Context,
    GlobalStage,
    MapStage,
    Partition,
    Result,
    Shelf,
    Stage,
    UsageError,
)
from codemill.options import Amount, FilledIn, Seed, Several
from codemill.syntax import KINDS, Kind, Mode, Unit, language_type, syntax_digest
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
from codemill.toolkit import Ints, Keys, draw, rows_by_partition
from codemill_stages._shared import sampling
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan

_LARGE_DOCUMENT = 1_000_000  # bytes; such a one would crowd out hundreds, so it is taken last


class Train(GlobalStage, PlanningStage, TrainOptions):
    """Train a tokenizer, for the tags and the indentation of the stages before it."""

    reads: ClassVar = ("id", "repo", *STREAM_READS)
    may_read: ClassVar = ("split", *STREAM_MAY_READ)
    publishes: ClassVar = ("tokenizer",)
    libraries: ClassVar = ("tokenizers",)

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
        candidates = np.flatnonzero(sampling.in_training(partitions))
        if not len(candidates):
            raise CodemillError("no document is in the training split. Lower split.validation.")
        sizes = sampling.numbers(context.map(Measure(), partitions), "bytes")[candidates]
        language_names, languages = sampling.labels(partitions, "language")
        languages = np.unique([*map(_share_of, language_names)], return_inverse=True)[1][languages]
        repos = sampling.labels(partitions, "repo")[1][candidates]
        chance = draw(sampling.keys(partitions)[candidates], self.seed or 0, "train")
        chosen = balanced_sample(sizes, languages[candidates], repos, chance, self.sample_size)

        sample = list(rows_by_partition(partitions, candidates[chosen]))
        tasks, shelf = min(context.workers, len(sample)) or 1, context.shelf
        names = context.call(
            partial(_count, sample[task::tasks], self, shelf, f"tally-{task}")
            for task in range(tasks)
        )
        ((files, size, notes),) = context.call(
            [partial(_train, shelf, names, self, language_names)]
        )
        context.publish("tokenizer", files)
        context.record(vocab_size=size, sample_bytes=int(sizes[chosen].sum()))
        if notes:
            context.record(notes=notes)
        return partitions


class Measure(MapStage):
    reads: ClassVar = ("text",)
    writes: ClassVar = ("bytes",)

    def apply(self, table: pa.Table) -> Result:
        return Result({"bytes": pc.binary_length(table["text"])})


def _share_of(language: str) -> str:
    """All markup counts as one language, as do prose and data, or they would crowd out code."""
    return language if (kind := language_type(language)) == "programming" else kind or ""


def balanced_sample(sizes: Ints, languages: Ints, repos: Ints, chance: Keys, cap: int) -> Ints:
    """Fair queueing: next is the language that has given least, and in it the repository."""
    large = sizes > _LARGE_DOCUMENT
    in_repo = sampling.running_sums(sizes, repos * (languages.max() + 1) + languages, large, chance)
    in_language = sampling.running_sums(sizes, languages, large, in_repo, chance)
    queue = np.lexsort((chance, in_language, large))
    count = max(int(np.searchsorted(np.cumsum(sizes[queue]), cap, side="right")), 1)
    return np.sort(queue[:count])


def _count(
    sample: Sequence[tuple[Partition, Ints]], options: TrainOptions, shelf: Shelf, name: str
) -> str:
    tables = (part.read(STREAM_READS + STREAM_MAY_READ).take(rows) for part, rows in sample)
    shelf.put(name, Tally.of(map(for_stream, tables), options).to_bytes())
    return name


def _train(
    shelf: Shelf, names: Sequence[str], options: TrainOptions, languages: Collection[str]
) -> tuple[dict[str, bytes], int, list[str]]:
    tally = Tally.sum([Tally.from_bytes(shelf.get(name)) for name in names])
    vocabulary = train_vocabulary(tally, options, languages)
    return vocabulary.essential_files(), vocabulary.size, shortfalls(vocabulary, options)

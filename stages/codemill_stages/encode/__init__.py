"""The `encode` stage: documents to ids."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from os import PathLike, fspath
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from codemill import Context, GlobalStage, LossyTokenizerWarning, Partition, Stage, UsageError
from codemill.documents import KIND
from codemill.options import beside_recipe
from codemill.syntax import Rules
from codemill.tokenizer import (
    FIM,
    STREAM_MAY_READ,
    STREAM_READS,
    TEMPLATE_SUFFIXES,
    USE_READS,
    GivenTemplate,
    Use,
    Vocabulary,
    describe,
    describe_template,
    extended,
    grown,
    hub_id_or_path,
    left_plain,
    load,
    pinned,
    ready_for_chat,
    require,
    stream_controls,
    uses_in,
    usual_spm_rate,
    widened,
    with_path_comments,
)
from codemill.toolkit import digest, is_bucket_url, latest_count
from codemill_stages._shared.plan import PlanningStage, TokenizerPlan, tokenizer_plan
from codemill_stages._shared.samples import budget_of
from codemill_stages._shared.sampling import summed
from codemill_stages.encode.documents import (
    LEFT_PLAIN,
    LIBRARIES,
    PLAIN_EDITS,
    WRITES,
    DropLongSamples,
    DropOverBudget,
    EncodeDocuments,
)
from codemill_stages.fim import FIM_STARTS, Fim

_TOO_LONG = (
    "a sample or conversation that is longer than a row is dropped, since a cut would part its "
    "answer from its prompt. Raise shard.row_length"
)


class Encode(GlobalStage, PlanningStage):
    """Turn documents into ids, with the trained tokenizer or an existing one."""

    reads: ClassVar = ("id", "repo", "path", "text_sha256", *STREAM_READS)
    may_read: ClassVar = (*STREAM_MAY_READ, KIND)
    writes: ClassVar = WRITES
    uses: ClassVar = ("tokenizer",)
    publishes: ClassVar = ("tokenizer",)
    libraries: ClassVar = LIBRARIES

    tokenizer: str | None = Field(
        None,
        description="A dataset, folder, file or Hub id (`name@revision` pins it), with no `train`.",
    )
    extend: bool | Literal["used"] = Field(
        False, description="Append all control tokens that it lacks, or those `used`. Its ids stay."
    )
    roles: dict[str, str] = Field({}, description="Its own tokens for roles: `{eos: <END>}`.")
    layout: dict[str, Any] | None = Field(
        None, description="Its model's stream, where codemill does not know it: `{fim: spm}`."
    )
    repo_context: bool = Field(
        False, description="Name repository and path, and keep each repository's files together."
    )
    engine: Literal["fast", "reference"] = Field(
        "fast", description="`fast` falls back to `tokenizers` where it cannot serve."
    )
    chat_template: str | None = Field(
        None,
        description="For conversations: a `.jinja` file, or a tokenizer to borrow the template of.",
    )
    chat_samples: bool = Field(
        False,
        description="Write prompt and completion rows as conversations of two turns.",
    )

    #: The existing tokenizer as it was loaded, and as the recipe needs it.
    _original: Vocabulary | None = PrivateAttr(None)
    _given: Vocabulary | None = PrivateAttr(None)
    _template: GivenTemplate | None = PrivateAttr(None)
    _plan: TokenizerPlan = PrivateAttr(TokenizerPlan())

    @field_validator("tokenizer", "chat_template", mode="before")
    @classmethod
    def _local_or_hub(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str | PathLike) and is_bucket_url(fspath(value)):
            return fspath(value)
        is_template = isinstance(value, str) and value.endswith(TEMPLATE_SUFFIXES)
        return beside_recipe(value, info) if is_template else hub_id_or_path(value, info)

    def plan(self, plan: TokenizerPlan) -> TokenizerPlan:
        if given := self._given:
            rules = widened(given, Rules.installed()) if self.extend else given.rules
            plan = replace(plan, vocab_size=given.size, rules=rules, vocabulary=given)
        if (original := self._original) and not original.trained:
            layout, has_fim = original.settings.layout, FIM[0] in original.controls
            rate = usual_spm_rate(original.ids, layout, has_fim=has_fim)
            plan = replace(plan, usual_spm_rate=rate)
        return replace(plan, repo_context=self.repo_context)

    def also_writes(self) -> Sequence[str]:
        return (FIM_STARTS.name,) if self._plan.fim else ()

    def depends_on(self) -> Any:
        plan, rules = self._plan, self._given and Rules.installed().descriptions
        rows = plan.row_length, plan.drops_long_samples
        budgets = {kind: budget_of(own, plan.row_length) for kind, own in plan.budgets.items()}
        return [rules, plan.middles, self._other_order(), *rows, budgets, plan.fim_prompts]

    def _other_order(self) -> bool:
        """Whether the recipe asks for an order of FIM that the model has not learned."""
        plan = self.plan(self._plan)
        return plan.usual_spm_rate in (0, 1) and plan.spm_rate not in (None, plan.usual_spm_rate)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound, rows = self.model_copy(), tokenizer_plan(later)
        bound._plan = replace(
            self._plan, row_length=rows.row_length, drops_long_samples=rows.drops_long_samples
        )
        return bound

    def bind(self, earlier: Sequence[Stage]) -> Self:
        trainers = [
            stage
            for stage in earlier
            if isinstance(stage, GlobalStage) and "tokenizer" in stage.publishes
        ]
        if bool(trainers) == bool(self.tokenizer):
            problem = "and not both" if trainers else "and has neither"
            raise UsageError(f"encode needs either `train` before it or a `tokenizer`, {problem}.")
        bound = self.model_copy()
        bound._plan = tokenizer_plan(earlier)
        if location := self.chat_template:
            template = GivenTemplate.load(location)
            bound = bound.model_copy(update={"chat_template": template.location})
            bound._template = template
        if self.tokenizer:
            original = load(self.tokenizer, roles=self.roles, layout=self.layout)
            bound = bound.model_copy(update={"tokenizer": pinned(self.tokenizer)})
            bound._original, bound._given = original, bound._fitted(original)
        elif self.extend or self.roles or self.layout is not None:
            raise UsageError(
                "`extend`, `roles` and `layout` are for an existing tokenizer. Remove them."
            )
        return bound

    def _fitted(self, vocabulary: Vocabulary) -> Vocabulary:
        plan = self._plan
        if "path_in_comment" not in (self.layout or ()):
            wanted = self.repo_context and self.extend is not True
            vocabulary = with_path_comments(vocabulary, wanted)
        needed = stream_controls(
            vocabulary, fim=plan.fim or plan.fim_prompts, repos=self.repo_context
        )
        if self.extend:
            only = needed if self.extend == "used" else None
            vocabulary = extended(vocabulary, plan.tags, plan.indent, plan.indent_unit, only=only)
        _require_agreement(vocabulary, plan)
        require(vocabulary, needed)
        return self._with_template(vocabulary)

    def _with_template(self, vocabulary: Vocabulary) -> Vocabulary:
        given = self._template
        return given.put_in(vocabulary, extend=bool(self.extend)) if given else vocabulary

    def input_digests(self) -> Mapping[str, str]:
        template = {"chat_template": digest(self._template.config)} if self._template else {}
        return template | ({"tokenizer": self._given.digest} if self._given else {})

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        corpus, plan, notes = cache(partial(self._survey, partitions, context)), self._plan, []
        if self._original and (vocabulary := self._given):
            if self.extend:
                vocabulary = grown(vocabulary, corpus(), only_used=self.extend == "used")
            uses = {
                "fim": plan.fim or plan.fim_prompts,
                "repos": self.repo_context,
                "other_order": self._other_order(),
            }
            notes += describe(self._original, vocabulary, **uses)
        else:
            trained = Vocabulary.from_files(context.artifact("tokenizer").read())
            vocabulary = self._with_template(trained)
        if self._given or self._template:
            context.publish("tokenizer", vocabulary.essential_files())
        step = EncodeDocuments(
            tokenizer=context.artifact("tokenizer"),
            fast=self.engine == "fast",
            chat_samples=self.chat_samples,
            repo_context=self.repo_context,
            fim=Fim(**plan.middles) if plan.fim else None,
            row_length=plan.row_length if plan.fim else None,
        )
        encoded = context.map(step, partitions)
        count = partial(latest_count, encoded)
        if count(LEFT_PLAIN):
            notes += left_plain(vocabulary, corpus())
        if count(PLAIN_EDITS):
            notes.append(
                "an edit follows its prompt as plain text, since the tokenizer has no tokens for "
                "samples. For an Instruct model, add `--set encode.chat_samples=true`"
            )
        if count("conversations"):
            vocabulary = ready_for_chat(vocabulary)
            notes += describe_template(vocabulary, self._template)
            context.publish("tokenizer", vocabulary.essential_files())
        if count("lossy") and not vocabulary.trained:  # a trained one is lossy by choice
            warnings.warn(
                f"the tokenizer loses text in {count('lossy'):,} of the documents: "
                f"{vocabulary.loss or 'its pre-tokenizer removes text'}. The ledger notes each.",
                LossyTokenizerWarning,
                stacklevel=1,
            )
        if count("unknown"):
            context.record(unknown_rate=round(count("unknown") / count("tokens"), 4))
        has_samples = count("samples") + count("conversations")
        for kind, most in plan.budgets.items():
            over = DropOverBudget(kind=kind, max_tokens=budget_of(most, plan.row_length))
            encoded = context.map(over, encoded)
        if plan.row_length and plan.drops_long_samples and has_samples:
            written = sum(map(len, encoded))
            encoded = context.map(DropLongSamples(row_length=plan.row_length), encoded)
            notes += [_TOO_LONG] * (sum(map(len, encoded)) < written)
        if notes:
            context.record(notes=notes)
        return encoded

    def _survey(self, partitions: Sequence[Partition], context: Context) -> dict[Use, int]:
        """What the files and samples need of a tokenizer. It takes a pass over the partitions."""
        uses = summed(_uses, partitions, context)
        chats = {use for use in uses if use.conversation or (use.sample and self.chat_samples)}
        return {use: count for use, count in uses.items() if use not in chats}


def _require_agreement(vocabulary: Vocabulary, plan: TokenizerPlan) -> None:
    """Refuse a recipe whose tags or indentation are not those that the tokenizer was made for."""
    own, fixes = vocabulary.settings, dict[str, str]()
    if own.tags != plan.tags:
        kinds = ",".join(own.tags)
        if kinds:
            fixes[f"the tags {kinds}"] = f"'tag.kinds=[{kinds}]'"
        else:
            fixes["text without tags"] = "tag=off"
    if plan.indent and not own.indent:
        fixes["text without indent tokens"] = "indent=off"
    else:
        # Words do not merge, whatever the mode.
        if own.indent != plan.indent and (vocabulary.byte_level or not plan.indent):
            fixes[f"{own.indent} indent tokens"] = f"indent.mode={own.indent}"
        if own.indent_unit != plan.indent_unit:
            unit = own.indent_unit
            fixes[f"the indent unit {unit}" if unit else "a detected indent unit"] = (
                f"indent.unit={unit or 'null'}"
            )
    if fixes:
        flags = " ".join(f"--set {setting}" for setting in fixes.values())
        raise UsageError(
            f"the tokenizer was made for {' and '.join(fixes)}, unlike the recipe. Add {flags}, "
            "or adapt the tokenizer to the recipe with `extend: true`."
        )


def _uses(partition: Partition) -> Counter[Use]:
    return uses_in(partition.read(USE_READS))

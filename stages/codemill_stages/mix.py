"""The `mix` stage: how many times each document is written."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator, model_validator

from codemill import Context, Drop, GlobalStage, Partition, Result, UsageError
from codemill.errors import suggest
from codemill.options import Amount, Seed
from codemill.syntax import find_language
from codemill.toolkit import Ints, Keys, draw, starts
from codemill_stages._shared import sampling

Weight = Annotated[float, Field(ge=0, le=10**6)]
Mask = NDArray[np.bool_]


class Mix(GlobalStage):
    """Repeat or thin out the training split, counting in tokens. Other splits stay as they are."""

    reads: ClassVar = ("id", "source", "repo", "language", "tokens")
    may_read: ClassVar = ("split",)
    writes: ClassVar = {"copies": pa.int64()}

    by: Literal["language", "source"] = Field(
        "language",
        description="What `shares` and `repeats` name. Text with no language is `other`.",
    )
    shares: dict[str, Weight] = Field(
        {},
        description="Of the tokens. Unnamed groups get what is left of 1; a larger sum is scaled.",
    )
    repeats: dict[str, Weight] = Field({}, description="Passes over a group, such as 2 or 0.5.")
    max_repo_tokens: Amount | None = Field(
        None, description="A cap for each repository, before repeats."
    )
    budget: Amount | None = Field(
        None, description="Tokens in all: a cap or, with `shares`, a target that repeats may reach."
    )
    max_repeats: int = Field(100, gt=0, description="A mix that needs more passes is refused.")
    seed: Seed = None

    @field_validator("shares", "repeats")
    @classmethod
    def _by_full_name(cls, weights: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if info.data.get("by") != "language":
            return weights
        return {find_language(name) or name: weight for name, weight in weights.items()}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.shares and self.repeats:
            raise ValueError("give shares or repeats, not both")
        return self

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        training = sampling.in_training(partitions)
        tokens = sampling.numbers(partitions, "tokens") * training
        chance = draw(sampling.keys(partitions), self.seed or 0, "mix")
        capped = self._over_the_cap(partitions, tokens, chance)
        tokens = tokens * ~capped

        names, groups = sampling.labels(partitions, self.by, "other")
        available = np.bincount(groups, tokens, len(names)).astype(np.int64)
        passes, rest = np.divmod(self._targets(names, available), np.maximum(available, 1))
        if passes.max() > self.max_repeats:
            raise UsageError(
                f"mix would repeat {names[passes.argmax()]} {passes.max():,} times. "
                "Lower its share or the budget, or raise max_repeats."
            )
        too_long = tokens > rest[groups]
        once_more = sampling.running_sums(tokens, groups, too_long, chance) + tokens <= rest[groups]
        copies = np.where(training, (passes[groups] + once_more) * ~capped, 1)

        written = np.bincount(groups, tokens * copies, len(names))
        if not written.any():
            raise UsageError("mix leaves no training document. Raise its budget, cap or repeats.")
        shares = zip(names, (written / written.sum()).tolist(), strict=True)
        context.record(tokens=int(written.sum()), shares={n: round(s, 4) for n, s in shares if s})
        return self._with_copies(partitions, copies, capped, context)

    def _over_the_cap(self, partitions: Sequence[Partition], tokens: Ints, chance: Keys) -> Mask:
        if not (cap := self.max_repo_tokens):
            return np.zeros(len(tokens), bool)
        repos = sampling.labels(partitions, "repo")[1]
        return sampling.running_sums(tokens, repos, tokens > cap, chance) + tokens > cap

    def _with_copies(
        self, partitions: Sequence[Partition], copies: Ints, capped: Mask, context: Context
    ) -> list[Partition]:
        over = Drop("repository cap", "max_repo_tokens")
        unsampled = Drop("not sampled", f"beyond what the mix takes of its {self.by}")
        amended = []
        for partition, start in zip(partitions, starts(partitions), strict=False):
            own = copies[start : start + len(partition)]
            rows = np.flatnonzero(own == 0).tolist()
            drops = {row: over if capped[start + row] else unsampled for row in rows}
            amended.append(context.amend(partition, Result({"copies": own}, drops)))
        return amended

    def _targets(self, names: list[str], available: Ints) -> Ints:
        """How many tokens to write of each group."""
        present = [name for name, count in zip(names, available, strict=True) if count]
        for name, weight in (self.shares | self.repeats).items():
            if name not in present and (
                weight or not (name in names or find_language(name) == name)
            ):
                raise UsageError(
                    f"mix: the training split has no {self.by} {name!r}. {suggest(name, present)}"
                )
        if self.shares:
            shares = self._shares(names, available)
            total = self.budget or (available[shares > 0] / shares[shares > 0]).min()
            return np.asarray(np.floor(shares * total + 1e-6), np.int64)
        targets = available * np.array([self.repeats.get(name, 1.0) for name in names])
        if self.budget and targets.sum() > self.budget:
            targets *= self.budget / targets.sum()
        return np.asarray(np.floor(targets), np.int64)

    def _shares(self, names: list[str], available: Ints) -> NDArray[np.float64]:
        shares = np.array([self.shares.get(name, 0.0) for name in names])
        unnamed = available * np.array([name not in self.shares for name in names])
        if unnamed.any():
            shares += max(round(1 - shares.sum(), 9), 0) * unnamed / unnamed.sum()
        if not shares.any():
            raise UsageError("mix: every share is 0. Raise one.")
        return shares / shares.sum()  # type: ignore[no-any-return]

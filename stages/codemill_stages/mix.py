"""The `mix` stage: how many times each document is written."""

import heapq
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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

#: Any other column may have a million values.
_FEW_VALUES = ("language", "source")
_RECORDED = 20
_IN_BYTES = "`budget` and `max_repo_tokens` count bytes of text, since no `encode` comes before it"


class Mix(GlobalStage):
    """Repeat or thin out the training split, counting in tokens, or in bytes with no `encode`."""

    reads: ClassVar = ("id", "source", "repo", "language")
    may_read: ClassVar = ("split", "tokens", "text")
    writes: ClassVar = {"copies": pa.int64()}

    by: str = Field(
        "language",
        description="The column whose values `shares` and `repeats` name: also `source`, `license` "
        "or one of yours. Documents with no value are `other`.",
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

    @field_validator("shares", "repeats", mode="before")
    @classmethod
    def _as_labels(cls, weights: Any) -> Any:
        """YAML reads `{5: 2, true: 1}` as a number and a truth value."""
        if not isinstance(weights, dict):
            return weights
        return {pa.scalar(name).cast(pa.string()).as_py(): it for name, it in weights.items()}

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

    def also_reads(self) -> Sequence[str]:
        return () if self.by in self.reads else (self.by,)

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        training = sampling.in_training(partitions)
        unit = "tokens" if "tokens" in partitions[0].columns else "bytes"
        tokens = _sizes(partitions, unit, context) * training
        chance = draw(sampling.keys(partitions), self.seed or 0, "mix")
        capped = self._over_the_cap(partitions, tokens, chance)
        tokens = tokens * ~capped

        names, groups = self._groups(partitions)
        available = _sums(groups, tokens, len(names))
        pool_of, targets = self._pools(names), self._targets(names, available)
        pools = pool_of[groups]
        targets, available = (_sums(pool_of, it, len(names)) for it in (targets, available))
        passes, rest = np.divmod(targets, np.maximum(available, 1))
        if passes.max() > self.max_repeats:
            raise UsageError(
                f"mix would repeat {names[passes.argmax()]} {passes.max():,} times. "
                "Lower its share or the budget, or raise max_repeats."
            )
        too_long = tokens > rest[pools]
        once_more = sampling.running_sums(tokens, pools, too_long, chance) + tokens <= rest[pools]
        copies = np.where(training, (passes[pools] + once_more) * ~capped, 1)

        written = np.bincount(groups, tokens * copies, len(names))
        if not written.any():
            raise UsageError("mix leaves no training document. Raise its budget, cap or repeats.")
        shares = {n: s for n, s in zip(names, (written / written.sum()).tolist(), strict=True) if s}
        if self.by not in _FEW_VALUES:
            shares = dict(heapq.nlargest(_RECORDED, shares.items(), key=lambda it: it[1]))
        context.record(
            **{unit: int(written.sum())}, shares={n: round(s, 4) for n, s in shares.items()}
        )
        if unit == "bytes" and (self.budget or self.max_repo_tokens):
            context.record(notes=[_IN_BYTES])
        return self._with_copies(partitions, copies, capped, context)

    def _groups(self, partitions: Sequence[Partition]) -> tuple[list[str], Ints]:
        """The sorted names, and each document's place among them."""
        try:
            names, groups = sampling.labels(partitions, self.by, "other")
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise UsageError(
                f"mix cannot group by {self.by}. Choose a column of names, numbers or truth values."
            ) from None
        if self.by != "source":
            return names, groups
        # The sources of a glob called `web` are `web/a`, `web/b` and so on.
        named = self.shares | self.repeats
        globs = sorted(named.keys() - set(names), key=len, reverse=True)
        joined = [
            name if name in named else next((it for it in globs if name.startswith(f"{it}/")), name)
            for name in names
        ]
        distinct, places = np.unique(joined, return_inverse=True)
        return distinct.tolist(), places[groups]

    def _pools(self, names: list[str]) -> Ints:
        """For each group, the one that it is sampled with.

        Documents are taken whole, so a small group that is thinned alone may lose all of them.
        """
        pools, named = np.arange(len(names)), self.shares | self.repeats
        if self.by not in _FEW_VALUES:
            unnamed = np.array([name not in named for name in names])
            pools[unnamed] = unnamed.argmax()
        return pools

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


def _sums(groups: Ints, amounts: Ints, count: int) -> Ints:
    return np.bincount(groups, amounts, count).astype(np.int64)


def _sizes(partitions: Sequence[Partition], unit: str, context: Context) -> Ints:
    if unit == "tokens":
        return sampling.numbers(partitions, "tokens")
    return np.concatenate(context.call(partial(_text_bytes, it) for it in partitions))


def _text_bytes(partition: Partition) -> Ints:
    """An empty text counts as one, so that it has a share too."""
    return np.maximum(np.asarray(pc.binary_length(partition.read(["text"])["text"]), np.int64), 1)

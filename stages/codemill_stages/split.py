"""The `split` stage: train, validation and test."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from codemill import Context, GlobalStage, MapStage, Partition, Result
from codemill.options import Seed, Share
from codemill.toolkit import Keys, id_keys, latest_count, name_keys, uniform
from codemill_stages._shared import sampling

_ENOUGH_REPOSITORIES = 100  # with fewer, one repository more or less upsets the shares


class Split(GlobalStage):
    """Hold documents out. Each is placed by a hash, so for a fixed `by` none ever moves."""

    reads: ClassVar = ("id", "repo")
    writes: ClassVar = {"split": pa.string()}

    validation: Share = Field(0.01, description="The expected share of repositories or files.")
    test: Share = Field(0.0, description="Likewise.")
    by: Literal["auto", "repo", "file"] = Field(
        "auto",
        description="`repo` lets nothing leak. `auto` takes it from 100 repositories on, "
        "if every split then gets one.",
    )
    seed: Seed = None

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on. Lower them")
        return self

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        seed = self.seed or 0
        assign = Assign(validation=self.validation, test=self.test, by_repo=True, seed=seed)
        by_repo = self._has_enough(partitions, assign) if self.by == "auto" else self.by == "repo"
        context.record(by="repo" if by_repo else "file")
        assigned = context.map(assign.model_copy(update={"by_repo": by_repo}), partitions)
        unit = "repository" if by_repo else "document"
        notes = [
            f"there is no {name} split, since no {unit} fell into its share of {share}. "
            f"Raise split.{name}{', or set split.by to file' if by_repo else ''}"
            for name, share in (("validation", self.validation), ("test", self.test))
            if share and not latest_count(assigned, name)
        ]
        if notes:
            context.record(notes=notes)
        return assigned

    def _has_enough(self, partitions: Sequence[Partition], assign: "Assign") -> bool:
        repos, _ = sampling.labels(partitions, "repo")
        wanted = 1 + bool(self.validation) + bool(self.test)
        filled = len(set(assign.splits(name_keys(repos))))
        return len(repos) >= _ENOUGH_REPOSITORIES and filled == wanted


class Assign(MapStage):
    reads: ClassVar = ("id", "repo")
    writes: ClassVar = {"split": pa.string()}

    validation: float
    test: float
    by_repo: bool
    seed: int

    def splits(self, keys: Keys) -> list[str]:
        """Test takes from the other end, so that asking for it leaves validation as it was."""
        place = uniform(keys, self.seed, "split")
        names = np.select(
            [place < self.validation, place >= 1 - self.test], ["validation", "test"], "train"
        )
        return names.tolist()  # type: ignore[no-any-return]

    def apply(self, table: pa.Table) -> Result:
        keys = name_keys(table["repo"].to_pylist()) if self.by_repo else id_keys(table["id"])
        splits = self.splits(keys)
        return Result({"split": splits}, counts={name: splits.count(name) for name in set(splits)})

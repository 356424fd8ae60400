"""The stage that takes the place of `split` in a compared recipe. Manifests name this module."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import ClassVar

import pyarrow as pa

from codemill._util.draws import name_keys, uniform
from codemill.documents import Result
from codemill.errors import UsageError, suggest
from codemill.options import Several
from codemill.stage import Context, GlobalStage, MapStage
from codemill.store.partition import Partition

SPLITS = ("validation", "test")
_SHARE = 0.1
_LISTED = 50  # repositories in a message


class HoldOut(GlobalStage):
    """Hold out whole repositories: those named or, if none is, a tenth for each split."""

    reads: ClassVar = ("repo",)
    writes: ClassVar = {"split": pa.string()}

    #: Names or globs.
    validation: Several[str] = ()
    test: Several[str] = ()

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        columns = (it.read(["repo"])["repo"] for it in partitions)
        repos = sorted({repo for column in columns for repo in column.unique().to_pylist()})
        held_out = self._named(repos) if self.validation or self.test else _drawn(repos)
        if len(held_out) == len(repos):
            raise UsageError("every repository is held out. Name fewer, or add sources.")
        return context.map(_Assign(held_out=held_out), partitions)

    def _named(self, repos: Sequence[str]) -> dict[str, str]:
        held_out: dict[str, str] = {}
        for split in SPLITS:
            for name in getattr(self, split):
                if not (named := [it for it in repos if it == name or fnmatchcase(it, name)]):
                    advice = suggest(name, repos[:_LISTED])
                    raise UsageError(f"there is no repository {name!r}. {advice}")
                for repo in named:
                    if held_out.setdefault(repo, split) != split:
                        raise UsageError(
                            f"{repo} is named for both validation and test. Choose one."
                        )
        return held_out


def _drawn(repos: Sequence[str]) -> dict[str, str]:
    """By the name alone, so a repository stays where it is as others come and go."""
    places = zip(repos, uniform(name_keys(repos), 0, "hold out"), strict=True)
    held_out = {repo: SPLITS[int(it // _SHARE)] for repo, it in places if it < 2 * _SHARE}
    if empty := [split for split in SPLITS if split not in held_out.values()]:
        raise UsageError(
            f"no repository fell into the {empty[0]} set. Name some with --validation and "
            f"--test, from: {', '.join(repos[:_LISTED])}."
        )
    return held_out


class _Assign(MapStage):
    reads: ClassVar = ("repo",)
    writes: ClassVar = {"split": pa.string()}

    held_out: dict[str, str]

    def apply(self, table: pa.Table) -> Result:
        repos = table["repo"].to_pylist()
        return Result({"split": [self.held_out.get(repo, "train") for repo in repos]})

"""The stage that takes the place of `split` in a compared recipe."""

from fnmatch import fnmatchcase
from typing import ClassVar

import pyarrow as pa

from codemill._util.hashing import name_keys, uniform
from codemill.documents import Result
from codemill.options import Several
from codemill.stage import MapStage

SPLITS = ("validation", "test")
_SHARE = 0.1


class HoldOut(MapStage):
    """Hold out whole repositories: those named or, if none is, a tenth for each split."""

    reads: ClassVar = ("repo",)
    writes: ClassVar = {"split": pa.string()}

    #: Names or globs.
    validation: Several[str] = ()
    test: Several[str] = ()

    def split_of(self, repo: str) -> str:
        if not self.validation and not self.test:
            place = uniform(name_keys([repo]), 0, "hold out")[0]
            return "validation" if place < _SHARE else "test" if place >= 1 - _SHARE else "train"
        named = (it for it in SPLITS if any(matches(repo, name) for name in getattr(self, it)))
        return next(named, "train")

    def apply(self, table: pa.Table) -> Result:
        repos = table["repo"].to_pylist()
        splits = {repo: self.split_of(repo) for repo in set(repos)}
        return Result({"split": [splits[repo] for repo in repos]})


def matches(repo: str, name: str) -> bool:
    return repo == name or fnmatchcase(repo, name)

"""Makes the samples of a repository's files, and of the lines that commits added."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from random import Random
from typing import ClassVar

import pyarrow as pa

from codemill import Drop, Made, MapStage, RepositoryStage, Result
from codemill.documents import KIND, SPLITS, USED
from codemill.reasons import OVER_BUDGET
from codemill.toolkit import as_typed
from codemill_stages._shared.commits import Change, Commit, Revision, commits_in
from codemill_stages._shared.samples import BYTES_PER_TOKEN, kinds
from codemill_stages._shared.sampling import splits_of
from codemill_stages.complete.holes import Hole, Holes
from codemill_stages.complete.options import CompleteOptions
from codemill_stages.complete.retrieval import File
from codemill_stages.complete.sampler import COLUMNS, Sampler, shares_of

_USED, _NO_HOLE = Drop(USED + "samples"), Drop("no hole fits")
_OVER_BUDGET = Drop(OVER_BUDGET, "raise `complete.samples`")


class FromFiles(RepositoryStage, CompleteOptions):
    """Draw holes in each file. Its context comes from the repository's other files."""

    max_repository_bytes: ClassVar = 16_000_000  # with its index, it takes ten times that

    def apply(self, table: pa.Table) -> Result:
        docs, splits = table.to_pylist(), _splits(table)
        files = [
            File(row, doc["path"], doc["language"], as_typed(doc["text"]), splits[row])
            for row, (doc, kind) in enumerate(zip(docs, kinds(table).to_pylist(), strict=True))
            if kind == "file"
        ]
        sampler = Sampler(docs[0]["repo"], files, self._editor, self.budget, self.context)
        made, drops = list[Made](), {}
        for number, file in enumerate(files):
            holes, chance = Holes(file.text, file.language), self._chance(docs[file.row]["id"])
            most = self._thinned(self._wanted(len(holes.filled)), file.split, chance)
            made += (own := [*sampler.drawn(number, holes, self.holes, most, chance)])
            drops[file.row] = (
                _USED if own else _OVER_BUDGET if holes.filled and not most else _NO_HOLE
            )
        return _result(table, made, {} if self.keep_files else drops, len(docs) - len(files))


class FromCommits(MapStage, CompleteOptions):
    """Take what a commit added to a file as holes. Its context is as it was before the commit."""

    def apply(self, table: pa.Table) -> Result:
        docs, splits = table.drop_columns("text").to_pylist(), _splits(table)
        made, verdicts = list[Made](), dict[int, Drop]()
        for found in commits_in(table):
            if isinstance(found, Commit):
                chance = self._chance(found.id)
                most = self.max_per_commit * self._thinned(1, splits[found.row], chance)
                samples = self._samples(docs[found.row]["repo"], found, splits, chance)
                made += (own := [*islice(samples, most)])
                verdicts[found.row] = _USED if own else _NO_HOLE if most else _OVER_BUDGET
            else:
                verdicts.update([found])
        return _result(table, made, self.spent(table, verdicts))

    def _samples(
        self, repo: str, commit: Commit, splits: Sequence[str], chance: Random
    ) -> Iterator[Made]:
        """In a random order. A commit that is held out gives none of a file that is trained on."""
        sides = [
            side for change in commit.changes for side in (change.before, change.after) if side
        ]
        most_held_out = max((splits[side.row] for side in sides), key=SPLITS.index)
        found = list[tuple[float, Sampler, int, Hole]]()
        for change in commit.changes:
            if change.after and splits[change.after.row] == most_held_out:
                files, number = _as_edited(commit, change, splits[commit.row])
                sampler = Sampler(repo, files, self._editor, self.budget, self.context)
                found += ((chance.random(), sampler, number, hole) for hole in _added(change))
        for _, sampler, number, hole in sorted(found, key=lambda own: own[0]):
            for sample in sampler.of_hole(number, hole, chance):
                language = sampler.files[number].language
                parents = [commit.row, *sample.parents]
                yield Made(sample.text, parents, {**sample.columns, "language": language})


def holes_in(commit: Commit, budget: int) -> Iterator[Hole]:
    """Those that are likely to be short enough, for a count that makes no sample."""
    most = BYTES_PER_TOKEN * shares_of(budget)[1]
    holes = (hole for change in commit.changes for hole in _added(change))
    return (hole for hole in holes if hole.end - hole.start <= most)


def _added(change: Change) -> Iterator[Hole]:
    if after := change.after:
        old = as_typed(change.before.text) if change.before else ""
        yield from Holes(as_typed(after.text), after.language).added_to(old)


def _as_edited(commit: Commit, change: Change, split: str) -> tuple[list[File], int]:
    """The commit's files with only this change made, and the changed file's place among them."""
    others = (other.before for other in commit.changes if other is not change)
    revisions: list[Revision] = [*filter(None, [*others, *commit.neighbours, change.after])]
    by_path = {own.path: own for own in revisions}
    paths = sorted(by_path)
    files = [
        File(own.row, own.path, own.language, as_typed(own.text), split)
        for own in map(by_path.__getitem__, paths)
    ]
    return files, paths.index(revisions[-1].path)


def _splits(table: pa.Table) -> list[str]:
    return [SPLITS[number] for number in splits_of(table).tolist()]


def _result(
    table: pa.Table, made: Sequence[Made], drops: Mapping[int, Drop], others: int = 0
) -> Result:
    columns = {name: pa.nulls(len(table), type) for name, type in COLUMNS.items()}
    counts = Counter(f"{sample.columns['hole']} holes" for sample in made)
    counts += Counter({"documents that are no files and stay whole": others})
    made = [own._replace(columns={KIND: CompleteOptions.kind, **own.columns}) for own in made]
    return Result(columns | {KIND: kinds(table)}, drops, counts=counts, made=made)

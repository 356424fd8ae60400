"""What `score` and `generate` share: a new column, the rows that they skip, and a sample."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from codemill import Context, GlobalStage, Partition
from codemill.documents import CHANGES, is_carried
from codemill_stages._shared.commits import apart
from codemill_stages._shared.running_sums import Rows, running_sums

#: No `chance` is as large.
EVERY = 2**64


def not_taken(name: str) -> str:
    if not name or not is_carried(name.lstrip("_")):
        raise ValueError(f"codemill has a column {name!r} of its own. Choose another name")
    return name


NewColumn = Annotated[str, AfterValidator(not_taken)]


class Judge(GlobalStage):
    """Judges files. Commits and revisions get none of its columns, and `select` knows that."""

    may_read: ClassVar[tuple[str, ...]] = (CHANGES,)

    @abstractmethod
    def judge(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        """`run`, for the partitions of files."""

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        return apart(partitions, partial(self.judge, context=context))


def cutoffs(senders: Sequence[Rows], cap: int, most_rows: int, context: Context) -> dict[int, int]:
    """For each group that exceeds `cap`, the `chance` of the first document that does not fit.

    A sender's rows have a `number`, a `group`, a `size` and a `chance`.
    """
    with running_sums(senders, ["chance"], most_rows, context) as sums:
        found = context.call(partial(_crossing, rows, cap) for rows in sums)
    return {group: chance for own in found for group, chance in own}


def _crossing(rows: Rows, cap: int) -> list[tuple[int, int]]:
    found = []
    for table in rows():
        before, sizes = table["before"].to_numpy(), table["size"].to_numpy()
        crossing = table.filter((before <= cap) & (before + sizes > cap))
        found += [(row["group"], row["chance"]) for row in crossing.to_pylist()]
    return found

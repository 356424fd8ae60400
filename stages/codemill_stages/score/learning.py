"""Draws the documents that a scorer learns from, fits it, and tries it on others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from codemill import Batch, Bucket, CodemillError, Context, Partition, UsageError
from codemill.dataset import is_number
from codemill.documents import column_or_nulls
from codemill.toolkit import chances, draw, label_keys, unchunked
from codemill_stages._shared.judging import EVERY, cutoffs
from codemill_stages._shared.sampling import are_of_source, splits_of
from codemill_stages.score.linear import Scorer, features_in

_HELD_OUT = 5  # one repository in so many
_FEWEST = 4  # documents with a label
_ROW_BYTES = 200
_WEAK = 0.6  # an AUC, where chance gives 0.5


@dataclass(frozen=True)
class Lesson:
    """What to learn: which documents are of the source `like`, or else the column `learn`."""

    like: str | None
    learn: str | None
    sample_size: int
    seed: int

    @property
    def columns(self) -> list[str]:
        return ["id", "repo", "size", "split", self.learn or "source"]

    def labelled(self, table: pa.Table) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """Each document's label, or NaN if it must not teach, and its group.

        The groups share the sample equally.
        """
        labels = self._labels(table).cast(pa.float64(), safe=False)
        groups = np.asarray(labels, np.uint8) if self.like else np.zeros(len(table), np.uint8)
        return np.where(splits_of(table) == 0, labels.fill_null(np.nan), np.nan), groups

    def _labels(self, table: pa.Table) -> pa.ChunkedArray:
        if self.like:
            return are_of_source(table["source"], self.like)
        column = column_or_nulls(table, self.learn or "")
        if not (is_number(column.type) or column.type in (pa.bool_(), pa.null())):
            raise UsageError(
                f"score learns from numbers or truth values, and {self.learn} is of {column.type}. "
                "If generate writes it, give that a `json_schema`."
            )
        return column

    def learned(self, partitions: Sequence[Partition], context: Context) -> tuple[bytes, Any]:
        """The stored form of the scorer, and facts about it."""
        batches, cap = context.batches(partitions), self.sample_size // (2 if self.like else 1)
        sizes = [partial(self._sized, batch, cap) for batch in batches]
        limits = cutoffs(sizes, cap, sum(map(len, partitions)), context)
        (bucket,) = context.shuffle((partial(self._drawn, own, limits) for own in batches), 1)
        return context.call([partial(self._fit, bucket)])[0]

    def _sized(self, batch: Batch, cap: int) -> Iterator[pa.Table]:
        for table in batch.tables(self.columns):
            labels, groups = self.labelled(table)
            sizes = np.minimum(table["size"].to_numpy() + _ROW_BYTES, cap // 100 + 1)
            columns = {"size": sizes, "group": groups, "chance": chances(table, self.seed, "score")}
            yield pa.table({"number": table["number"], **columns}).filter(np.isfinite(labels))

    def _drawn(self, batch: Batch, limits: Mapping[int, int]) -> Iterator[pa.Table]:
        for partition in batch.partitions:
            table = partition.read(self.columns)
            (labels, groups), chance = self.labelled(table), chances(table, self.seed, "score")
            below = [(groups == own) & (chance < limits.get(own, EVERY)) for own in (0, 1)]
            if (chosen := (below[0] | below[1]) & np.isfinite(labels)).any():
                repos = draw(label_keys(table["repo"]), self.seed, "score")
                columns = {"label": labels, "group": groups, "chance": chance, "repo": repos}
                rows = pa.table(columns | {"key": np.zeros(len(table), np.uint8)}).filter(chosen)
                features = features_in(partition.read(["text", "language"]).filter(chosen))
                yield rows.append_column("features", pa.chunked_array(features))

    def _fit(self, bucket: Bucket) -> tuple[bytes, dict[str, Any]]:
        rows = bucket.read().sort_by("chance") if len(bucket) else pa.table({"label": []})
        self._check(labels := rows["label"].to_numpy())
        documents, logistic = unchunked(rows["features"]), bool(np.isin(labels, (0, 1)).all())
        facts: dict[str, Any] = {"learned from": len(rows)}
        facts |= {"examples": int(labels.sum())} if self.like else {}
        held, notes = _held_out(rows)
        is_good = labels > (line := 0.5 if logistic else labels.mean())
        if len({*is_good[held]}) == len({*is_good[~held]}) == 2:
            trial = Scorer.fit(documents.filter(~held), labels[~held], logistic=logistic)
            found = _measures(trial.scores(documents.filter(held)), labels[held], line, logistic)
            facts["held out"] = {"documents": int(held.sum()), **found}
            if found["AUC"] < _WEAK:
                notes.append("on held-out documents, the scorer is hardly better than chance")
        else:
            notes = ["the labels are too few or too alike to measure the scorer's accuracy"]
        scorer = Scorer.fit(documents, labels, logistic=logistic)
        return scorer.to_bytes(), facts | ({"notes": notes} if notes else {})

    def _check(self, labels: NDArray[np.float64]) -> None:
        if self.like and not labels.any():
            raise CodemillError(
                f"no document of a source called {self.like!r} reaches score. Add your examples to "
                f"`sources` as {{path: FOLDER, name: {self.like}}}, and let no stage drop or hold "
                "out all of them."
            )
        if self.like and labels.all():
            raise CodemillError(
                f"score has nothing to tell {self.like!r} from. Add the corpus to `sources`."
            )
        if len(labels) < _FEWEST:
            raise CodemillError(
                f"score needs {_FEWEST} training documents with a label, and has {len(labels)}. "
                "Label more documents."
            )
        if labels.min() == labels.max():
            raise CodemillError(
                f"score has nothing to learn, since every {self.learn} is {labels[0]:g}. If "
                "generate writes it, change the prompt or take a larger model."
            )


def _held_out(rows: pa.Table) -> tuple[NDArray[np.bool_], list[str]]:
    """A fifth of each group's repositories, or of its files if it has only one."""
    groups, repos = rows["group"].to_numpy(), rows["repo"].to_numpy()
    held, notes = np.zeros(len(rows), bool), []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        distinct, places = np.unique(repos[members], return_inverse=True)
        if len(distinct) == 1:
            places = np.arange(len(members))
            notes = ["files are held out of a lone repository, which overstates the accuracy"]
        held[members] = places % _HELD_OUT == 0
    return held, notes


def _measures(
    scores: NDArray[Any], labels: NDArray[Any], line: float, logistic: bool
) -> dict[str, float]:
    """Good documents have a label above `line`. They weigh as much as all the others."""
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    found = {
        "accuracy": balanced_accuracy_score(labels > line, scores > line),
        "AUC": roc_auc_score(labels > line, scores),
    }
    found |= {} if logistic else {"mean error": np.abs(scores - labels).mean()}
    return {name: round(float(value), 3) for name, value in found.items()}

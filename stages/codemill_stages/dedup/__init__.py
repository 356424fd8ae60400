"""The `dedup` stage: exact duplicates by hash, then near ones by MinHash and exact Jaccard.

The main process only divides the work into rounds of tasks, and joins their verdicts.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo

from codemill import Context, Dataset, GlobalStage, Partition, Stage, UsageError, open_dataset
from codemill.dataset import need_text
from codemill.options import beside_recipe
from codemill.toolkit import digest, is_url, starts
from codemill_stages._shared import shingles
from codemill_stages.dedup import minhash, shuffle, verdicts
from codemill_stages.dedup.earlier import earlier_copies
from codemill_stages.dedup.exact import exact_copies
from codemill_stages.dedup.index import Scheme
from codemill_stages.dedup.near import Likeness, near_copies


def _located(value: Any, info: ValidationInfo) -> Any:
    """One version or several, each as a URL or as a path from the recipe."""
    if isinstance(value, list | tuple):
        places = [fspath(it) if isinstance(it, PathLike) else it for it in value]
        return [
            beside_recipe(it, info) if isinstance(it, str) and not is_url(it) else it
            for it in places
        ]
    return _located([value], info) if isinstance(value, str | PathLike) else value


class Dedup(GlobalStage):
    """Remove copies and near-copies. The one from the earlier source, then path, stays."""

    reads: ClassVar = (
        *("id", "source", "repo", "path", "text_sha256", "source_sha256"),
        *shingles.COLUMNS,
    )

    near: bool = Field(True, description="Off removes exact copies only.")
    threshold: float = Field(
        0.7, ge=0.3, le=1, description="The Jaccard similarity of a near-copy."
    )
    ngram: int = Field(5, ge=1, le=50, description="Tokens in a shingle.")
    against: Annotated[tuple[str, ...], BeforeValidator(_located)] = Field(
        (),
        description="Earlier versions, such as `out/v1`, whose documents count as already kept.",
    )

    _earlier: Sequence[Dataset] = PrivateAttr(())
    #: Those that were given as the latest of an output folder, and not by a name or an id.
    _latest: Sequence[Dataset] = PrivateAttr(())
    _is_redacted: bool = PrivateAttr(False)

    def bind(self, earlier: Sequence[Stage]) -> Self:
        """Pin the versions, so that a rebuild finds the same ones wherever `latest` has moved."""
        given = {place: open_dataset(place) for place in self.against}
        versions = list({it.version: it for it in given.values()}.values())
        for dataset in versions:
            need_text(dataset)
        bound = self.model_copy(update={"against": tuple(str(it.location) for it in versions)})
        bound._earlier = versions
        bound._latest = [
            it
            for place, it in given.items()
            if place.rstrip("/").removesuffix("/latest") == str(it.location.parent)
        ]
        bound._is_redacted = any(stage.name == "redact" for stage in earlier)
        return bound

    def local_paths(self) -> Sequence[str]:
        return self.against

    def input_digests(self) -> Mapping[str, str]:
        return {"against": digest([it.version for it in self._earlier])} if self.against else {}

    def depends_on(self) -> Any:
        return bool(self.against) and self._is_redacted  # for the notes

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        self._check_not_own(context.own_folders)
        sign = minhash.Signature(ngram=self.ngram)
        signed = context.map(sign, partitions) if self.near else partitions
        batches = shuffle.batches(signed, context.workers)
        surveyed = context.call(partial(_survey, it.partitions) for it in batches)
        sources = pc.unique(pa.concat_arrays([it for it, _ in surveyed]))
        left, found = np.arange(starts(partitions)[-1]), {}

        scheme = Scheme(self.ngram, minhash.band_width(self.threshold) if self.near else None)
        for dataset in self._earlier:
            own = shuffle.holding(batches, left)
            found[dataset.version] = earlier_copies(own, dataset, scheme, self.threshold, context)
            left = verdicts.left(left, found[dataset.version])
        if found:
            context.record(against={version: len(it) for version, it in found.items()})
        if notes := list(self._caveats()):
            context.record(notes=notes)

        copies = exact_copies(shuffle.holding(batches, left), sources, context)
        if self.near:
            distinct = shuffle.holding(batches, verdicts.left(left, copies))
            near = near_copies(distinct, Likeness(self.threshold, self.ngram), sources, context)
            copies = verdicts.handed_on(copies, near)
        first_ids = [id for _, ids in surveyed for id in ids]
        every = verdicts.joined([*found.values(), copies])
        return verdicts.with_drops(partitions, first_ids, every, context)

    def _check_not_own(self, folders: Sequence[object]) -> None:
        for dataset in self._latest:
            if dataset.location.parent.resolve() in folders:
                raise UsageError(
                    f"dedup is against the latest version in {dataset.location.parent}, where this "
                    "run writes. A rerun would meet its own result, and drop everything. Name the "
                    f"versions, as in `against: [{dataset.location}]`."
                )

    def _caveats(self) -> Iterator[str]:
        listed = {it.version for it in self._earlier}
        for dataset in self._earlier:
            facts = {it["name"]: it["facts"] for it in dataset.manifest["stages"]}
            version = f"version {dataset.version}"
            if missing := sorted(facts.get(self.name, {}).get("against", {}).keys() - listed):
                yield (
                    f"{version} lacks the documents of {', '.join(missing)}, which it was made "
                    "against. Add that to `against` to keep their copies out here too"
                )
            if self.near and "redact" in facts and not self._is_redacted:
                yield (
                    f"{version} is redacted and these documents are not yet, so a near-copy with "
                    "many secrets may be missed. Put `redact` before `dedup`"
                )
            if self.near and dataset.manifest.get("loss_ranges"):
                yield (
                    f"{version} has conversations as its chat template wrote them, so a copy "
                    "of a short one may be missed"
                )


def _survey(partitions: Sequence[Partition]) -> tuple[pa.Array, list[str]]:
    """Their sources in order of appearance, and the first id of each."""
    tables = [it.read(["source", "id"]) for it in partitions]
    return pc.unique(pa.concat_tables(tables)["source"]), [it["id"][0].as_py() for it in tables]

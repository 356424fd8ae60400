"""The `dedup` stage: exact duplicates by hash, then near ones by MinHash and exact Jaccard.

Workers do all the work, in rounds that `homes.py` describes. The main process only starts them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationInfo

from codemill import Context, Dataset, GlobalStage, Partition, Stage, UsageError, open_dataset
from codemill.dataset import facts_of, has_loss_ranges, need_text
from codemill.documents import CHANGES, DATE, LATER, REVISION
from codemill.loading import InputStage
from codemill.options import Several, beside_recipe
from codemill.syntax import identity_digest
from codemill.toolkit import LATEST, Sender, digest, is_url
from codemill_stages._shared.commits import COMMIT_READS, apart, has_commits
from codemill_stages._shared.plan import tokenizer_plan
from codemill_stages.dedup import samples
from codemill_stages.dedup.commits import without_copied_commits
from codemill_stages.dedup.earlier import Earlier
from codemill_stages.dedup.exact import exact_copies, with_copies
from codemill_stages.dedup.homes import Homes, Sent
from codemill_stages.dedup.index import Index
from codemill_stages.dedup.minhash import Signature, band_count
from codemill_stages.dedup.near import first_state, near_copies
from codemill_stages.dedup.similarity import as_drops

_NOT_AGAINST = (
    "commits are not compared with earlier versions. `history: {since: DATE}` leaves out old ones"
)


def _located(place: str, info: ValidationInfo) -> str:
    return place if is_url(place) else beside_recipe(place, info)


def _as_text(place: Any) -> Any:
    return fspath(place) if isinstance(place, PathLike) else place


def _versions(matches: Sender) -> Counter[str]:
    return Counter(version for table in matches() for version in table["version"].to_pylist())


#: A URL, or a path from the recipe.
_Version = Annotated[str, BeforeValidator(_as_text), AfterValidator(_located)]


class Dedup(GlobalStage):
    """Remove copies and near-copies. The one from the earlier source, then path, stays."""

    reads: ClassVar = ("id", "source", "repo", "text_sha256", "source_sha256", *samples.COLUMNS)
    may_read: ClassVar = (CHANGES, REVISION, LATER)

    near: bool = Field(True, description="Off removes exact copies only.")
    threshold: float = Field(
        0.7, ge=0.3, le=1, description="The Jaccard similarity of a near-copy."
    )
    ngram: int = Field(5, ge=1, le=50, description="Tokens in a shingle.")
    against: Annotated[Several[_Version], BeforeValidator(_as_text)] = Field(
        (),
        description="Earlier versions, such as `out/v1`, whose documents count as already kept.",
    )

    _earlier: Sequence[Dataset] = PrivateAttr(())
    #: Those that were given as the latest of an output folder, and not by a name or an id.
    _latest: Sequence[Dataset] = PrivateAttr(())
    _is_redacted: bool = PrivateAttr(False)
    #: With opt-outs, the ledger names no earlier document, as its repository may be one of them.
    _has_opt_outs: bool = PrivateAttr(False)
    _has_history: bool = PrivateAttr(False)

    def bind(self, earlier: Sequence[Stage]) -> Self:
        """Pin the versions, so that a rebuild finds the same ones wherever `latest` has moved."""
        given = {place: open_dataset(place) for place in self.against}
        versions = list({dataset.version: dataset for dataset in given.values()}.values())
        for dataset in versions:
            need_text(dataset)
        bound = self.model_copy(
            update={"against": tuple(str(dataset.location) for dataset in versions)}
        )
        bound._earlier = versions
        bound._latest = [
            dataset
            for place, dataset in given.items()
            if place.rstrip("/").removesuffix(f"/{LATEST}") == str(dataset.location.parent)
        ]
        bound._is_redacted = any(stage.name == "redact" for stage in earlier)
        bound._has_opt_outs = any(
            isinstance(own, InputStage) and own.has_opt_outs for own in earlier
        )
        bound._has_history = tokenizer_plan(earlier).has_history
        return bound

    def also_reads(self) -> Sequence[str]:
        return (*COMMIT_READS, DATE) if self._has_history else ()

    def local_paths(self) -> Sequence[str]:
        return self.against

    def input_digests(self) -> Mapping[str, str]:
        versions = [dataset.version for dataset in self._earlier]
        return {"against": digest(versions)} if self.against else {}

    def depends_on(self) -> Any:
        return [identity_digest(), self.against and [self._is_redacted, self._has_opt_outs]]

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        self._check_not_own(context.own_folders)
        skips_commits = bool(self.against) and any(map(has_commits, partitions))
        if notes := [*self._caveats(), *[_NOT_AGAINST] * skips_commits]:
            context.record(notes=notes)
        on_files = partial(self._of_files, context=context)
        return apart(partitions, on_files, partial(without_copied_commits, context=context))

    def _of_files(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        whole = any(has_loss_ranges(dataset.manifest) for dataset in self._earlier)
        bands = band_count(self.threshold)
        signature = Signature(ngram=self.ngram, bands=bands, whole=whole) if self.near else None
        signed = context.map(signature, partitions) if signature else partitions

        exact = exact_copies(homes := Homes(signed, bands, context))
        state = [first_state(homes, exact, self.ngram)] if self.near else []
        matches: list[Sent] = []
        for dataset in self._earlier:
            earlier = Earlier(dataset.version, self.ngram, self.threshold)
            index = Index.of(dataset, signature, context)
            matches.append(earlier.copies(homes, index, [exact, *matches], *state))
        if self.near:
            matches += near_copies(homes, state[0], matches, self.threshold)
        senders = list(with_copies(homes, exact, matches))
        if self._earlier:
            counts = sum(context.call(partial(_versions, own) for own in senders), Counter[str]())
            context.record(against={own.version: counts[own.version] for own in self._earlier})
        return context.join(signed, senders, partial(as_drops, not self._has_opt_outs))

    def _check_not_own(self, folders: Sequence[object]) -> None:
        for dataset in self._latest:
            if dataset.location.parent.resolve() in folders:
                raise UsageError(
                    f"dedup is against the latest version in {dataset.location.parent}, where this "
                    "run writes. A rerun would meet its own result, and drop everything. Name the "
                    f"versions, as in `against: [{dataset.location}]`."
                )

    def _caveats(self) -> Iterator[str]:
        listed = {dataset.version for dataset in self._earlier}
        for dataset in self._earlier:
            runs = facts_of(dataset.manifest, self.name)
            against = {name for facts in runs for name in facts.get("against", ())}
            version = f"version {dataset.version}"
            if missing := sorted(against - listed):
                yield (
                    f"{version} lacks the documents of {', '.join(missing)}, which it was made "
                    "against. Add that to `against` to keep their copies out here too"
                )
            if self.near and facts_of(dataset.manifest, "redact") and not self._is_redacted:
                yield (
                    f"{version} is redacted and these documents are not yet, so a near-copy with "
                    "many secrets may be missed. Put `redact` before `dedup`"
                )
            if self.near and has_loss_ranges(dataset.manifest):
                yield (
                    f"{version} has conversations as its chat template wrote them, so a copy "
                    "of a short one may be missed"
                )

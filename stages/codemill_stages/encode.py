"""The `encode` stage: documents to ids."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, InstanceOf, PrivateAttr, ValidationInfo, field_validator

from codemill import Artifact, Context, GlobalStage, MapStage, Partition, Result, Stage, UsageError
from codemill.dataset import dtype_for
from codemill.options import EDITION, Edition, beside_recipe
from codemill.syntax import Rules
from codemill.tokenizer import (
    BOS,
    CODE,
    EOS,
    FILE_SEP,
    FIM,
    REPO_NAME,
    STREAM_MAY_READ,
    STREAM_READS,
    UNK,
    AnnotatedText,
    Codec,
    Ids,
    Needs,
    Use,
    Vocabulary,
    annotated,
    describe,
    extended,
    is_hub_id,
    left_plain,
    load,
    pinned,
    require,
    widened,
    with_path_comments,
)
from codemill.toolkit import Ints, latest_count, sha256
from codemill_stages._shared import sampling
from codemill_stages._shared.annotations import asked_for, rules_of, survey
from codemill_stages.fim import Fim

_WRITES = ("ids", "tokens", "text_bytes", "text_sha256", "file_start", "loss_start")


class Encode(GlobalStage):
    """Turn documents into ids, with the trained tokenizer or an existing one."""

    reads: ClassVar = ("repo", "path", "text_sha256", *STREAM_READS)
    may_read: ClassVar = STREAM_MAY_READ
    writes: ClassVar = _WRITES
    uses: ClassVar = ("tokenizer",)
    publishes: ClassVar = ("tokenizer",)
    libraries: ClassVar = ("tokenizers", "fastokens")

    tokenizer: str | None = Field(
        None,
        description="A dataset, folder, file or Hub id (`name@revision` pins it), with no `train`.",
    )
    extend: bool | Literal["used"] = Field(
        False, description="Append all control tokens that it lacks, or those `used`. Its ids stay."
    )
    roles: dict[str, str] = Field({}, description="Its own tokens for roles: `{eos: <END>}`.")
    repo_context: bool = Field(
        False, description="Name repository and path, and keep each repository's files together."
    )
    engine: Literal["fast", "reference"] = Field(
        "fast", description="`fast` falls back to `tokenizers` where it cannot serve."
    )
    edition: Edition = EDITION

    #: The existing tokenizer as it was loaded, and as the recipe needs it.
    _original: Vocabulary | None = PrivateAttr(None)
    _given: Vocabulary | None = PrivateAttr(None)
    _spm: bool = PrivateAttr(False)
    _fim: bool = PrivateAttr(False)
    _vocab_size: int | None = PrivateAttr(None)

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _local_or_hub(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and is_hub_id(value, Path(beside_recipe(".", info))):
            return value
        return beside_recipe(fspath(value), info) if isinstance(value, str | PathLike) else value

    @property
    def vocab_size(self) -> int | None:
        """The number of ids, as far as that is known before the run."""
        return self._vocab_size

    @property
    def given_rules(self) -> Rules | None:
        """What `tag` and `indent` must go by, if the tokenizer exists already."""
        if self._original and self.extend:
            return widened(self._original, rules_of(self.edition))
        return self._original.rules if self._original else None

    def depends_on(self) -> Any:
        rules = self.given_rules
        return rules and [rules.descriptions, list(rules_of(self.edition).descriptions)]

    def bind(self, earlier: Sequence[Stage]) -> Self:
        trainers = [
            it for it in earlier if isinstance(it, GlobalStage) and "tokenizer" in it.publishes
        ]
        if bool(trainers) == bool(self.tokenizer):
            problem = "and not both" if trainers else "and has neither"
            raise UsageError(f"encode needs either `train` before it or a `tokenizer`, {problem}.")
        bound = self.model_copy()
        if self.tokenizer:
            original = load(self.tokenizer, roles=self.roles)
            bound = self.model_copy(update={"tokenizer": pinned(self.tokenizer)})
            bound._fim = any("fim" in stage.writes for stage in earlier)
            bound._spm = any(isinstance(it, Fim) and it.rate and it.spm_rate for it in earlier)
            bound._original, bound._given = original, bound._fitted(original, asked_for(earlier))
            bound._vocab_size = bound._given.size
        elif self.extend or self.roles:
            raise UsageError("`extend` and `roles` are for an existing tokenizer. Remove them.")
        else:
            bound._vocab_size = getattr(trainers[-1], "vocab_size", None)
        return bound

    def _fitted(self, vocabulary: Vocabulary, asked: dict[str, Any]) -> Vocabulary:
        needed = [EOS, *(FIM if self._fim else ())]
        vocabulary = with_path_comments(vocabulary, self.repo_context and self.extend is not True)
        if self.repo_context:
            in_comments = vocabulary.settings.layout.path_in_comment
            needed += (BOS,) if in_comments else (REPO_NAME, FILE_SEP)
        if self.extend:
            only = needed if self.extend == "used" else None
            vocabulary = extended(vocabulary, **asked, only=only)
        settings = vocabulary.settings
        if asked["indent"] and settings.indent and not vocabulary.byte_level:
            asked["indent"] = settings.indent  # words do not merge, whatever the mode
        for name, value in asked.items():
            if (own := getattr(settings, name)) != value:
                raise UsageError(
                    f"the tokenizer was made for {name} = {own or None!r}, and the recipe has "
                    f"{value or None!r}. Make the tag and indent stages agree with it, "
                    "or add `extend: true`."
                )
        require(vocabulary, needed)
        return vocabulary

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self._given.digest} if self._given else {}

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        if self._original and (given := self._given):
            corpus = survey(partitions, context)
            if self.extend:
                given = self._grown(given, corpus)
            context.publish("tokenizer", given.essential_files())
            uses = {"fim": self._fim, "spm": self._spm, "repos": self.repo_context}
            if notes := [*describe(self._original, given, **uses), *left_plain(given, corpus)]:
                context.record(notes=notes)
        step = EncodeWithContext if self.repo_context else EncodeDocuments
        tokenizer = context.artifact("tokenizer")
        encoded = context.map(step(tokenizer=tokenizer, fast=self.engine == "fast"), partitions)
        if unknown := latest_count(encoded, "unknown"):
            tokens = int(sampling.numbers(encoded, "tokens").sum())
            context.record(unknown_rate=round(unknown / tokens, 4))
        return encoded

    def _grown(self, vocabulary: Vocabulary, corpus: Iterable[Use]) -> Vocabulary:
        """With what only the data can say that it needs, for its samples and its languages."""
        own = vocabulary.settings
        detects = bool(own.indent) and not own.indent_unit
        needs = Needs.of(corpus, self.given_rules or Rules(), own.tags, detects_units=detects)
        if not (needs.controls or needs.rules.descriptions):
            return vocabulary
        only = needs.controls if self.extend == "used" else None
        made_for, shared = (own.tags, own.indent, own.indent_unit), bool(needs.shared)
        return extended(vocabulary, *made_for, only=only, shared=shared, rules=needs.rules)


class EncodeDocuments(MapStage):
    reads: ClassVar[tuple[str, ...]] = ("text_sha256", *STREAM_READS)
    may_read: ClassVar = STREAM_MAY_READ
    writes: ClassVar = _WRITES
    libraries: ClassVar = Encode.libraries

    tokenizer: InstanceOf[Artifact]
    fast: bool

    _codec: Codec = PrivateAttr()

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self.tokenizer.digest}

    def setup(self) -> None:
        self._codec = Codec(Vocabulary.from_files(self.tokenizer.read()), fast=self.fast)

    def apply(self, table: pa.Table) -> Result:
        codec = self._codec
        vocabulary, controls = codec.vocabulary, codec.vocabulary.controls
        docs = annotated(table)
        ids, offsets = codec.encode(docs, check=True)
        hashes, notes, unknown = table["text_sha256"], {}, 0
        if vocabulary.loss:
            hashes = [sha256(codec.decode(row).encode()) for row in np.split(ids, offsets[1:-1])]
            pairs = zip(hashes, table["text_sha256"].to_pylist(), strict=True)
            notes = {
                row: "the tokenizer loses some of it" for row, (a, b) in enumerate(pairs) if a != b
            }
            unknown = int(np.count_nonzero(ids == controls.get(UNK, -1)))
        if "path" not in self.reads:
            file_starts = np.zeros(len(table), np.int64)
        elif vocabulary.settings.layout.path_in_comment:
            file_starts = np.array([_may_be_followed(doc) for doc in docs], np.int64)  # past BOS
        else:
            file_starts = _position(ids, offsets, controls[FILE_SEP])
        code = controls[CODE] if table["prompt"].null_count < len(table) else None
        columns = {
            "ids": pa.LargeListArray.from_arrays(offsets, ids.astype(dtype_for(vocabulary.size))),
            "tokens": np.diff(offsets),
            "text_bytes": pc.binary_length(table["text"]),
            "text_sha256": hashes,
            "file_start": file_starts,
            "loss_start": _position(ids, offsets, code, after=True),
        }
        return Result(columns, notes=notes, counts={"lossy": len(notes), "unknown": unknown})


class EncodeWithContext(EncodeDocuments):
    """Each file is encoded as a repository of one. `shard` trims what the files of one share."""

    reads: ClassVar = ("repo", "path", *EncodeDocuments.reads)


def _may_be_followed(doc: AnnotatedText) -> bool:
    """Whether the next file's comment can come right after it, with no token between."""
    return doc.prompt is None and not doc.fim and doc.source.endswith(b"\n")


def _position(ids: Ids, offsets: Ints, control: int | None, *, after: bool = False) -> Ints:
    """Where a control token stands in each document, or 0."""
    positions = np.zeros(len(offsets) - 1, np.int64)
    if control is not None:
        found = np.flatnonzero(ids == control)
        owners = np.searchsorted(offsets, found, side="right") - 1
        positions[owners] = found - offsets[owners] + after
    return positions

"""The `encode` stage: documents to ids."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, InstanceOf, PrivateAttr, ValidationInfo, field_validator

from codemill import Artifact, Context, GlobalStage, MapStage, Partition, Result, Stage, UsageError
from codemill.dataset import dtype_for
from codemill.options import beside_recipe
from codemill.tokenizer import (
    CODE,
    EOS,
    FILE_SEP,
    FIM,
    REPO_NAME,
    STREAM_MAY_READ,
    STREAM_READS,
    UNK,
    Codec,
    Ids,
    Vocabulary,
    annotated,
    extended,
    is_hub_id,
    load,
    pinned,
)
from codemill.toolkit import Ints, latest_count, sha256
from codemill_stages._shared import sampling
from codemill_stages._shared.annotations import asked_for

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
    extend: bool = Field(False, description="Append codemill's control tokens to it. Its ids stay.")
    roles: dict[str, str] = Field({}, description="Its own tokens for roles: `{eos: <END>}`.")
    repo_context: bool = Field(
        False, description="Name repository and path, and keep each repository's files together."
    )
    engine: Literal["fast", "reference"] = Field(
        "fast", description="`fast` falls back to `tokenizers` where it cannot serve."
    )

    _given: Vocabulary | None = PrivateAttr(None)
    _vocab_size: int | None = PrivateAttr(None)

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _local_or_hub(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and is_hub_id(value, Path(beside_recipe(".", info))):
            return value
        return beside_recipe(fspath(value), info) if isinstance(value, str | PathLike) else value

    @property
    def vocab_size(self) -> int | None:
        """At most this many ids, if that is known before the run."""
        return self._vocab_size

    def bind(self, earlier: Sequence[Stage]) -> Self:
        trainers = [
            it for it in earlier if isinstance(it, GlobalStage) and "tokenizer" in it.publishes
        ]
        if bool(trainers) == bool(self.tokenizer):
            problem = "and not both" if trainers else "and has neither"
            raise UsageError(f"encode needs either `train` before it or a `tokenizer`, {problem}.")
        bound = self.model_copy()
        if self.tokenizer:
            given = self._load(self.tokenizer, earlier)
            bound = self.model_copy(update={"tokenizer": pinned(self.tokenizer)})
            bound._given, bound._vocab_size = given, given.size
        elif self.extend or self.roles:
            raise UsageError("`extend` and `roles` are for an existing tokenizer. Remove them.")
        else:
            bound._vocab_size = getattr(trainers[-1], "vocab_size", None)
        return bound

    def _load(self, location: str, earlier: Sequence[Stage]) -> Vocabulary:
        vocabulary, asked = load(location, roles=self.roles), asked_for(earlier)
        if self.extend:
            vocabulary = extended(vocabulary, **asked)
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
        needed = [EOS, *((REPO_NAME, FILE_SEP) if self.repo_context else ())]
        needed += FIM if any("fim" in stage.writes for stage in earlier) else ()
        for name in needed:
            vocabulary.controls[name]  # raises if it lacks one
        return vocabulary

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self._given.digest} if self._given else {}

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        if self._given:
            context.publish("tokenizer", self._given.essential_files())
        step = EncodeWithContext if self.repo_context else EncodeDocuments
        tokenizer = context.artifact("tokenizer")
        encoded = context.map(step(tokenizer=tokenizer, fast=self.engine == "fast"), partitions)
        if unknown := latest_count(encoded, "unknown"):
            tokens = int(sampling.numbers(encoded, "tokens").sum())
            context.record(unknown_rate=round(unknown / tokens, 4))
        return encoded


#: A worker builds a tokenizer once, and keeps the latest.
_codecs: dict[tuple[str, bool], Codec] = {}


class EncodeDocuments(MapStage):
    reads: ClassVar[tuple[str, ...]] = ("text_sha256", *STREAM_READS)
    may_read: ClassVar = STREAM_MAY_READ
    writes: ClassVar = _WRITES
    libraries: ClassVar = Encode.libraries

    tokenizer: InstanceOf[Artifact]
    fast: bool

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self.tokenizer.digest}

    def _codec(self) -> Codec:
        if (key := (self.tokenizer.digest, self.fast)) not in _codecs:
            _codecs.clear()
            _codecs[key] = Codec(Vocabulary.from_files(self.tokenizer.read()), fast=self.fast)
        return _codecs[key]

    def apply(self, table: pa.Table) -> Result:
        codec = self._codec()
        vocabulary, controls = codec.vocabulary, codec.vocabulary.controls
        ids, offsets = codec.encode(annotated(table), check=True)
        hashes, notes, unknown = table["text_sha256"], {}, 0
        if vocabulary.loss:
            hashes = [sha256(codec.decode(row).encode()) for row in np.split(ids, offsets[1:-1])]
            pairs = zip(hashes, table["text_sha256"].to_pylist(), strict=True)
            notes = {
                row: "the tokenizer loses some of it" for row, (a, b) in enumerate(pairs) if a != b
            }
            unknown = int(np.count_nonzero(ids == controls.get(UNK, -1)))
        file_sep = controls[FILE_SEP] if "path" in self.reads else None
        code = controls[CODE] if table["prompt"].null_count < len(table) else None
        columns = {
            "ids": pa.LargeListArray.from_arrays(offsets, ids.astype(dtype_for(vocabulary.size))),
            "tokens": np.diff(offsets),
            "text_bytes": pc.binary_length(table["text"]),
            "text_sha256": hashes,
            "file_start": _position(ids, offsets, file_sep),
            "loss_start": _position(ids, offsets, code, after=True),
        }
        return Result(columns, notes=notes, counts={"lossy": len(notes), "unknown": unknown})


class EncodeWithContext(EncodeDocuments):
    """Each file is encoded as a repository of one. `shard` trims what the files of one share."""

    reads: ClassVar = ("repo", "path", *EncodeDocuments.reads)


def _position(ids: Ids, offsets: Ints, control: int | None, *, after: bool = False) -> Ints:
    """Where a control token stands in each document, or 0."""
    positions = np.zeros(len(offsets) - 1, np.int64)
    if control is not None:
        found = np.flatnonzero(ids == control)
        owners = np.searchsorted(offsets, found, side="right") - 1
        positions[owners] = found - offsets[owners] + after
    return positions

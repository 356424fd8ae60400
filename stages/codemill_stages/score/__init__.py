"""The `score` stage: a learned scorer's or a classifier's opinion of each document, as a column."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from codemill import (
    CodemillError,
    Context,
    Location,
    MapStage,
    Partition,
    Result,
    Stage,
    UsageError,
)
from codemill.options import Amount, Seed
from codemill.syntax import known_language
from codemill.tokenizer import hub_id_or_path
from codemill.toolkit import digest, sha256, writes_of
from codemill_stages._shared.judging import Judge, NewColumn
from codemill_stages.score import devices, learned, models
from codemill_stages.score.classifier import Classifier
from codemill_stages.score.learning import Lesson
from codemill_stages.score.linear import Scorer

_OTHER = "other"
_LIBRARIES = ("tokenizers", "torch", "transformers")
_BATCH_TOKENS = 32_768  # on a GPU. A core is kept busy by one document


class Score(Judge):
    """Score each document, by a fast scorer that it learns or by a sequence classifier."""

    reads: ClassVar = ("text", "language")

    like: str | None = Field(
        None, description="Learn to tell the source of this name from the other sources."
    )
    learn: str | None = Field(
        None, description="Learn a column of numbers or truth values that some documents have."
    )
    sample_size: Amount = Field(50_000_000, description="The most bytes to learn from.")
    seed: Seed = None
    scorer: Location | None = Field(
        None, description="A version that has learned one, to use again."
    )
    model: str | dict[str, str] | None = Field(
        None,
        description="A classifier's Hub id (`name@revision` pins it) or folder, or one for each "
        "language, with `other` for the rest. A document with no model gets a null.",
    )
    column: NewColumn = Field("score", description="Where the scores go.")
    label: str | None = Field(
        None,
        description="For a model with several classes: the one whose probability is the score.",
    )
    max_tokens: int = Field(1024, ge=8, description="From the start, if the model takes so many.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` prefers a GPU.")
    dtype: Literal["float32", "bfloat16", "float16"] = Field(
        "float32", description="The shorter ones are faster on a GPU, and less exact."
    )

    #: By language.
    _models: dict[str, models.Model] = PrivateAttr({})
    #: The content of `scorer`.
    _stored: bytes = PrivateAttr(b"")

    @field_validator("model", mode="before")
    @classmethod
    def _local_or_hub(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Mapping):
            if not value:
                raise ValueError("`model` is empty. Give a Hub id or a folder")
            return {_language(str(key)): cls._local_or_hub(value[key], info) for key in value}
        return hub_id_or_path(value, info)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, [self.model, self.like, self.learn, self.scorer])) != 1:
            raise ValueError("give one of `like: SOURCE`, `learn: COLUMN`, `scorer` and `model`")
        if self.learn == self.column:
            raise ValueError(f"the scores would replace {self.learn!r}. Set another `column`")
        return self

    @property
    def libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        return _LIBRARIES if self.model else () if self.scorer else ("scikit-learn", "scipy")

    @property
    def may_read(self) -> tuple[str, ...]:  # type: ignore[override]
        """A source that is a version brings its own `split`."""
        return (*Judge.may_read, *["split"] * bool(self.like or self.learn))

    def also_reads(self) -> Sequence[str]:
        if not (self.like or self.learn):
            return ()
        return [name for name in self._lesson().columns if name not in self.may_read]

    def _lesson(self) -> Lesson:
        return Lesson(self.like, self.learn, self.sample_size, self.seed or 0)

    def also_writes(self) -> Sequence[str]:
        return (self.column,)

    def local_paths(self) -> Sequence[str]:
        places = filter(None, [self.scorer, *self._locations().values()])
        return [place for place in places if Path(place).is_absolute()]

    def input_digests(self) -> Mapping[str, str]:
        if not self.model:
            return {"scorer": sha256(self._stored)} if self.scorer else {}
        return {"model": digest({name: model.digest for name, model in self._models.items()})}

    def bind(self, earlier: Sequence[Stage]) -> Self:
        if any(isinstance(stage, Score) and stage.column == self.column for stage in earlier):
            raise UsageError(f"an earlier score writes {self.column!r}. Set another `column`.")
        if self.scorer:
            path, stored = learned.find(self.scorer, self.column)
            bound = self.model_copy(update={"scorer": str(path)})
            bound._stored = stored
            return bound
        if not self.model:
            if not find_spec("sklearn"):
                raise UsageError("score needs scikit-learn to learn: pip install 'codemill[learn]'")
            return self
        if not all(map(find_spec, _LIBRARIES)):
            raise UsageError("score needs PyTorch. Install it: pip install 'codemill[score]'")
        locations = self._locations()
        found = {
            place: models.find(place, self.label) for place in dict.fromkeys(locations.values())
        }
        pinned = {name: found[place].location for name, place in locations.items()}
        model = pinned[_OTHER] if isinstance(self.model, str) else pinned
        bound = self.model_copy(update={"model": model})
        bound._models = {name: found[place] for name, place in locations.items()}
        return bound

    def bind_later(self, later: Sequence[Stage]) -> Self:
        if (self.like or self.learn) and any("split" in writes_of(own) for own in later):
            raise UsageError(
                "score would learn from documents that split holds out. Move split before score."
            )
        return self

    def judge(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        return (self._classify if self.model else self._score)(partitions, context)

    def _score(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        stored = self._stored or self._learned(partitions, context)
        context.attach({learned.name_in_version(self.column): stored})
        scoring = learned.ApplyScorer(column=self.column, checksum=sha256(stored))
        scoring._stored = stored
        return context.map(scoring, partitions)

    def _learned(self, partitions: Sequence[Partition], context: Context) -> bytes:
        if context.scale:  # an estimate's sample may have no example
            return Scorer.blank().to_bytes()
        stored, facts = self._lesson().learned(partitions, context)
        context.record(**facts)
        return stored

    def _classify(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        device = devices.CPU
        if self.device != devices.CPU:
            (device,) = context.call([partial(devices.device_name, self.device)])
        context.record(device=device)
        options = self.model_dump(include={"column", "max_tokens", "dtype"})
        return context.map(_Scoring(by_language=self._models, device=device, **options), partitions)

    def _locations(self) -> dict[str, str]:
        return {_OTHER: self.model} if isinstance(self.model, str) else self.model or {}


def _language(name: str) -> str:
    return name if name == _OTHER else known_language(name)


class _Scoring(MapStage):
    """The kind of device is an option, so the cache never mixes the scores of two."""

    reads: ClassVar = ("text", "language")
    libraries: ClassVar = _LIBRARIES

    by_language: dict[str, models.Model]
    column: str
    max_tokens: int
    dtype: str
    device: str

    _classifiers: dict[models.Model, Classifier] = PrivateAttr({})

    def also_writes(self) -> Sequence[str]:
        return (self.column,)

    def input_digests(self) -> Mapping[str, str]:
        found = {name: (model.digest, model.output) for name, model in self.by_language.items()}
        return {"by_language": digest(found)}

    def setup(self) -> None:
        if self.device != devices.CPU and (own := devices.device_name("auto")) != self.device:
            raise CodemillError(
                f"one worker has {self.device} and another {own}, whose scores would differ. "
                "Use machines of one kind, or set `device: cpu`."
            )
        distinct = dict.fromkeys(self.by_language.values())
        self._classifiers = {
            model: Classifier(model, self.max_tokens, self.dtype) for model in distinct
        }

    def apply(self, table: pa.Table) -> Result:
        texts, other = table["text"].to_pylist(), self.by_language.get(_OTHER)
        chosen = [self.by_language.get(name, other) for name in table["language"].to_pylist()]
        scores = np.full(len(table), np.nan, np.float32)
        for model, classifier in self._classifiers.items():
            if rows := [row for row, own in enumerate(chosen) if own == model]:
                ids = [classifier.encode(texts[row]) for row in rows]
                with devices.turn_at(self.device) as device:
                    batch_tokens = 0 if device == devices.CPU else _BATCH_TOKENS
                    scores[rows] = classifier.scores(ids, device, batch_tokens)
        unscored = np.isnan(scores)
        column = pa.array(scores, mask=unscored)
        return Result({self.column: column}, counts={"without a score": int(unscored.sum())})

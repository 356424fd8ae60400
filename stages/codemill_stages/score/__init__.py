"""The `score` stage: a classifier's opinion of each document, as a column."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from codemill import (
    CodemillError,
    Context,
    GlobalStage,
    MapStage,
    Partition,
    Result,
    Stage,
    UsageError,
)
from codemill.documents import is_carried
from codemill.syntax import known_language
from codemill.tokenizer import hub_id_or_path
from codemill.toolkit import digest
from codemill_stages.score import devices, models
from codemill_stages.score.classifier import Classifier

_OTHER = "other"
_LIBRARIES = ("tokenizers", "torch", "transformers")
_BATCH_TOKENS = 32_768  # on a GPU. A core is kept busy by one document


class Score(GlobalStage):
    """Score each document's first tokens with a sequence classifier. It needs `codemill[score]`."""

    reads: ClassVar = ("text", "language")
    libraries: ClassVar = _LIBRARIES

    model: str | dict[str, str] = Field(
        description="A Hub id (`name@revision` pins it) or a folder, or one for each language, "
        "with `other` for the rest. A document with no model gets a null."
    )
    column: str = Field("score", description="Where the scores go.")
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

    @field_validator("model", mode="before")
    @classmethod
    def _local_or_hub(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Mapping):
            if not value:
                raise ValueError("`model` is empty. Give a Hub id or a folder")
            return {_language(str(key)): cls._local_or_hub(value[key], info) for key in value}
        return hub_id_or_path(value, info)

    @field_validator("column")
    @classmethod
    def _not_taken(cls, name: str) -> str:
        if not name or not is_carried(name.lstrip("_")):
            raise ValueError(f"codemill has a column {name!r} of its own. Choose another name")
        return name

    def also_writes(self) -> Sequence[str]:
        return (self.column,)

    def local_paths(self) -> Sequence[str]:
        return [place for place in self._locations().values() if Path(place).is_absolute()]

    def input_digests(self) -> Mapping[str, str]:
        return {"model": digest({name: model.digest for name, model in self._models.items()})}

    def bind(self, earlier: Sequence[Stage]) -> Self:
        if not all(map(find_spec, _LIBRARIES)):
            raise UsageError("score needs PyTorch. Install it: pip install 'codemill[score]'")
        if any(isinstance(stage, Score) and stage.column == self.column for stage in earlier):
            raise UsageError(f"an earlier score writes {self.column!r}. Set another `column`.")
        locations = self._locations()
        found = {
            place: models.find(place, self.label) for place in dict.fromkeys(locations.values())
        }
        pinned = {name: found[place].location for name, place in locations.items()}
        model = pinned[_OTHER] if isinstance(self.model, str) else pinned
        bound = self.model_copy(update={"model": model})
        bound._models = {name: found[place] for name, place in locations.items()}
        return bound

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        device = devices.CPU
        if self.device != devices.CPU:
            (device,) = context.call([partial(devices.device_name, self.device)])
        context.record(device=device)
        options = self.model_dump(include={"column", "max_tokens", "dtype"})
        return context.map(_Scoring(by_language=self._models, device=device, **options), partitions)

    def _locations(self) -> dict[str, str]:
        return {_OTHER: self.model} if isinstance(self.model, str) else self.model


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

"""Finds a classifier's files, in a folder or on the Hub, and checks them without PyTorch."""

import json
from dataclasses import dataclass
from typing import Any

from codemill import UsageError
from codemill.errors import suggest
from codemill.tokenizer import model_digest, model_folder, pinned_model


@dataclass(frozen=True)
class Model:
    #: An absolute path, or `name@commit`.
    location: str
    digest: str
    #: The output whose probability is the score. None for a model with one output.
    output: int | None


def find(location: str, label: str | None) -> Model:
    path = model_folder(location)
    try:
        config = json.loads((path / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the config.json of {location}: {error}.") from None
    kinds = config.get("architectures") or ["model of no stated kind"]
    if not any(kind.endswith("ForSequenceClassification") for kind in kinds):
        raise UsageError(f"{location} is a {kinds[0]}. score needs a sequence classifier.")
    if "AutoModelForSequenceClassification" in config.get("auto_map", {}):
        raise UsageError(
            f"{location} comes with code of its own, which score never runs. "
            "Write a stage of your own for it."
        )
    location = pinned_model(location, path)
    return Model(location, model_digest(path), _output(location, config, label))


def _output(location: str, config: dict[str, Any], label: str | None) -> int | None:
    names = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
    outputs = {str(name): int(number) for number, name in names.items()}
    if label is None and len(outputs) > 1:
        raise UsageError(f"{location} has several classes. Set `label` to {' or '.join(outputs)}.")
    if label is not None and len(outputs) == 1:
        raise UsageError(f"{location} has one output, which is the score. Remove `label`.")
    if label is not None and label not in outputs:
        raise UsageError(f"{location} has no label {label!r}. {suggest(label, outputs)}")
    return None if label is None else outputs[label]

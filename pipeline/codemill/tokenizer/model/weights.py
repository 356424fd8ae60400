"""Finds the files of a model or an adapter, in a folder or on the Hub, without PyTorch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codemill._util.hashing import checksum, digest
from codemill.errors import CodemillError, UsageError
from codemill.tokenizer.model.hub import snapshot

#: Each is used only if there is none of those before it. transformers runs no code from any.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "adapter_model.*")
_CONFIGS = ("config.json", "adapter_config.json")
_BESIDE = ("*config.json", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "*.model")


def model_folder(location: str) -> Path:
    """An absolute path as it is, or a Hub id's folder, which is downloaded unless it is cached."""
    path = Path(location) if Path(location).is_absolute() else _downloaded(location)
    if not (any((path / name).is_file() for name in _CONFIGS) and weights_in(path)):
        raise UsageError(
            f"there is no model at {location}: it needs config.json and model.safetensors. Give a "
            "Hub id, or a folder that `save_pretrained` wrote. A GGUF file needs a server."
        )
    return path


def pinned_model(location: str, folder: Path) -> str:
    """An absolute path as it is, or a Hub id with the commit of its `model_folder`."""
    if Path(location).is_absolute():
        return location
    return f"{location.partition('@')[0]}@{folder.name}"


def _downloaded(location: str) -> Path:
    for weights in _WEIGHTS:
        if any((path := snapshot(location, [weights, *_BESIDE])).glob(weights)):
            break
        location = pinned_model(location, path)
    return path


def weights_in(path: Path) -> list[Path]:
    return next(filter(None, (list(path.glob(pattern)) for pattern in _WEIGHTS)), [])


def model_digest(path: Path) -> str:
    """Of the files that transformers reads, wherever they lie."""
    files = {*weights_in(path), *(file for pattern in _BESIDE for file in path.glob(pattern))}
    return digest({file.name: list(_checksums(file)) for file in files if file.is_file()})


def load_pretrained(kind: Any, path: Path, name: str, **options: Any) -> Any:
    """Load a model through a class of transformers. None of the model's own code is run."""
    network, loading = kind.from_pretrained(
        path, trust_remote_code=False, local_files_only=True, output_loading_info=True, **options
    )
    if missing := sorted(loading["missing_keys"]):  # transformers fills them in at random
        raise CodemillError(f"{name} lacks the weights {missing[0]}. Save it again.")
    return network


def _checksums(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            yield checksum(block)

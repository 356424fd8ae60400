"""Finds a tokenizer's files: in a folder, a dataset, a single file or on the Hugging Face Hub."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from codemill.errors import LossyTokenizerWarning, UsageError
from codemill.options import beside_recipe
from codemill.store.outputs.mirror import tokenizer_at, version_with_tokenizer
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import foreign, hub
from codemill.tokenizer.model.config import CHAT_TEMPLATE, CONFIG
from codemill.tokenizer.model.extending import with_layout, with_roles
from codemill.tokenizer.model.foreign import MERGES, VOCABULARIES
from codemill.tokenizer.model.ranks import TEKKEN, TIKTOKEN_FILES
from codemill.tokenizer.model.vocabulary import DEFINITION, SETTINGS, Vocabulary
from codemill.urls import is_bucket_url
from codemill.version_files import TOKENIZER

#: What an existing model has beside its tokenizer.
_BESIDE = (CONFIG, CHAT_TEMPLATE)
_RANKED = (TEKKEN, *TIKTOKEN_FILES)

#: Gives the file of that name, if there is one.
Finder = Callable[[str], Path | None]


def hub_id_or_path(value: Any, info: ValidationInfo) -> Any:
    """Validate an option that names a model: a Hub id stays, and a path starts from the recipe."""
    if isinstance(value, str) and hub.is_id(value, Path(beside_recipe(".", info))):
        return value
    return beside_recipe(os.fspath(value), info) if isinstance(value, str | os.PathLike) else value


def load(
    location: str | Path,
    merges: str | Path | None = None,
    roles: Mapping[str, str] | None = None,
    layout: Mapping[str, Any] | None = None,
    *,
    warn: bool = False,
) -> Vocabulary:
    """`warn` is for a caller that has no corpus by which to tell whether text is lost."""
    files = _read(location, merges)
    vocabulary = Vocabulary.from_files(files) if SETTINGS in files else foreign.adopt(files)
    is_ours = SETTINGS in files or c.INDENT in vocabulary.settings.controls  # lossy by choice
    if warn and not is_ours and vocabulary.loss:
        message = f"the tokenizer {location} may lose text: {vocabulary.loss}."
        warnings.warn(message, LossyTokenizerWarning, stacklevel=3)
    vocabulary = with_roles(vocabulary, roles) if roles else vocabulary
    return vocabulary if layout is None else with_layout(vocabulary, layout)


def _read(location: str | Path, merges: str | Path | None) -> dict[str, bytes]:
    if isinstance(location, str) and hub.is_id(location):
        find: Finder = partial(hub.find, location)
    elif is_bucket_url(os.fspath(location)):
        find = _on_disk(tokenizer_at(location), None)
    else:
        find = _on_disk(Path(location).expanduser(), merges and Path(merges).expanduser())
    if definition := find(DEFINITION):
        paths = {DEFINITION: definition, SETTINGS: find(SETTINGS)}
    elif find(MERGES) and (name := next(filter(find, VOCABULARIES), None)):
        paths = {name: find(name), MERGES: find(MERGES)}
    elif name := next(filter(find, _RANKED), None):
        paths = {name: find(name)}
    else:
        raise UsageError(
            f"{location} holds no tokenizer: it needs {DEFINITION}, {', '.join(_RANKED)}, "
            f"or {MERGES} with {' or '.join(VOCABULARIES)}."
        )
    if not paths.get(SETTINGS):
        paths |= {name: find(name) for name in _BESIDE}
    return {name: path.read_bytes() for name, path in paths.items() if path}


def _on_disk(path: Path, merges: str | Path | None) -> Finder:
    if not merges and (version := version_with_tokenizer(path)):
        path = Path(str(version), TOKENIZER)
    for given in filter(None, (path, merges)):
        if not Path(given).exists():
            raise UsageError(
                f"there is no tokenizer at {given}. Give a folder, a file or a Hub id."
            )
    named: dict[str, Path | None] = {MERGES: Path(merges)} if merges else {}
    if path.is_file():
        named |= dict.fromkeys([DEFINITION, *VOCABULARIES, *_RANKED])
        named[_role_of(path, merges)] = path
        if path.name != DEFINITION and path.with_name(SETTINGS).exists():
            named |= dict.fromkeys([SETTINGS, *_BESIDE])  # they belong to another file
        path = path.parent
    return lambda name: named.get(name, path / name if (path / name).is_file() else None)


def _role_of(path: Path, merges: str | Path | None) -> str:
    if path.suffix in (".model", ".tiktoken") and not merges:
        return path.name if path.name in TIKTOKEN_FILES else TIKTOKEN_FILES[0]
    if path.match("*tekken*.json"):
        return TEKKEN
    if path.suffix != ".json":
        return "vocab.txt"
    return "vocab.json" if merges or path.name in ("vocab.json", "encoder.json") else DEFINITION


def pinned(location: str) -> str:
    """Once it has been loaded: a location that will still mean the same tokenizer."""
    if hub.is_id(location):
        return hub.pinned(location)
    return str(version_with_tokenizer(location) or location)

"""Finds a tokenizer's files: in a folder, a dataset, a single file or on the Hugging Face Hub."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from codemill.errors import CodemillError, LossyTokenizerWarning, UsageError
from codemill.options import beside_recipe
from codemill.store.mirror import tokenizer_at, version_with_tokenizer
from codemill.store.paths import StorePath
from codemill.store.versions import find_version
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import foreign
from codemill.tokenizer.model.config import CHAT_TEMPLATE, CONFIG
from codemill.tokenizer.model.extending import with_roles
from codemill.tokenizer.model.foreign import MERGES, VOCABULARIES
from codemill.tokenizer.model.vocabulary import DEFINITION, SETTINGS, Vocabulary
from codemill.urls import is_bucket_url

_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w./-]+))?")

#: What an existing model has beside its tokenizer.
_BESIDE = (CONFIG, CHAT_TEMPLATE)

#: Gives the file of that name, if there is one.
Finder = Callable[[str], Path | None]


def is_hub_id(location: str, folder: Path = Path()) -> bool:
    """A name that no local file has. `out/typo` is a wrong path, and is not sent to the Hub."""
    local = (folder / location.partition("/")[0]).exists() or location.endswith((".json", ".txt"))
    return not local and _HUB_ID.fullmatch(location) is not None


def hub_id_or_path(value: Any, info: ValidationInfo) -> Any:
    """Validate an option that names a model: a Hub id stays, and a path starts from the recipe."""
    if isinstance(value, str) and is_hub_id(value, Path(beside_recipe(".", info))):
        return value
    return beside_recipe(os.fspath(value), info) if isinstance(value, str | os.PathLike) else value


def load(
    location: str | Path, merges: str | Path | None = None, roles: Mapping[str, str] | None = None
) -> Vocabulary:
    vocabulary = _read(location, merges)
    return with_roles(vocabulary, roles) if roles else vocabulary


def _read(location: str | Path, merges: str | Path | None) -> Vocabulary:
    if isinstance(location, str) and is_hub_id(location):
        find = _on_hub(location)
    elif is_bucket_url(os.fspath(location)):
        find = _on_disk(tokenizer_at(location), None)
    else:
        find = _on_disk(Path(location).expanduser(), merges and Path(merges).expanduser())
    if definition := find(DEFINITION):
        paths = {DEFINITION: definition, SETTINGS: find(SETTINGS)}
    elif find(MERGES) and (name := next(filter(find, VOCABULARIES), None)):
        paths = {name: find(name), MERGES: find(MERGES)}
    else:
        raise UsageError(
            f"{location} holds no tokenizer: it needs {DEFINITION}, or {MERGES} with "
            f"{' or '.join(VOCABULARIES)}."
        )
    if not paths.get(SETTINGS):
        paths |= {name: find(name) for name in _BESIDE}
    files = {name: path.read_bytes() for name, path in paths.items() if path}
    if SETTINGS in files:
        return Vocabulary.from_files(files)
    vocabulary = foreign.adopt(files)
    if vocabulary.loss and c.INDENT not in vocabulary.settings.controls:  # ours is so by choice
        message = f"the tokenizer {location} loses text: {vocabulary.loss}."
        warnings.warn(message, LossyTokenizerWarning, stacklevel=4)
    return vocabulary


def _version_at(path: Path) -> StorePath | None:
    """The version that `OUT`, `OUT/v1` or `OUT/v1/tokenizer` means."""
    return find_version(path.parent if path.name == "tokenizer" and not path.exists() else path)


def _on_disk(path: Path, merges: str | Path | None) -> Finder:
    if not merges and (version := _version_at(path)):
        path = Path(str(version), "tokenizer")
    for given in filter(None, (path, merges)):
        if not Path(given).exists():
            raise UsageError(
                f"there is no tokenizer at {given}. Give a folder, a file or a Hub id."
            )
    named: dict[str, Path | None] = {MERGES: Path(merges)} if merges else {}
    if path.is_file():
        named |= dict.fromkeys([DEFINITION, *VOCABULARIES]) | {_role_of(path, merges): path}
        if path.name != DEFINITION and path.with_name(SETTINGS).exists():
            named |= dict.fromkeys([SETTINGS, *_BESIDE])  # they belong to another file
        path = path.parent
    return lambda name: named.get(name, path / name if (path / name).is_file() else None)


def _role_of(path: Path, merges: str | Path | None) -> str:
    if path.suffix != ".json":
        return "vocab.txt"
    return "vocab.json" if merges or path.name in ("vocab.json", "encoder.json") else DEFINITION


def pinned(location: str) -> str:
    """Once it has been loaded: a location that will still mean the same tokenizer."""
    if is_bucket_url(location):
        return str(version_with_tokenizer(location) or location)
    if not is_hub_id(location):
        return str(_version_at(Path(location)) or location)
    from huggingface_hub import hf_hub_download

    name, _, revision = location.partition("@")
    loaded = next(filter(_on_hub(location), (DEFINITION, MERGES)))
    facts = hf_hub_download(
        name, loaded, revision=revision or None, dry_run=True, local_files_only=True
    )
    return f"{name}@{facts.commit_hash}"


def _on_hub(location: str) -> Finder:
    """`name@revision` pins a revision. A file that is in the Hub's cache needs no network."""
    from huggingface_hub import try_to_load_from_cache

    name, _, revision = location.partition("@")

    def find(filename: str) -> Path | None:
        cached = try_to_load_from_cache(name, filename, revision=revision or None)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # the cache knows that there is no such file
            return None
        if filename == CHAT_TEMPLATE and not _may_have_template_file(find(CONFIG)):
            return None
        # The config has a copy of the settings, which spares a request.
        return None if filename == SETTINGS else _download(name, revision or None, filename)

    return find


def _may_have_template_file(config: Path | None) -> bool:
    """transformers writes one only beside a config that names tokens and holds no template."""
    data = config.read_bytes() if config else b""
    return b'_token"' in data and b'"chat_template"' not in data


def _download(name: str, revision: str | None, filename: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:
        if filename in _BESIDE and isinstance(error, errors.LocalEntryNotFoundError):
            return None  # offline, and it can do without
        raise CodemillError(
            f"{name} is no local tokenizer, and the Hub did not give it: "
            f"{str(error).splitlines()[0]} Check the name, or download it and give its folder."
        ) from None

"""Writes a shared copy: checks the version, and then fills a folder that appears only whole."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from codemill._util.files import json_bytes
from codemill._util.hashing import digest
from codemill._util.text import first_few, printable
from codemill.dataset.inspect.card import card, license_shares
from codemill.dataset.inspect.verify import damaged_files
from codemill.dataset.manifest import (
    SHARED,
    damaged,
    ever_redacted,
    stages_of,
    version_id,
    write_sealed,
)
from codemill.dataset.notices import notices_of
from codemill.dataset.output.copies import EXPORTED, writing_copy
from codemill.dataset.reader import Dataset
from codemill.dataset.sharing import columns as tables
from codemill.dataset.sharing.census import Census
from codemill.dataset.sharing.columns import Columns
from codemill.dataset.sharing.croissant import CROISSANT, croissant
from codemill.dataset.sharing.manifest import shared_manifest
from codemill.dataset.sharing.notices import write_page
from codemill.dataset.text.pieces import need_text
from codemill.errors import StoreError, UsageError
from codemill.store.exchange import Outbox
from codemill.store.outputs.versions import is_output
from codemill.store.paths import Place, StorePath, store_path
from codemill.store.routing import Call
from codemill.version_files import CARD, MANIFEST, TEXT, TOKENIZER

log = logging.getLogger(__name__)

#: The tokenizer's settings that decide its ids and its behaviour.
_SETTINGS = {
    *("tags", "indent", "indent_unit", "model_max_length", "controls", "pair_separator"),
    *("layout", "undescribed", "reserved", "config", "languages"),
}


def write_shared(
    dataset: Dataset, destination: str | Place, keep: Collection[str], unredacted: bool, call: Call
) -> Dataset:
    need_text(dataset)
    target = _free_place(dataset, destination)
    if problems := damaged_files(dataset, call):
        raise damaged(f"{problems[0]}, so nothing was shared", dataset.location)
    census, columns = Census.of(dataset, call), Columns.of(dataset, keep)
    manifest = shared_manifest(dataset, census, columns)
    log.info("%s", license_shares(manifest))
    _check(dataset, census, unredacted)
    if columns.withheld:
        names = printable(first_few(columns.withheld, 20))
        log.info("Columns left out, as they may hold private text: %s. --keep shares one.", names)
    with _filling(dataset, target) as (folder, outbox):
        manifest["files"] = files = _write_documents(dataset, manifest, columns, outbox, call)
        page, manifest[SHARED]["repositories"] = write_page(dataset, outbox, call)
        files |= page
        manifest["version"] = version_id(manifest)

        def describe(folder: Path) -> None:
            (folder / CARD).write_bytes(card(manifest).encode())
            (folder / CROISSANT).write_bytes(json_bytes(croissant(manifest)))

        manifest["files"] = dict(sorted((files | outbox.deliver(describe)).items()))
        write_sealed(folder / MANIFEST, manifest)
    return Dataset(target)


def _free_place(dataset: Dataset, destination: str | Place) -> StorePath:
    (target := store_path(destination).resolve()).check()
    version = store_path(dataset.location).resolve()
    if target.lies_in([version.parent if is_output(version.parent) else version]):
        raise UsageError(f"{target} lies inside the dataset. Choose a folder outside it.")
    if target.is_file() or target.names():
        raise UsageError(f"{target} is not an empty folder. Choose a new one, or empty it.")
    return target


def _check(dataset: Dataset, census: Census, allow_unredacted: bool) -> None:
    if not (ever_redacted(dataset.manifest) or allow_unredacted):
        raise UsageError(
            f"version {dataset.version} was never redacted, so it may hold keys, passwords and "
            "e-mail addresses. Build it with `redact`. If it is safe as it is, give "
            "--allow-unredacted."
        )
    for stage, options in stages_of(dataset.manifest) if census.located else ():
        if stage == "complete" or (stage == "encode" and options.get("repo_context")):
            raise UsageError(
                f"the name {census.located!r} says where its code lies, and `{stage}` wrote "
                "it into the documents. Build with plain names in the source's `columns`."
            )


@contextmanager
def _filling(dataset: Dataset, target: StorePath) -> Iterator[tuple[StorePath, Outbox]]:
    """Give a folder and its outbox. In a bucket it becomes a dataset with its manifest, last."""
    if target.local:
        with writing_copy(dataset, target.local) as temporary:
            temporary.mkdir()
            yield store_path(temporary), Outbox(store_path(temporary), temporary.parent)
        return
    with TemporaryDirectory(prefix="codemill-") as scratch:
        try:
            yield target, Outbox(target, Path(scratch))
        except BaseException:
            with suppress(StoreError):
                target.clear()
            raise


def _write_documents(
    dataset: Dataset, manifest: dict[str, Any], columns: Columns, outbox: Outbox, call: Call
) -> dict[str, Any]:
    """Write the shards, tables and tokenizer. Return their entries, and note their `content`."""
    content, files = manifest["content"], dict[str, Any]()
    if dataset.kind == TEXT:
        folders = [manifest["summary"]["format"]]
        write = partial(tables.write_text, dataset, columns=columns, outbox=outbox)
    else:
        folders, write = manifest["formats"], partial(_copy, dataset, outbox=outbox)
        content["tokenizer"], files = _write_tokenizer(dataset, outbox)
    names = (name for name in dataset.manifest["files"] if name.partition("/")[0] in folders)
    for entry in call(partial(write, name) for name in names if EXPORTED.fullmatch(name)):
        files |= entry
    content["columns"] = digest(columns.shared)
    for table, writer, rows in (
        ("index", tables.write_index, columns.index(dataset)),
        ("ledger", tables.write_ledger, columns.index(dataset)),
        ("notices", tables.write_licenses, notices_of(dataset)),
    ):
        written = call(partial(writer, part, outbox) for part in rows.by_file())
        content[table] = digest([values for _, values in written])
        files |= {name: entry for entries, _ in written for name, entry in entries.items()}
    return files


def _copy(dataset: Dataset, name: str, outbox: Outbox) -> dict[str, Any]:
    def download(folder: Path) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        store_path(dataset.location / name).download(folder / name)

    if (entry := outbox.deliver(download))[name] != dataset.manifest["files"][name]:
        raise damaged(f"{dataset.location / name} does not match its checksum", dataset.location)
    return entry


def _write_tokenizer(dataset: Dataset, outbox: Outbox) -> tuple[str, dict[str, Any]]:
    """Save it anew, since stored files may have words of the user's and keys of the original's."""
    from codemill.tokenizer.model.config import TOKEN_KEY, kept
    from codemill.tokenizer.model.settings import Settings
    from codemill.tokenizer.model.vocabulary import Vocabulary

    old = dataset.tokenizer._vocabulary
    settings = old.settings.model_dump(include=_SETTINGS)
    settings["config"] = {  # `use_auth_token` names no token
        key: value
        for key, value in kept(settings["config"]).items()
        if not key.endswith(TOKEN_KEY) or value in old.ids
    }
    vocabulary = Vocabulary(old.definition, Settings(**settings))
    return vocabulary.digest, outbox.deliver(lambda folder: vocabulary.save(folder / TOKENIZER))

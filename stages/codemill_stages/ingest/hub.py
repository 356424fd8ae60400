"""A dataset on the Hub stands for its data files at one commit, which the ordinary readers read."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

from codemill import Source, UsageError
from codemill.endings import DATA_FILE
from codemill.errors import suggest
from codemill.source import StorePath, hub_listing
from codemill_stages.ingest.expansion import Single
from codemill_stages.ingest.files.surveys import Pins
from codemill_stages.ingest.readers.tables import chosen_data

log = logging.getLogger(__name__)

_CARDS = ("README.md", ".huggingface.yaml")
#: The settings of a config that the ordinary readers need not be told.
_PLAIN = {"name", "version", "description", "data_dir", "data_files", "features", "sep"}
#: These choose the files, and so must not count for the cache key of any one of them.
_CHOOSING = dict.fromkeys(["dataset", "rev", "config", "data_dir", "reader"]) | {"data_files": ()}


def with_hub_files(singles: Iterable[Single], pins: Pins) -> Iterator[Single]:
    """Pin each Hub dataset, and put its files in its place. They all have its name."""
    for single in singles:
        source = single.entry
        if single.reader != "dataset" or not source.dataset or os.path.isabs(source.dataset):
            yield single
            continue
        commit, files = hub_listing(source.dataset, source.rev)
        pins.pin(single.name, rev=commit)
        if chosen := _chosen(source, files):
            total = sum(1 for name in files if DATA_FILE.search(name))
            log.info("ingest: reading %d of %d data files of %s.", len(chosen), total, single.name)
            shared = source.model_copy(update=_CHOOSING)
            for file in chosen:
                yield Single.of(shared.at(file))._replace(name=single.name)
        else:
            log.warning(
                "ingest: %s is not plain Parquet, Arrow, JSON or CSV, so one process streams it "
                "through `datasets` in every run.",
                source.dataset,
            )
            yield single._replace(entry=source.model_copy(update={"rev": commit}))


def _chosen(source: Source, files: Mapping[str, StorePath]) -> list[StorePath] | None:
    """Find the files of the source's config and split, or None if only `datasets` can read them.

    `datasets` chooses them in a local folder that has the card, and an empty file for each of the
    others. On the Hub itself it would take some failed requests for files that are not there.
    """
    import datasets

    script = f"{source.location.rpartition('/')[2]}.py"
    if script in files and not (source.data_dir or source.data_files):
        raise UsageError(
            f"{source.location} has a loading script, which is never run. Choose its files with "
            "`data_dir` or `data_files`."
        )
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "dataset").resolve()
        try:
            paths = _outline(files, folder)
            config = datasets.load_dataset_builder(
                str(folder), cache_dir=temporary, **chosen_data(source)
            ).config
        except (BadZipFile, FileExistsError):  # it looks into zips; macOS takes `A` for `a`
            return None
        except (FileNotFoundError, ValueError) as error:
            problem = " ".join(str(error).split()).replace(str(folder), source.location)
            raise UsageError(f"{source.location}: {problem}") from None
    if source.split not in config.data_files:
        choices = suggest(source.split, map(str, config.data_files))
        raise UsageError(f"{source.location} has no split {source.split!r}. {choices}")
    found = dict.fromkeys(map(os.path.normpath, config.data_files[source.split]))
    if not found or found.keys() - paths:
        raise UsageError(f"{source.location}: the split {source.split!r} is not among its files.")
    defaults = vars(type(config)())
    settings = {name for name, value in vars(config).items() if value != defaults.get(name)}
    is_plain = settings <= _PLAIN and all(map(DATA_FILE.search, found))
    return [paths[path] for path in found] if is_plain else None


def _outline(files: Mapping[str, StorePath], folder: Path) -> dict[str, StorePath]:
    """Make an empty file for each one, but copy the card. Return the files by their local paths."""
    folder.mkdir()
    paths = {}
    for name, file in files.items():
        path = Path(os.path.normpath(folder / name))
        if path.is_relative_to(folder) and name not in ("dataset_infos.json", "dataset.py"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as copy:
                copy.write(file.read() if name in _CARDS else b"")
            paths[str(path)] = file
    return paths

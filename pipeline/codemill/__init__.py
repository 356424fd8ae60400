"""Source repositories in, token shards out.

    dataset = codemill.build("repos/*", "out")
    for doc in dataset.documents():
        print(doc.path, dataset.tokenizer.decode(doc.ids))

The names in `__all__` are the public API, together with the stage classes in `codemill_stages`;
of their methods, those that the manual names. They are imported on first use, so that the
command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from codemill.api import build as build
    from codemill.api import dry_run as dry_run
    from codemill.api import run as run
    from codemill.dataset.diff import diff as diff
    from codemill.dataset.export import export as export
    from codemill.dataset.listing import list_versions as list_versions
    from codemill.dataset.listing import name_version as name_version
    from codemill.dataset.lookup import trace as trace
    from codemill.dataset.lookup import why as why
    from codemill.dataset.reader import Dataset as Dataset
    from codemill.dataset.reader import Document as Document
    from codemill.dataset.reader import open_dataset as open_dataset
    from codemill.dataset.report import report as report
    from codemill.dataset.verify import verify as verify
    from codemill.dataset.windows import Sampler as Sampler
    from codemill.dataset.windows import Windows as Windows
    from codemill.documents import Drop as Drop
    from codemill.documents import Result as Result
    from codemill.errors import CodemillError as CodemillError
    from codemill.errors import LossyTokenizerWarning as LossyTokenizerWarning
    from codemill.errors import UsageError as UsageError
    from codemill.hashing import chance as chance
    from codemill.options import Location as Location
    from codemill.recipe import Recipe as Recipe
    from codemill.reproduction import reproduce as reproduce
    from codemill.runner.history import gc as gc
    from codemill.stage import Context as Context
    from codemill.stage import DocumentStage as DocumentStage
    from codemill.stage import GlobalStage as GlobalStage
    from codemill.stage import MapStage as MapStage
    from codemill.store.partition import Partition as Partition
    from codemill.tokenizer.code_tokenizer import CodeTokenizer as CodeTokenizer

_EXPORTS = {
    "api": ("build", "dry_run", "run"),
    "dataset.diff": ("diff",),
    "dataset.export": ("export",),
    "dataset.listing": ("list_versions", "name_version"),
    "dataset.lookup": ("trace", "why"),
    "dataset.reader": ("Dataset", "Document", "open_dataset"),
    "dataset.report": ("report",),
    "dataset.verify": ("verify",),
    "dataset.windows": ("Sampler", "Windows"),
    "documents": ("Drop", "Result"),
    "errors": ("CodemillError", "LossyTokenizerWarning", "UsageError"),
    "hashing": ("chance",),
    "options": ("Location",),
    "recipe": ("Recipe",),
    "reproduction": ("reproduce",),
    "runner.history": ("gc",),
    "store.partition": ("Partition",),
    "stage": ("Context", "DocumentStage", "GlobalStage", "MapStage"),
    "tokenizer.code_tokenizer": ("CodeTokenizer",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'codemill' has no attribute {name!r}")
    return getattr(import_module(f"codemill.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

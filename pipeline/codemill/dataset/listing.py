"""The versions in an output folder."""

from dataclasses import dataclass
from pathlib import Path

from codemill import versions
from codemill.dataset.reader import Dataset, DatasetLike, opened
from codemill.errors import UsageError


@dataclass(frozen=True)
class VersionInfo:
    version: str
    #: ISO 8601, in UTC.
    created: str
    documents: int
    tokens: int
    #: `latest` is one of them.
    names: list[str]


def list_versions(output: str | Path) -> list[VersionInfo]:
    """The versions in an output folder, oldest first."""
    if not (folders := versions.version_folders(Path(output))):
        raise UsageError(
            f"there are no versions in {output}. Give the folder that a build wrote to."
        )
    names = versions.names(Path(output))
    found = [
        VersionInfo(
            dataset.version,
            dataset.provenance["created"],
            len(dataset),
            dataset.manifest["tokens"],
            [name for name, version in names.items() if version == dataset.version],
        )
        for dataset in map(Dataset, folders)
    ]
    return sorted(found, key=lambda info: info.created)


def name_version(dataset: DatasetLike, name: str) -> None:
    """Let `name` stand for this version wherever one is asked for."""
    dataset = opened(dataset)
    versions.set_name(dataset.path.parent, dataset.version, name)

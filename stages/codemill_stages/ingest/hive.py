"""Tables that Hive, Spark or pyarrow saved in folders such as `lang=python/year=2024/`."""

import os
import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from codemill_stages.ingest.readers import DATA_FILE

_PARTITION = re.compile(r"([^=]+)=(.*)")


def partition_columns(path: str) -> dict[str, str]:
    """What the folders just above a data file say of all its rows."""
    found = takewhile(bool, (_PARTITION.fullmatch(folder.name) for folder in Path(path).parents))
    return {unquote(it[1]): unquote(it[2]) for it in reversed([*found]) if it}


def partitioned_files(path: str) -> list[str]:
    """The files of such a table, or of one partition. There are none if it holds anything else."""
    files = []
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        names = sorted(name for name in names if not name.startswith((".", "_")))  # `_SUCCESS`
        if names and not _PARTITION.fullmatch(os.path.basename(folder)):
            return []
        if not (all(map(_PARTITION.fullmatch, inner)) and all(map(DATA_FILE.search, names))):
            return []
        files += [os.path.join(folder, name) for name in names]
    return [] if any(map(os.path.islink, files)) else files

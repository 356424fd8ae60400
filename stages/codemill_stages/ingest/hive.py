"""Tables that Hive, Spark or pyarrow saved in folders such as `lang=python/year=2024/`."""

import re
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from urllib.parse import unquote

from codemill.source import StorePath
from codemill_stages.ingest.readers import DATA_FILE

_PARTITION = re.compile(r"([^=]+)=(.*)")


def partition_columns(path: str) -> dict[str, str]:
    """What the folders just above a data file say of all its rows."""
    found = takewhile(bool, (_PARTITION.fullmatch(folder.name) for folder in Path(path).parents))
    return {unquote(it[1]): unquote(it[2]) for it in reversed([*found]) if it}


def partitioned_files(table: StorePath) -> list[StorePath]:
    """The files of such a table, or of one partition. There are none if it holds anything else."""
    if not (table.is_dir and _content(table)):
        return []
    files, pending = list[StorePath](), [table.listed()]
    while pending:
        if (content := _content(pending.pop())) is None:
            return []
        files += (it for it in content if not it.is_dir)
        pending += (it for it in reversed(content) if it.is_dir and not it.is_link)
    return files


def _content(folder: StorePath) -> list[StorePath] | None:
    """Its partitions and data files, sorted, unless it has anything else."""
    found, may_have_files = [], _PARTITION.fullmatch(folder.name)
    for it in folder.children():
        if it.name.startswith("." if it.is_dir else (".", "_")):  # such as `_SUCCESS`
            continue
        is_data = may_have_files and DATA_FILE.search(it.name) and not it.is_link
        if not (_PARTITION.fullmatch(it.name) if it.is_dir else is_data):
            return None
        found.append(it)
    return sorted(found, key=attrgetter("name"))

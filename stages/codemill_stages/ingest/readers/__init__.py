"""One reader for each kind of source, and which one a source gets unless it names its own.

They are registered in the entry point group `codemill.readers`, as anyone else's would be.
"""

import re

from codemill import Source

ARCHIVE = re.compile(r"\.(zip|whl|tar|tgz|tbz2|txz|tzst|tar\.(gz|bz2|xz|zst))$", re.I)
JSONL = re.compile(r"\.(jsonl|ndjson|json)(\.(gz|bz2|xz|zst|zstd))?$", re.I)
TABLE = re.compile(r"\.(parquet|arrow|feather)$", re.I)
CSV = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zst|zstd))?$", re.I)
DATA_FILE = re.compile("|".join(ending.pattern for ending in (JSONL, TABLE, CSV)), re.I)

#: The readers of archives and data files.
BY_ENDING = {
    "zip": re.compile(r"\.(zip|whl)$", re.I),
    "tar": ARCHIVE,
    "jsonl": JSONL,
    "table": TABLE,
    "csv": CSV,
}


def reader_name(source: Source) -> str:
    if source.reader:
        return source.reader
    if not source.path:
        return "git" if source.git else "dataset"
    if source.original.is_dir:
        return "folder"
    return next((name for name, ending in BY_ENDING.items() if ending.search(source.path)), "file")

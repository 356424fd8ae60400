"""Files of repositories: chosen and read in the main process, made into documents in a worker.

The bytes that are hashed for the cache key are the very bytes that a worker gets, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from codemill.documents import Drop, Result
from codemill.hashing import digest, sha256, short_id
from codemill.runner.ends import Load
from codemill.syntax.languages import detect_language, extension
from codemill.text import NotTextError, decode, printable
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.rows import Rows
from codemill_stages.ingest.sources import ARCHIVE, TABLE
from codemill_stages.ingest.surroundings import Surroundings, is_surrounding
from codemill_stages.ingest.trees import Member, Tree

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
_LFS = b"version https://git-lfs.github.com/spec/"
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too


class File(NamedTuple):
    id: str
    source: str
    repo: str
    commit: str | None
    path: str
    drop: Drop | None
    language: str | None = None
    source_sha256: str | None = None
    license: str | None = None
    go_version: str | None = None
    vendored: bool | None = None
    generated: bool | None = None
    data: bytes = b""


def might_read(path: str, options: IngestOptions) -> bool:
    name = path.rpartition("/")[2]
    return bool(
        options.other_text or detect_language(name) or not extension(name) or is_surrounding(name)
    )


def files_of(tree: Tree, source: str, options: IngestOptions) -> Iterator[File]:
    surroundings, repo = Surroundings(tree.members), _legible(tree.repo)
    for member in tree.members:
        path = member.path
        odd = (
            path[:1] == "/"
            or "/../" in f"/{path}/"
            or (not path.isprintable() and _ODD.search(path))
        )
        language, data = (
            (None, Drop("odd name", "not UTF-8, or not a plain path"))
            if odd
            else _choose(member, options)
        )
        path = _legible(path) if odd else path
        identity = short_id(source, repo, path), source, repo, tree.commit, path
        if isinstance(data, Drop):
            yield File(*identity, data._replace(detail=printable(data.detail)), language)
        else:
            yield File(*identity, None, language, sha256(data), *surroundings.of(path), data)


def _legible(name: str) -> str:
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", "\\n")


def _choose(member: Member, options: IngestOptions) -> tuple[str | None, bytes | Drop]:
    """A file's language, and its bytes or the reason that they are not wanted."""
    path, content = member
    language = detect_language(path)
    if drop := options.excludes(path):
        return language, drop
    if isinstance(content, Drop) and content.reason not in ("too large", "not source"):
        return language, content
    data = None
    if (
        not extension(path)
        and isinstance(data := member.read(), bytes)
        and b"#!" in data[:8].replace(b"\0", b"")
    ):
        language = detect_language(path, _head(data))
    if drop := options.refuses(path, language):
        if ARCHIVE.search(path) or TABLE.search(path) or ".jsonl" in path:
            drop = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")
        return language, drop
    return language, member.read() if data is None else data


def _head(data: bytes) -> str:
    try:
        return decode(data).text[:200].replace("\r", "\n")
    except NotTextError:
        return ""


class Batcher:
    """Cuts the stream of files into partitions.

    A cut follows a file with a probability of size / target, decided by the hash of its id. An
    edit therefore moves only the cuts next to it, and every other partition stays in the cache.
    """

    def __init__(self, options: IngestOptions, target: int) -> None:
        self._options, self._target = options, target
        self._files: list[File] = []
        self._weight = 0

    def add(self, file: File) -> Iterator[Load]:
        weight = len(file.data) + _ROW_WEIGHT
        self._files.append(file)
        self._weight += weight
        if int(file.id, 16) * self._target < weight << 64 or self._weight >= 2 * self._target:
            yield from self.flush()

    def flush(self) -> Iterator[Load]:
        files, self._files, self._weight = self._files, [], 0
        if files:
            key = digest([file[:-1] for file in files])
            yield Load(key, partial(_documents, files, self._options))


def _documents(files: list[File], options: IngestOptions) -> Result:
    rows = Rows(options)
    for file in files:
        row = file._asdict()
        if file.drop:
            rows.drop(row, file.drop)
            continue
        row["size"] = len(file.data)
        if file.data.startswith(_LFS):
            rows.drop(row, Drop("lfs pointer", "its content is in Git LFS"))
            continue
        try:
            rows.keep(row, file.data, decode(file.data, file.language))
        except NotTextError as error:
            rows.drop(row, Drop(error.reason, error.detail))
    return rows.result()

"""Files of repositories: chosen and read in the main process, made into documents in a worker.

The bytes that are hashed for the cache key are the very bytes that a worker gets, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

import os
import re
from collections.abc import Iterable, Iterator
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
from codemill_stages.ingest.surroundings import Inherited, Surroundings, is_surrounding
from codemill_stages.ingest.trees import Member, Tree

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
_LFS = b"version https://git-lfs.github.com/spec/"
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too


#: A file's language, and its bytes or the reason that they are not wanted.
Choice = tuple[str | None, bytes | Drop]

_ODD_NAME: Choice = None, Drop("odd name", "not UTF-8, or not a plain path")
_UNOPENED = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")


class File(NamedTuple):
    id: str
    source: str
    repo: str
    commit: str | None
    path: str
    language: str | None
    drop: Drop | None
    inherited: Inherited = Inherited()
    source_sha256: str | None = None
    data: bytes = b""


def might_read(path: str, options: IngestOptions) -> bool:
    name = path.rpartition("/")[2]
    return bool(
        options.other_text or detect_language(name) or not extension(name) or is_surrounding(name)
    )


def files_of(tree: Tree, source: str, options: IngestOptions) -> Iterator[File]:
    surroundings, repo, commit = Surroundings(tree.members), _legible(tree.repo), tree.commit
    for member in tree.members:
        if _is_odd(path := member.path):
            path, (language, data) = _legible(path), _ODD_NAME
        else:
            language, data = _choose(member, options)
        id = short_id(source, repo, path)
        if isinstance(data, Drop):
            yield File(id, source, repo, commit, path, language, data)
        else:
            inherited = surroundings.of(path)
            yield File(
                id, source, repo, commit, path, language, None, inherited, sha256(data), data
            )


def _is_odd(path: str) -> bool:
    if not path.isprintable() and _ODD.search(path):
        return True
    return path[:1] == "/" or (".." in path and ".." in path.split("/"))


def _legible(name: str) -> str:
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", "\\n")


def _choose(member: Member, options: IngestOptions) -> Choice:
    path, content = member
    language, data = detect_language(path), None
    if drop := options.excludes(path):
        return language, drop
    if isinstance(content, Drop) and content.reason not in ("too large", "not source"):
        return language, content
    if language is None and not extension(path):
        data = member.read()
        if isinstance(data, bytes) and b"#!" in data[:8].replace(b"\0", b""):  # in any encoding
            language = detect_language(path, _head(data))
    if drop := options.refuses(path, language):
        name = path.rpartition("/")[2]
        unopened = ARCHIVE.search(name) or TABLE.search(name) or ".jsonl" in name
        return language, _UNOPENED if unopened else drop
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

    def add(self, files: Iterable[File]) -> Iterator[Load]:
        for file in files:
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
        row = file._asdict() | file.inherited._asdict()
        if file.drop:
            rows.drop(row, Drop(file.drop.reason, printable(file.drop.detail)))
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

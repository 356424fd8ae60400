"""Files of repositories: chosen and read in the main process, made into documents in a worker.

The bytes that are hashed for the cache key are the very bytes that a worker gets, so no edit can
slip between the two, whatever it does to a file's size or time.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from codemill import Drop, Result
from codemill.runner.ends import Load
from codemill.syntax import detect_language, extension
from codemill.toolkit import NotTextError, decode, digest, printable, sha256, short_id
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.rows import Rows
from codemill_stages.ingest.sources import ARCHIVE, TABLE
from codemill_stages.ingest.surroundings import Inherited, Surroundings, is_surrounding
from codemill_stages.ingest.trees import Content, Member, Tree

_ODD = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")
_LFS = b"version https://git-lfs.github.com/spec/"
_ROW_WEIGHT = 500  # bytes that a file counts for beyond its own, so that tiny ones add up too


_NOTHING = Inherited()
_ODD_NAME = Drop("odd name", "not UTF-8, or not a plain path")
_UNOPENED = Drop("unopened archive or data file", "name it as a source, as in FOLDER/*")


class File(NamedTuple):
    """All that is known of a file without its content."""

    id: str
    source: str
    repo: str
    commit: str | None
    path: str
    language: str | None
    inherited: Inherited


def might_read(path: str, options: IngestOptions) -> bool:
    name = path.rpartition("/")[2]
    return bool(
        options.other_text or detect_language(name) or not extension(name) or is_surrounding(path)
    )


def files_of(tree: Tree, source: str, options: IngestOptions) -> Iterator[tuple[File, Content]]:
    surroundings, repo = Surroundings(tree.members), _legible(tree.repo)

    def chosen(member: Member) -> tuple[File, Content]:
        odd = _is_odd(member.path)
        path = _legible(member.path) if odd else member.path
        language, content = (None, _ODD_NAME) if odd else _choose(member, options)
        inherited = _NOTHING if isinstance(content, Drop) else surroundings.of(path)
        id = short_id(source, repo, path)
        return File(id, source, repo, tree.commit, path, language, inherited), content

    return map(chosen, tree.members)


def _is_odd(path: str) -> bool:
    if not path.isprintable() and _ODD.search(path):
        return True
    return path[:1] == "/" or (".." in path and ".." in path.split("/"))


def _legible(name: str) -> str:
    return printable(os.fsencode(name).decode(errors="backslashreplace")).replace("\n", "\\n")


def _choose(member: Member, options: IngestOptions) -> tuple[str | None, Content]:
    """A file's language, and how to read it or why it is not wanted."""
    path, content = member
    language = detect_language(path)
    if drop := options.excludes(path):
        return language, drop
    if isinstance(content, Drop) and content.reason not in ("too large", "not source"):
        return language, content
    if language is None and not extension(path):
        language = detect_language(path, _first_line(member.read()))
    if drop := options.refuses(path, language):
        name = path.rpartition("/")[2]
        unopened = ARCHIVE.search(name) or TABLE.search(name) or ".jsonl" in name
        return language, _UNOPENED if unopened else drop
    return language, content


def _first_line(data: bytes | Drop) -> str:
    """If it is a shebang line, in any encoding."""
    if isinstance(data, bytes) and b"#!" in data[:8].replace(b"\0", b""):
        with suppress(NotTextError):
            return decode(data).text[:200].replace("\r", "\n")
    return ""


class Batcher:
    """Cuts the stream of files into partitions.

    A cut follows a file with a probability of size / target, decided by the hash of its id. An
    edit therefore moves only the cuts next to it, and every other partition stays in the cache.
    """

    def __init__(self, options: IngestOptions, target: int) -> None:
        self._options, self._target = options, target
        self._files: list[File] = []
        self._contents: list[bytes | Drop] = []
        self._weight = 0

    def add(self, files: Iterable[tuple[File, Content]]) -> Iterator[Load]:
        for file, content in files:
            data = content if isinstance(content, Drop) else content()
            weight = _ROW_WEIGHT + (len(data) if isinstance(data, bytes) else 0)
            self._files.append(file)
            self._contents.append(data)
            self._weight += weight
            if int(file.id, 16) * self._target < weight << 64 or self._weight >= 2 * self._target:
                yield from self.flush()

    def flush(self) -> Iterator[Load]:
        files, contents = self._files, self._contents
        self._files, self._contents, self._weight = [], [], 0
        if files:
            hashes = [sha256(it) if isinstance(it, bytes) else it for it in contents]
            read = partial(_documents, files, contents, hashes, self._options)
            yield Load(digest(_described(files), hashes), read)


def _described(files: list[File]) -> list[Any]:
    """An id stands for source, repository and path. With the content, that decides the language."""
    runs = groupby(files, attrgetter("commit", "inherited"))
    return [(shared, [file.id for file in run]) for shared, run in runs]


def _documents(
    files: list[File],
    contents: list[bytes | Drop],
    hashes: list[str | Drop],
    options: IngestOptions,
) -> Result:
    rows = Rows(options)
    for file, data, checksum in zip(files, contents, hashes, strict=True):
        row = file._asdict()
        if isinstance(data, Drop):
            rows.drop(row, Drop(data.reason, printable(data.detail)))
            continue
        row |= file.inherited._asdict() | {"size": len(data), "source_sha256": checksum}
        if data.startswith(_LFS):
            rows.drop(row, Drop("lfs pointer", "its content is in Git LFS"))
            continue
        try:
            rows.keep(row, data, decode(data, file.language))
        except NotTextError as error:
            rows.drop(row, Drop(error.reason, error.detail))
    return rows.result()

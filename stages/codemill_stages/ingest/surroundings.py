"""What a file inherits from the folders above it: licence, Go version and git attributes."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from codemill.text import NotTextError, decode, with_lf
from codemill_stages.ingest.trees import Member, git_patterns
from codemill_stages.licenses import LICENSE_FILE, identify

_GO_VERSION = re.compile(r"^[ \t]*go[ \t]+(\d[\w.]*)", re.M)
_LINGUIST = re.compile(r"([-!]?)linguist-(vendored|generated)(?:=(\w+))?")


def is_surrounding(name: str) -> bool:
    return name in ("go.mod", ".gitattributes") or LICENSE_FILE.match(name) is not None


class _Attribute(NamedTuple):
    folder: str
    glob: str
    pattern: GitIgnoreSpec
    name: str
    value: bool | None

    def applies(self, path: str) -> bool:
        """As in `.gitignore`, except that matching a folder says nothing of the files in it."""
        path, glob = path[len(self.folder) :].lstrip("/"), self.glob.lstrip("/")
        deeper = "/" in self.glob and "**" not in glob and path.count("/") != glob.count("/")
        names = (it.rpartition("/")[2] for it in (path, glob))
        return not deeper and fnmatchcase(*names) and self.pattern.match_file(path)


class _Folder(NamedTuple):
    license: str | None = None
    go_version: str | None = None
    attributes: tuple[_Attribute, ...] = ()


class Surroundings:
    def __init__(self, members: Sequence[Member]) -> None:
        self._files: dict[str, dict[str, Member]] = {}
        self._folders: dict[str, _Folder] = {}
        for member in members:
            folder, _, name = member.path.rpartition("/")
            if is_surrounding(name):
                self._files.setdefault(folder, {})[name] = member

    def of(self, path: str) -> tuple[str | None, str | None, bool | None, bool | None]:
        """Its licence, its Go version, and whether it is marked as vendored and as generated."""
        folder = self._folder(path.rpartition("/")[0])
        marks = {
            it.name: it.value
            for it in folder.attributes  # the last that matches wins
            if it.applies(path)
        }
        return folder.license, folder.go_version, marks.get("vendored"), marks.get("generated")

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            folder, parts = _Folder(), path.split("/") if path else []
            for depth in range(len(parts) + 1):
                above = "/".join(parts[:depth])
                if above not in self._folders:
                    self._folders[above] = self._read(above, folder)
                folder = self._folders[above]
        return self._folders[path]

    def _read(self, path: str, folder: _Folder) -> _Folder:
        members = self._files.get(path, {})
        texts = {name: text for name, it in members.items() if (text := _text(it)) is not None}
        if (module := texts.pop("go.mod", None)) is not None:
            folder = folder._replace(go_version=(line := _GO_VERSION.search(module)) and line[1])
        if (attributes := texts.pop(".gitattributes", None)) is not None:
            folder = folder._replace(attributes=folder.attributes + _attributes(path, attributes))
        if texts:  # a licence that is not recognised is unknown, whatever lies further up
            known = sorted(set(filter(None, map(identify, texts.values()))))
            folder = folder._replace(license=" AND ".join(known) or None)
        return folder


def _text(member: Member) -> str | None:
    try:
        return with_lf(decode(data).text) if isinstance(data := member.read(), bytes) else None
    except NotTextError:
        return None


def _attributes(folder: str, text: str) -> tuple[_Attribute, ...]:
    found = []
    for pattern, *settings in filter(None, map(str.split, text.split("\n"))):
        for setting in filter(None, map(_LINGUIST.fullmatch, settings)):
            value = None if setting[1] == "!" else not setting[1] and setting[3] != "false"
            found.append(_Attribute(folder, pattern, git_patterns([pattern]), setting[2], value))
    return tuple(found)

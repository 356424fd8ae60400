"""What a file inherits from the folders above it: licence, Go version and git attributes."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from codemill.toolkit import NotTextError, decode, with_lf
from codemill_stages._shared.licenses import folder_license, license_place
from codemill_stages.ingest.globs import Verdict, git_patterns

_GO_VERSION = re.compile(r"^[ \t]*go[ \t]+(\d[\w.]*)", re.M)
_LINGUIST = re.compile(r"([-!]?)linguist-(vendored|generated)(?:=(\w+))?")


def is_surrounding(path: str) -> bool:
    """Whether the files around it inherit anything from it."""
    return _place(path) is not None


def _place(path: str) -> tuple[str, str] | None:
    """The folder that it speaks for, and its name from there."""
    folder, _, name = path.rpartition("/")
    return (folder, name) if name in ("go.mod", ".gitattributes") else license_place(path)


class _Attribute(NamedTuple):
    folder: str
    glob: str
    pattern: Verdict
    name: str
    value: bool | None

    def applies(self, path: str) -> bool:
        """As in `.gitignore`, except that matching a folder says nothing of the files in it."""
        path, glob = path[len(self.folder) :].lstrip("/"), self.glob.lstrip("/")
        deeper = "/" in self.glob and "**" not in glob and path.count("/") != glob.count("/")
        names = (it.rpartition("/")[2] for it in (path, glob))
        return not deeper and fnmatchcase(*names) and bool(self.pattern(path))


class Inherited(NamedTuple):
    license: str | None = None
    go_version: str | None = None
    vendored: bool | None = None
    generated: bool | None = None


class _Folder(NamedTuple):
    #: By all its files, unless an attribute says more about one.
    inherited: Inherited = Inherited()
    attributes: tuple[_Attribute, ...] = ()


class Surroundings:
    def __init__(self, contents: Mapping[str, bytes]) -> None:
        """`contents` has the files for which `is_surrounding` is true."""
        self._files: dict[str, dict[str, bytes]] = {}
        self._folders: dict[str, _Folder] = {}
        for path, data in contents.items():
            if place := _place(path):
                folder, name = place
                self._files.setdefault(folder, {})[name] = data

    def of(self, path: str) -> Inherited:
        folder = path.rpartition("/")[0]
        inherited, attributes = self._folders.get(folder) or self._enter(folder)
        for attribute in attributes:  # the last that applies wins
            if attribute.applies(path):
                inherited = inherited._replace(**{attribute.name: attribute.value})  # type: ignore[arg-type]
        return inherited

    def _enter(self, path: str) -> _Folder:
        """Read it and the folders above it, from the top. No recursion: a path may be very deep."""
        unread = [path]
        while unread[-1] and (above := unread[-1].rpartition("/")[0]) not in self._folders:
            unread.append(above)
        folder = self._folders[above] if unread[-1] else _Folder()
        for name in reversed(unread):
            folder = self._folders[name] = (
                self._read(name, folder) if name in self._files else folder
            )
        return folder

    def _read(self, path: str, above: _Folder) -> _Folder:
        inherited, attributes = above
        members = self._files[path].items()
        texts = {name: text for name, it in members if (text := _text(it)) is not None}
        if (module := texts.pop("go.mod", None)) is not None:
            line = _GO_VERSION.search(module)
            inherited = inherited._replace(go_version=line[1] if line else None)
        attributes += _attributes(path, texts.pop(".gitattributes", ""))
        if texts:
            inherited = inherited._replace(license=folder_license(texts, inherited.license))
        return _Folder(inherited, attributes)


def _text(data: bytes) -> str | None:
    try:
        return with_lf(decode(data).text)
    except NotTextError:
        return None


def _attributes(folder: str, text: str) -> tuple[_Attribute, ...]:
    found = []
    for pattern, *settings in filter(None, map(str.split, text.split("\n"))):
        for setting in filter(None, map(_LINGUIST.fullmatch, settings)):
            value = None if setting[1] == "!" else not setting[1] and setting[3] != "false"
            found.append(_Attribute(folder, pattern, git_patterns([pattern]), setting[2], value))
    return tuple(found)

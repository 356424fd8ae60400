"""A model's stored replies, which cost money and cannot be made again to the byte.

They are entries of the cache whose keys have an ending, so that `gc` passes them over. A stage
lists the replies that it used, by repository, and a run notes which lists its version was made of.
Lists and notes name their output, so that outputs which share a cache free only their own.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codemill._util.hashing import digest
from codemill.store.cache import Cache, DamagedEntryError, Entry
from codemill.store.paths import StorePath

REPLY, LIST = ENDINGS = ".reply", ".replies"


@dataclass(frozen=True)
class Replies:
    """JSON objects, each under the digest of its request. It pickles, and threads may share it."""

    _cache: Cache
    _output: StorePath

    def get(self, key: str) -> Mapping[str, Any] | None:
        entry = self._cache.get(key + REPLY)
        return entry.meta if entry else None

    def put(self, key: str, reply: Mapping[str, Any]) -> Mapping[str, Any]:
        """Store a reply unless another task was first, and return the one that counts."""
        return self.get(key) or self._cache.put(key + REPLY, reply, {}).meta

    def read(self, choices: Sequence[Sequence[str]]) -> list[Mapping[str, Any]]:
        """For each list of keys, the reply under the first that has one."""

        def first(keys: Sequence[str]) -> Mapping[str, Any]:
            if not (reply := next(filter(None, map(self.get, keys)), None)):
                raise DamagedEntryError(self._cache.path(keys[0] + REPLY))
            return reply

        return list(self._cache.root.map(first, choices))

    def list_used(self, keys_by_repo: Mapping[str, Iterable[str]]) -> str:
        """Store a list of replies, and return its name for `Context.needs`."""
        keys = {repo: sorted(set(own)) for repo, own in sorted(keys_by_repo.items())}
        meta, blobs = {"output": self._owner}, {"keys": json.dumps(keys).encode()}
        return self._cache.put(self._list_key(keys), meta, blobs).key

    @property
    def _owner(self) -> str:
        """On a disk it is a path from the cache, so that the two can be moved together."""
        output, root = self._output.resolve(), self._cache.root.resolve().local
        if output.local and root:
            return os.path.join(os.curdir, os.path.relpath(output.local, root))
        return str(output)

    def _list_key(self, content: Any) -> str:
        return digest(self._owner, content) + LIST


class Needs(Replies):
    """Which replies are needed, by an output's versions and by the other outputs of its cache."""

    def _own(self, entry: Entry) -> str:
        """A run that found another output's work in the cache has used that output's lists."""
        return entry.key if entry.meta["output"] == self._owner else self.list_used(_keys_in(entry))

    def note(self, version: str, used: Iterable[str]) -> None:
        """Remember which of the entries that a version's run `used` are lists of replies."""
        entries = self._cache.get_all([key for key in used if key.endswith(LIST)])
        if lists := sorted(map(self._own, filter(None, entries))):
            self._cache.put(self._list_key(version), {"output": self._owner, "lists": lists}, {})

    def of_version(
        self, version: str, is_wanted: Callable[[str], bool] = lambda repo: True
    ) -> set[str]:
        """The keys of a version's lists, and of its replies about the wanted repositories."""
        if not (note := self._cache.get(self._list_key(version))):
            return set()
        lists = filter(None, self._cache.get_all(note.meta["lists"]))
        return {note.key}.union(*(_listed(entry, is_wanted) for entry in lists))

    def of_other_outputs(self) -> dict[str, set[str]]:
        """By output, the keys of all that its runs asked for, even if they did not finish."""
        keys = [key for key in self._cache.stored_keys() if key.endswith(LIST)]
        found: dict[str, set[str]] = {}
        for entry in filter(None, self._cache.get_all(keys)):
            if (owner := entry.meta["output"]) != self._owner:
                if owner.startswith(os.curdir):
                    owner = os.path.normpath(os.path.join(str(self._cache.root), owner))
                found.setdefault(owner, set()).update(_listed(entry))
        return found


def _keys_in(entry: Entry) -> dict[str, list[str]]:
    """By repository. A version's note has none."""
    return json.loads(entry.read("keys").to_pybytes()) if entry.blobs else {}


def _listed(entry: Entry, is_wanted: Callable[[str], bool] = lambda repo: True) -> set[str]:
    by_repo = _keys_in(entry)
    return {entry.key} | {
        key + REPLY for repo in filter(is_wanted, by_repo) for key in by_repo[repo]
    }

"""Which repositories a list of opt-outs means.

A repository's name is a row of steps, such as `karpathy/micrograd`. An entry matches if its own
steps stand together anywhere in that row, whatever their case. Doubt goes to the opt-out:

    micrograd, micrograd/    a repository, an owner or a folder of that name, and all below it
    karpathy/micrograd       that one, and a plain `micrograd` whose owner is not known
    karpathy/*, *-mirror     globs, a step at a time
    git@github.com:karpathy/micrograd.git    as `karpathy/micrograd`, on any host
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from codemill._util.text import NotTextError, decode, with_lf
from codemill.errors import UsageError
from codemill.urls import is_bucket_url, without_credentials

Steps = tuple[str, ...]
#: The URLs of the repositories that have any, and of those with folders in their names.
Origins = Mapping[str, Sequence[str]]

_HOST = re.compile(
    r"""[a-z][a-z0-9+.-]*://[^/]*                           # of a URL
      | [\w.-]+@[\w.-]+: | [\w-]+(?:\.[\w-]+)+:             # as scp has it
      | [\w.-]+\.(?:com|org)(?=/.) | [\w-]+(?:\.[\w-]+)+(?=/[^/]+/[^/])  # with no scheme
    """,
    re.X,
)
#: What a browser's address has after the repository.
_PAGE = re.compile(r"(/[^/]+/[^/]+)/(?:tree|blob|src|commits?|issues|pulls?|releases|archive)\b.*")
_AFTER_PATH = re.compile(r"(?:/-/|[?#]).*")
#: What a downloaded archive has after the repository's name.
_RELEASE = re.compile(r"-(?:main|master|v?\d+\.\d[\w.]*|[0-9a-f]{40})$")
#: In a list file: a bullet, and a comment.
_AROUND_ENTRY = re.compile(r"^\s*[-*]\s+(?=[^\s#])|(?:^|\s)#.*")
_WILDCARD = re.compile(r"[*?[]")


class RepoPatterns:
    """Names, owners, URLs and globs of repositories. It pickles."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        #: As they were given, each once, and with no password.
        self.entries = tuple(dict.fromkeys(without_credentials(it.strip()) for it in entries))
        self._plain: dict[Steps, list[str]] = defaultdict(list)
        self._by_last_step: dict[str, list[str]] = defaultdict(list)
        self._globs: dict[str, list[tuple[Steps, str]]] = defaultdict(list)  # by a plain step
        for entry in self.entries:
            if re.search(r"[,;\t]", entry):  # it would match nothing, and so clear every version
                raise UsageError(
                    f"{entry!r} looks like several entries, or a row of a table. Give each "
                    "repository by itself, in a list file on a line of its own."
                )
            if is_bucket_url(entry):  # nor would a list that is kept there
                raise UsageError(
                    f"{entry} is in a bucket. Name a repository by its name or its git URL, and "
                    "copy a list of them to a disk."
                )
            if not (steps := _steps(entry.removeprefix("@"))):
                raise UsageError(
                    f"{entry!r} names no repository. Write a name, owner/name, owner/* or a URL."
                )
            plain = [step for step in steps if not _WILDCARD.search(step)]
            if len(plain) < len(steps):
                self._globs[plain[0] if plain else ""].append((steps, entry))
            else:
                self._plain[steps].append(entry)
                self._by_last_step[steps[-1]].append(entry)

    def __len__(self) -> int:
        return len(self.entries)

    @staticmethod
    def read(path: str | Path) -> list[str]:
        """The entries of a list file: one to a line, with `#` before a comment."""
        try:
            text = decode(Path(path).expanduser().read_bytes()).text
        except (OSError, NotTextError) as error:
            why = getattr(error, "strerror", error)
            raise UsageError(f"cannot read the list of repositories {path}: {why}.") from None
        lines = with_lf(text.replace("\ufeff", "")).split("\n")  # joined files have several marks
        entries = (_AROUND_ENTRY.sub("", line).strip().strip("\"',") for line in lines)
        return [entry for entry in entries if entry]

    def matching(self, *names: str | None) -> list[str]:
        """The entries that mean the repository with these names and URLs, sorted."""
        rows = [steps for name in names if name and (steps := _steps(name))]
        found = {entry for steps in rows for entry in self._within(steps)}
        if all(len(steps) == 1 for steps in rows):  # nothing says who owns it
            for (name,) in rows:
                found.update(self._by_last_step.get(name, ()))
                found.update(self._by_last_step.get(_RELEASE.sub("", name), ()))
        return sorted(found)

    def matching_checkout(self, name: str, *urls: str | None) -> list[str]:
        """The folders above a checkout are in its name, and need not be its owner."""
        return sorted({*self.matching(name, *urls), *self.matching(name.rpartition("/")[2], *urls)})

    def matching_in(self, origins: Origins, name: str) -> list[str]:
        """For a repository in a version, as when it was first read."""
        if name in origins:
            return self.matching_checkout(name, *origins[name])
        return self.matching(name)

    def unmatched(self, matched: Iterable[str]) -> list[str]:
        """The entries that are not among those that `matching` has given."""
        seen = set(matched)
        return [entry for entry in self.entries if entry not in seen]

    def _within(self, steps: Steps) -> Iterator[str]:
        globs = [glob for step in ("", *steps) for glob in self._globs.get(step, ())]
        for start in range(len(steps)):
            for end in range(start + 1, len(steps) + 1):
                yield from self._plain.get(steps[start:end], ())
            for glob, entry in globs:
                run = steps[start : start + len(glob)]
                if len(run) == len(glob) and all(map(fnmatchcase, run, glob)):
                    yield entry


def origins_in(provenance: Mapping[str, Any]) -> Origins:
    """The first release recorded only the URLs that it fetched."""
    fetched = {it["name"]: [it["git"]] for it in provenance["recipe"]["sources"] if "git" in it}
    return dict(provenance.get("origins", fetched))


def _steps(name: str) -> Steps:
    name = unicodedata.normalize("NFC", without_credentials(name).casefold()).replace("\\", "/")
    if host := _HOST.match(name):
        name = _AFTER_PATH.sub("", "/" + name[host.end() :].lstrip("/"))
        name = page[1] if (page := _PAGE.fullmatch(name)) else name
    steps = (step.strip().removesuffix(".git") for step in name.split("/"))
    return tuple(step for step in steps if step not in ("", "."))

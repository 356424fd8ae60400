"""Which repositories a list of opt-outs means.

A repository's name is a row of steps, such as `karpathy/micrograd`. An entry matches if its own
steps stand together anywhere in that row, whatever their case. If an entry might name a
repository, it matches:

    micrograd, micrograd/    a repository, an owner or a folder of that name, and all below it
    karpathy/micrograd       that one, and a plain `micrograd` whose owner is not known
    karpathy/*, *-mirror     globs, a step at a time
    git@github.com:karpathy/micrograd.git    as `karpathy/micrograd`, on any host
    karpathy/micrograd/wiki                  the repository that it lies in

An entry that could match nothing, such as a row of a table, is refused.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Any

from ahocorasick_rs import AhoCorasick

from codemill._util.hashing import short_id
from codemill._util.text import NotTextError, decode, with_lf
from codemill.errors import UsageError
from codemill.urls import is_bucket_url, without_credentials

#: The option of the first stage that lists them.
OPT_OUTS = "exclude_repos"

Steps = tuple[str, ...]
#: The URLs of the repositories that have any, and of those with folders in their names.
Origins = Mapping[str, Sequence[str]]

#: The ledger's reason for a file that `exclude_repos` left out.
OPTED_OUT = "excluded repo"
#: What a version has in place of such a file's source, repository and path.
UNNAMED = "(excluded)"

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
#: In a list file: a bullet or a number, a date beside the entry, and a comment.
_AROUND_ENTRY = re.compile(
    r"""^\s*(?:[-*+\u2022]|\d+[.)])\s+(?:\[[ x]\]\s+)?(?=[^\s\#])
      | (?<!\S)\d{4}-\d\d-\d\d\s+(?=[^\s\#]) | \s+\d{4}-\d\d-\d\d(?!\S)
      | (?:^|\s)\#.*""",
    re.X,
)
_LINK = re.compile(r"(?:\[[^]]*\]\(|<)(\S+)[)>]")
_WILDCARD = re.compile(r"[*?]|\[[^]]+\]")


def hashed(repo: str) -> str:
    """The entry by which a version remembers an excluded repository without naming it."""
    return f"{UNNAMED}{short_id(repo.casefold())}"


class RepoPatterns:
    """Matches repositories against names, owners, URLs and globs."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        #: As they were given, each once, and with no password.
        self.entries = tuple(dict.fromkeys(without_credentials(entry.strip()) for entry in entries))
        self._hashed = {entry for entry in self.entries if entry.startswith(UNNAMED)}
        self._plain: dict[Steps, list[str]] = defaultdict(list)
        #: By the names that an entry has inside it, which is also how it meets an ownerless one.
        self._inside: dict[Steps, list[str]] = defaultdict(list)
        globs = {}
        for entry in (entry for entry in self.entries if entry not in self._hashed):
            steps = _understood(entry)
            if any(map(_WILDCARD.search, steps)):
                globs[entry] = steps
            else:
                self._plain[steps].append(entry)
            for name in _names_inside(steps):
                self._inside[name].append(entry)
        self._globs = _by_rarest_literal(globs)
        self._literals = AhoCorasick([*filter(None, self._globs)]) if globs else None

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
        lines = with_lf(_visible(text)).split("\n")
        entries = (_AROUND_ENTRY.sub("", line).strip().strip("\"'`,") for line in lines)
        return [link[1] if (link := _LINK.fullmatch(line)) else line for line in entries if line]

    def matching(self, *names: str | None) -> list[str]:
        """The entries that mean the repository with these names and URLs, sorted."""
        known = [*filter(None, names)]
        rows = [steps for name in known for one in name.split(",") if (steps := _steps(one))]
        found = {entry for steps in rows for entry in self._within(steps)}
        if not (owned := [steps for steps in rows if steps[1:]]):
            rows += [(_RELEASE.sub("", name),) for (name,) in rows]
        found.update(entry for steps in owned or rows for entry in self._inside.get(steps, ()))
        if self._hashed:
            found |= self._hashed & {UNNAMED if UNNAMED in name else hashed(name) for name in known}
        return sorted(found)

    def matching_checkout(self, name: str, *urls: str | None) -> list[str]:
        """Like `matching`, for a name that may start with folders that are not its owner."""
        by_folder = set(self.matching(name.rpartition("/")[2], *urls)) - self._hashed
        return sorted({*self.matching(name, *urls), *by_folder})

    def matching_in(self, origins: Origins, name: str) -> list[str]:
        """The entries that mean a repository of a version that recorded these origins."""
        if name in origins:
            return self.matching_checkout(name, *origins[name])
        return self.matching(name)

    def unmatched(self, matched: Iterable[str]) -> list[str]:
        """The entries that are not among those that `matching` has given."""
        seen = self._hashed.union(matched)
        return [entry for entry in self.entries if entry not in seen]

    def _within(self, steps: Steps) -> Iterator[str]:
        for start, end in combinations(range(len(steps) + 1), 2):
            yield from self._plain.get(steps[start:end], ())
        if self._literals is None:
            return
        literals = self._literals.find_matches_as_strings("/".join(steps), overlapping=True)
        for glob, entry in (pair for text in {"", *literals} for pair in self._globs.get(text, ())):
            starts = range(len(steps) - len(glob) + 1)
            if any(all(map(fnmatchcase, steps[start:], glob)) for start in starts):
                yield entry


def origins_in(provenance: Mapping[str, Any]) -> Origins:
    """The origins in a provenance. One of format 1 may have only the URLs that were fetched."""
    if "origins" in provenance or not provenance:
        return dict(provenance.get("origins", {}))
    return {
        source["name"]: [source["git"]]
        for source in provenance["recipe"]["sources"]
        if "git" in source
    }


def add_origins(known: dict[str, list[str]], more: Origins) -> None:
    """Have each repository in `known` go by the URLs that it has in `more` as well."""
    for repo, urls in more.items():
        known[repo] = sorted({*known.get(repo, ()), *urls})


def opt_outs_in(record: Mapping[str, Any]) -> list[str]:
    """The entries as a manifest or a provenance gives them. A copy's provenance may be empty."""
    (options,) = record["recipe"]["stages"][0].values() if record else [{}]
    return list(options.get(OPT_OUTS, ()))


def excluded_in(provenance: Mapping[str, Any]) -> list[str]:
    """The `hashed` entries that a version recorded for the repositories that it excludes."""
    return [entry for entry in opt_outs_in(provenance) if entry.startswith(UNNAMED)]


def _understood(entry: str) -> Steps:
    """An entry's steps. One that is misread would match nothing, and so clear every version."""
    if is_bucket_url(entry):
        raise UsageError(
            f"{entry} is in a bucket. Name a repository by its name or its git URL, and "
            "copy a list of them to a disk."
        )
    if not (steps := _steps(entry)):
        raise UsageError(
            f"{entry!r} names no repository. Write a name, owner/name, owner/* or a URL."
        )
    signs = "._+-~%" if _HOST.match(entry) else "._+-~"
    letters = {letter for step in steps for letter in _WILDCARD.sub("", step).rstrip("#")}
    is_odd = any(
        unicodedata.category(letter)[0] not in "LMN" for letter in letters.difference(signs)
    )
    if is_odd or re.search(r"""[\s,;|"']|^\[[^]]*\]$""", entry):
        raise UsageError(
            f"{entry!r} is not one repository's name or URL. Give each by itself, in a list file "
            "on a line of its own. Write ? for a space or another sign that is part of a name."
        )
    return steps


def _names_inside(steps: Steps) -> set[Steps]:
    """`ada/pantry/wiki` may mean `ada/pantry`, or a `pantry` or `wiki` that has no known owner."""
    if len(steps) > 1 and not steps[-1].strip("*"):
        return {steps[:-1], *_names_inside(steps[:-1])}
    runs = (steps[start:end] for start, end in combinations(range(len(steps) + 1), 2))
    return {run for run in runs if run[1:]} | {steps[1:2], steps[-1:]}


def _by_rarest_literal(globs: Mapping[str, Steps]) -> dict[str, list[tuple[Steps, str]]]:
    """Each glob under a text that any match must hold, so that a name meets few of them."""
    literals = {entry: _WILDCARD.split("/".join(steps)) for entry, steps in globs.items()}
    uses = Counter(text for texts in literals.values() for text in texts)
    indexed = defaultdict(list)
    for entry, texts in literals.items():
        rarest = min(texts, key=lambda text: (not text, uses[text], -len(text)))
        indexed[rarest].append((globs[entry], entry))
    return indexed


def _visible(text: str) -> str:
    """Less byte order marks and the other invisible characters that come with pasted text."""
    return (
        text
        if text.isascii()
        else "".join(letter for letter in text if unicodedata.category(letter) != "Cf")
    )


def _steps(name: str) -> Steps:
    name = unicodedata.normalize("NFKC", _visible(without_credentials(name)).casefold())
    if host := _HOST.match(name := name.replace("\\", "/")):
        name = _AFTER_PATH.sub("", "/" + name[host.end() :].lstrip("/"))
        name = page[1] if (page := _PAGE.fullmatch(name)) else name
    steps = (step.lstrip(" @-").rstrip(" .").removesuffix(".git") for step in name.split("/"))
    return tuple(filter(None, steps))

"""Takes the people out of a commit's message: trailers, addresses, names and handles."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache, partial

from ahocorasick_rs import AhoCorasick

from codemill.toolkit import with_lf

_SOMEONE = "someone"
_BOT = re.compile(
    r"\[bot\]|(?<![a-z])bot(?![a-z])|(?-i:[a-z]Bot\b)|dependabot|renovate|greenkeeper|pyup"
    r"|github[- ]actions|pre-commit-ci|semantic-release|release-please",
    re.I,
)
#: Lines that name people or a review system, wherever a squash has left them.
_TRAILER = re.compile(
    r"""(?imx) ^[ \t>*#-]*
        (?: (?: [\w-]+-(?:by|to|id|on|revid|url) | (?:\w+e[dn]|patch)[ ]by | thanks[ ]to
              | cc | authors? | committer | reviewers? | subscribers | differential[ ]revision
            )[ ]?:
          | (?:signed.off|co.authored).by\b | (?:R|TBR|CC)= | \(cherry.picked[ ]from[ ]
        ).*\n?
      | [ ](?:signed-off|co-authored)-by:.*"""
)
#: Git takes a last paragraph of such lines for trailers, whatever their keys.
_LAST_TRAILERS = re.compile(r"\n\n(?:[\w-]++: .*+(?:\n[ \t].*+)*+(?:\n|\Z))++\Z")
#: An image's scale, as in `logo@2x.png`, is no host.
_ADDRESS = r"[\w.+-]{1,64}@(?!\dx\.)(?:[\w-]++(?:\.[\w-]++)*\.[A-Za-z]{2,}|localhost)\b"
#: An address, with the name that stands before it.
_MAILBOX = re.compile(rf"(?:\b[^\W\d_a-z][\w.'-]*+ ){{0,4}}<[^<>\s]+@[^<>\s]+>|{_ADDRESS}")
_IDENTITY = re.compile(r"^[ \t]*[\w-]+-by: *(.{1,200}<.{1,200}>)", re.I | re.M)
_CUE = (
    r"\b(?:thanks?|thx|credits?|kudos|cc|h/t|by|per|via|(?:patch|request #\d+) from)"
    r"(?: you)?(?: to)?[,:]? |git(?:hub|lab)\.com[/:]|/home/|/users/"
)
_WORD = re.compile(r"(@?)(\w[\w-]*+)")
#: Words that may be names, since they follow a cue or start with `@`.
_MENTION = re.compile(
    rf"(?i)({_CUE}|(?<![\w`])(?=@))(@?\w[\w-]*+(?:(?:, | and | & )(?!{_CUE})@?\w[\w-]*+)*)"
)
#: Words that stand where a name would.
_NOBODY = {
    *("admin", "administrator", "author", "build", "code", "contact", "default", "dev"),
    *("developer", "git", "github", "hello", "info", "mail", "me", "none", "noreply", "root"),
    *("the", "team", "test", "tester", "ubuntu", "unknown", "user"),
}


@lru_cache(1024)
def is_bot(author: str) -> bool:
    return _BOT.search(author) is not None


def names_of(author: str, committer: str, message: str) -> set[str]:
    """In lower case: the full names of a commit's people, each word of those, and their handles."""
    in_trailers = _IDENTITY.findall(message) if "<" in message else ()
    return _names(author).union(_names(committer), *map(_names, in_trailers))


@lru_cache(1024)
def _names(identity: str) -> set[str]:
    """With the ways that others write them, as `Grace Hopper` for `Hopper, Grace B. (Navy)`."""
    if is_bot(identity):
        return set()
    name, _, address = _plain(identity).rpartition("<")
    words = " ".join(reversed(re.sub(r'\(.*?\)|"', "", name).split(","))).split()
    ends = words[:1] + words[1:][-1:]
    found = {name.strip(), " ".join(words), " ".join(ends), "".join(ends), *words}
    found.add(address.partition("@")[0].rpartition("+")[2])
    found |= {re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", own)) for own in found}
    return {own for own in found - _NOBODY if len(own) > 1 and len(own.encode()) > 2}


def _plain(text: str) -> str:
    """In lower case, with single spaces. `lower` alone would make two characters of an İ."""
    return " ".join(text.replace("İ", "i").lower().split())


def _is_distinct(name: str) -> bool:
    """Whether it is no ordinary word, wherever it stands."""
    return " " in name or not name.isascii()


class People:
    """Those who have worked on a repository, as `names_of` gives them."""

    def __init__(self, names: Collection[str]) -> None:
        self._search = AhoCorasick(sorted(names))

    def mentioned_in(self, message: str) -> set[str]:
        found = set(self._search.find_matches_as_strings(text := _plain(message), overlapping=True))
        mentions = _MENTION.findall(text) if found else ()
        cued = {word for _, words in mentions for _, word in _WORD.findall(words)}
        return {name for name in found if name in cued or _is_distinct(name)}

    def without(self, message: str, author: str) -> str:
        """The message with nobody in it. Its own author is found even with no cue."""
        text = _TRAILER.sub("", with_lf(message)).strip()
        text = _MAILBOX.sub(_SOMEONE, text) if "@" in text else text
        names = set(filter(_is_distinct, mentioned := self.mentioned_in(text)))
        own = _plain(author.rpartition("<")[0])
        names.update([own] if own in _names(author) and own in _plain(text) else ())
        for name in sorted(names, key=lambda name: (-len(name), name)):
            spaced = r"\s+".join(map(re.escape, name.split()))
            text = re.sub(rf"(?i)@?(?<![a-z0-9_]){spaced}(?![a-z0-9_])", _SOMEONE, text)

        def hidden(cue: str, word: re.Match[str]) -> str:
            return _SOMEONE if _plain(word[2]) in mentioned or (cue and word[1]) else word[0]

        def each_hidden(mention: re.Match[str]) -> str:
            return mention[1] + _WORD.sub(partial(hidden, mention[1]), mention[2])

        text = _LAST_TRAILERS.sub("", text)
        text = _MENTION.sub(each_hidden, text) if mentioned or "@" in text else text
        return re.sub(r"\n{3,}", "\n\n", text).rstrip("-\n ").strip()

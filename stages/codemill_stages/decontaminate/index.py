"""The n-grams of the benchmarks, and which snippet a document holds.

*Boilerplate* is the n-grams that many tasks of one benchmark share, such as imports, a test
harness or an instruction. Holding those says nothing about a document.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from codemill import UsageError
from codemill.toolkit import UNSPACED, Hashes, is_in, shingles_of
from codemill_stages._shared import shingles
from codemill_stages._shared.licenses import license_header
from codemill_stages.decontaminate.benchmarks import FUNCTION, USUAL_FIELDS, Snippet, field_name

_WORD = re.compile(rf"[^\W\d{UNSPACED}][^\W{UNSPACED}]*|[^\W\d]")
_MIN_WORDS = 4  # different ones; a call with a list of numbers is trivial however long it is
_LINE_MARK = re.compile(rb"\n[ \t]*+(?:\*|--)(?=\s)")  # within a block comment, or SQL's
_MARKS = bytes.maketrans(b"'#\\", b'"  ')
#: Boilerplate is in this share of the tasks, and in this many or all. A benchmark may well have a
#: few variants of one problem.
_MANY_SHARE, _MANY_TASKS = 0.05, 3
_SIEVE_MASK = np.uint64(2**24 - 1)


def ngrams(texts: Sequence[bytes], width: int) -> Iterator[Hashes]:
    """The hashes of each text's n-grams, whatever its quotes, and inside a comment or a string."""
    return shingles_of([*map(_unquoted, texts)], width, bits=64)


def _unquoted(text: bytes) -> bytes:
    for mark in (rb"\n", rb"\r", rb"\t", b"//"):
        text = text.replace(mark, b" ")
    return _LINE_MARK.sub(b" ", text).translate(_MARKS)


class Index:
    """The n-grams to look for, sorted, each with the number of its snippet.

    A snippet is sought by its own n-grams, which are those that are not boilerplate. If those are
    too few to tell, it is sought whole, and a document must hold its own part as well.
    """

    def __init__(self, snippets: list[Snippet], fields: Sequence[str], width: int, min_tokens: int):
        #: The fields of prompts, solutions and tests, and those that the user has chosen.
        self.usual = usual = {None, FUNCTION, *USUAL_FIELDS, *map(field_name, fields)}
        least = max(min_tokens - width + 1, 2)
        worded = [one for one in snippets if len(set(_WORD.findall(one.text))) >= _MIN_WORDS]
        texts = [one.text[len(license_header(one.text)) :].encode() for one in worded]
        hashed = zip(worded, ngrams(texts, width), strict=True)
        sets = {one: np.unique(hashes) for one, hashes in hashed if len(hashes) >= least}

        self.snippets: list[Snippet] = []
        #: How many different n-grams are boilerplate.
        self.boilerplate = 0
        sought, own = [], []
        for members, common, frequency in _benchmarks(sets):
            self.boilerplate += len(common)
            for snippet in members:
                hashes = sets[snippet]
                places = common.searchsorted(hashes)
                is_own = ~is_in(hashes, common)
                if len(hashes) > is_own.sum() >= least:
                    hashes, is_own = hashes[is_own], is_own[is_own]
                # A prompt or a solution that some rows repeat is still a prompt or a solution.
                if is_own.any() or (snippet.field in usual and frequency[places].min() <= 0.5):
                    self.snippets.append(snippet._replace(text=""))
                    sought.append(hashes)
                    own.append(is_own)
        if not sought:
            raise UsageError(
                f"the benchmarks hold no text of {min_tokens} tokens or more. "
                "Check the files, or lower `min_tokens`."
            )
        #: How many prompts, solutions and tests are too short to look for.
        self.trivial = sum(
            one.field in usual and one.field != FUNCTION and one not in sets
            for one in snippets
            if one.text.strip()
        )
        self._sizes, self._own_sizes = np.array([(len(flags), flags.sum()) for flags in own]).T
        order = np.argsort(hashes := np.concatenate(sought))
        self._hashes, self._is_own = hashes[order], np.concatenate(own)[order]
        self._owners = np.repeat(np.arange(len(sought)), self._sizes)[order]
        #: By a hash's low bits: whether any n-gram has them. It spares nearly all the searching.
        self._sieve = np.zeros(_SIEVE_MASK + 1, bool)
        self._sieve[hashes & _SIEVE_MASK] = True

    def best_match(
        self, hashes: Hashes, threshold: float, max_shared: int
    ) -> tuple[Snippet, float] | None:
        """Of the snippets that a document holds, the one with the largest share of its n-grams."""
        if not len(likely := hashes[self._sieve.take(hashes & _SIEVE_MASK)]):
            return None
        found = shingles.find(self._hashes, np.unique(likely))[1]
        owners, count = self._owners[found], len(self.snippets)
        held = np.bincount(owners, minlength=count)
        share, own_held = held / self._sizes, np.bincount(owners, self._is_own[found], count)
        matches = (share >= threshold) & (own_held >= threshold * self._own_sizes)
        matches |= np.where(self._own_sizes, own_held, held) > max_shared
        best = int(np.argmax(share * matches))
        return (self.snippets[best], share[best]) if matches[best] else None


def _benchmarks(sets: dict[Snippet, Hashes]) -> Iterator[tuple[list[Snippet], Hashes, np.ndarray]]:
    """Each benchmark's snippets, its boilerplate, and the share of its tasks that has each of that.

    A benchmark is a file of tasks, or all the files that are one task each.
    """
    rows: dict[Path, dict[int, list[Snippet]]] = defaultdict(lambda: defaultdict(list))
    for snippet in sets:
        rows[snippet.file][snippet.row].append(snippet)
    benchmarks: dict[Path | None, list[list[Snippet]]] = defaultdict(list)
    for file, tasks in rows.items():
        benchmarks[file if len(tasks) > 1 else None] += tasks.values()
    for tasks_of_one in benchmarks.values():
        held = (np.unique(np.concatenate([sets[one] for one in task])) for task in tasks_of_one)
        distinct = {hashes.tobytes(): hashes for hashes in held}.values()
        hashes, counts = np.unique(np.concatenate([*distinct]), return_counts=True)
        is_common = counts >= max(2, min(_MANY_TASKS, len(distinct)), _MANY_SHARE * len(distinct))
        members = [snippet for task in tasks_of_one for snippet in task]
        yield members, hashes[is_common], counts[is_common] / len(distinct)

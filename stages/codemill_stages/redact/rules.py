"""The kinds of secret, and the two passes over a column that pick the rows worth searching."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2  # type: ignore[import-untyped]

from codemill.placeholders import SECRET_KINDS, SecretKind
from codemill.toolkit import unchunked, uncut
from codemill_stages.redact import emails, encoded, literals, logins, private_keys, tokens
from codemill_stages.redact.noise import noisy
from codemill_stages.redact.source import RE2_OPTIONS, Range, SourceText, compiled

Finding = tuple[int, int, SecretKind]

#: A kind, its finder, and the hint that calls for the finder. With None, a noisy place does.
_RULES: list[tuple[SecretKind, Callable[[SourceText], Iterator[Range]], str | None]] = [
    ("private_key", private_keys.find, private_keys.HINT),
    ("token", tokens.find_shaped, tokens.HINT),
    ("token", tokens.find_known, None),
    ("token", encoded.find_logins, encoded.BASIC),
    ("url_password", logins.find, logins.HINT),
    ("secret", literals.find_labelled, literals.HINT),
    ("secret", lambda source: literals.find_at(source, source.places), None),
    ("secret", encoded.find_in_kubernetes, encoded.KUBERNETES),
    ("secret", lambda source: encoded.find_hidden(source, findings), None),
    ("email", emails.find, emails.HINT),
    ("email", emails.find_mailboxes, emails.MAILBOX),
]
_SECRETS = tuple(kind for kind in SECRET_KINDS if kind != "email")
_HINTS = [hint for _, _, hint in _RULES if hint]


@cache
def _hint_set() -> Any:
    hints = re2.Set.SearchSet(RE2_OPTIONS)
    for hint in _HINTS:
        hints.Add(hint.encode())
    hints.Compile()
    return hints


def findings(source: SourceText, kinds: Collection[str] = _SECRETS) -> Iterator[Finding]:
    hinted = [_HINTS[index] for index in _hint_set().Match(source.text) or ()]
    for kind, find, hint in _RULES:
        if kind in kinds and (hint in hinted if hint else source.places):
            yield from ((start, end, kind) for start, end in find(source))


def suspects(column: pa.ChunkedArray) -> Iterator[int]:
    """The rows that have a hint or a noisy place, some of them twice."""
    if column.null_count < len(column):
        # A hint may take in the byte before a token, which has to be of the token's own row.
        lines = pc.binary_join_element_wise("", column.fill_null(""), "\n")
        joined, starts = uncut(unchunked(lines))
        data, row = joined.data, -1
        yield from np.flatnonzero(np.logical_or.reduceat(noisy(data), starts[:-1])).tolist()
        hints = compiled("|".join(_HINTS))
        while hint := hints.search(data, int(starts[row + 1])):
            yield (row := int(starts.searchsorted(hint.start(), "right")) - 1)

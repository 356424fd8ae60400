"""The kinds of secret. Each has a hint, which all text is scanned for, and a finder."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from codemill_stages.redact import assignments, emails, logins, private_keys, tokens
from codemill_stages.redact.patterns import Range, occurring

SecretKind = Literal["private_key", "token", "url_password", "secret", "email"]


class Rule(NamedTuple):
    #: Matches wherever `find` would find something.
    hint: str
    #: Takes a text and its language.
    find: Callable[[bytes, str | None], Iterator[Range]]
    #: Harmless in a string, a comment, a regex or JSX text.
    placeholder: bytes

    def replace(self, source: bytes, language: str | None) -> tuple[bytes, int]:
        """The new text and its number of placeholders. Finds that overlap get one."""
        pieces, position = [], 0
        for start, end in sorted(self.find(source, language)):
            if start >= position:
                pieces.append(source[position:start])
            position = max(position, end)
        return self.placeholder.join([*pieces, source[position:]]), len(pieces)


RULES: dict[SecretKind, Rule] = {
    "private_key": Rule(private_keys.HINT, private_keys.find, b"REDACTED_KEY"),
    "token": Rule(tokens.HINT, tokens.find, b"REDACTED_TOKEN"),
    "url_password": Rule(logins.HINT, logins.find, b"REDACTED_PASSWORD"),
    "secret": Rule(assignments.HINT, assignments.find, b"REDACTED_SECRET"),
    "email": Rule(emails.HINT, emails.find, b"redacted@example.com"),
}

#: The states of the tokens' hint would multiply with those of the others.
_PASSES: tuple[tuple[SecretKind, ...], ...] = (
    ("token",),
    tuple(kind for kind in RULES if kind != "token"),
)


def suspects(texts: Sequence[bytes | None]) -> dict[SecretKind, list[int]]:
    """For each kind, in the order of `RULES`, the texts that match its hint."""
    rows: dict[SecretKind, list[int]] = {kind: [] for kind in RULES}
    for kinds in _PASSES:
        hints = tuple(RULES[kind].hint for kind in kinds)
        for row, text in enumerate(texts):
            for hint in occurring(hints, text) if text else ():
                rows[kinds[hint]].append(row)
    return rows

"""A file's path as a comment on its first line, for a model that has no token to name files.

No control token marks that line, so the decoder goes by its shape. A file with no path, whose own
first line has that shape, gets an empty comment in front, and so nothing is ever lost.
"""

import re

from codemill.tokenizer.codemill_decoder import PATH_COMMENT, UNDECIDED

_SLASHED = re.compile(r"\.(go|[cm]?[jt]sx?|c|h|cc|[ch]pp|cs|java|kt|rs|scala|swift|dart|php)$")


def path_comment(path: str) -> bytes:
    """Without its newline."""
    sign = b"// " if _SLASHED.search(path) else b"# "
    return sign + re.sub(rb"\s", b"_", path.encode())


def could_be_mistaken(opening: bytes, *, goes_on: bool) -> bool:
    return bool(PATH_COMMENT.match(opening) or (goes_on and UNDECIDED.fullmatch(opening)))

"""A source file's bytes as text, however it was saved."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from codemill.reasons import BINARY

_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
#: A line in which Python, Ruby, XML or HTML names a legacy encoding.
_DECLARATION = re.compile(
    rb"""(?i)(?:(?:#|<\?xml)[^\r\n]*coding|<meta[^>]*charset)[:=][ "']*+(?!utf|ascii)[^\r\n]*"""
)
#: With fewer bytes that are not ASCII, a lone `©` fits a rare code page as well as the right one.
_ENOUGH_EVIDENCE = 4
_CONTROL = bytes([*range(0x09), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

#: The distributions that shape what `decode` gives, for a stage's `libraries`.
DECODING_LIBRARIES = ("chardet",)


class NotTextError(ValueError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Decoded(NamedTuple):
    text: str
    encoding: str
    guessed: bool = False


def decode(data: bytes) -> Decoded:
    """Read bytes as UTF-8 if they are valid, and else in the encoding that `chardet` finds."""
    is_wide = data.startswith(_WIDE_BOMS)
    if not is_wide and _looks_binary(data):
        raise NotTextError(BINARY, "NUL and control bytes; UTF-16 needs a byte order mark")
    encoding, guessed = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8", False
    try:
        try:
            return Decoded(data.decode(encoding), encoding)
        except UnicodeError:
            if encoding == "utf-8-sig" or (not is_wide and _is_damaged_utf8(data)):
                raise
        encoding, guessed = _detect(data, is_wide)
        return Decoded(data.decode(encoding), encoding, guessed)
    except UnicodeDecodeError as error:
        problem = f"not valid {encoding.upper()} at byte {error.start}; save it as UTF-8"
        raise NotTextError("encoding", problem) from None


def _detect(data: bytes, is_wide: bool) -> tuple[str, bool]:
    """Return the encoding and whether it is a guess. Plain code is left out, as it says nothing."""
    import chardet

    declaration = _DECLARATION.findall(data, 0, 1024)[:1]
    lines = [data] if is_wide else [line for line in data.splitlines() if not line.isascii()]
    is_stated = is_wide or bool(declaration)
    is_clear = is_stated or len(data) - len(data.decode("ascii", "ignore")) >= _ENOUGH_EVIDENCE
    era = chardet.EncodingEra.ALL if is_clear else chardet.EncodingEra.MODERN_WEB
    sample = b"\n".join(lines if is_wide else declaration + lines)
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)
    return found["encoding"] or "utf-8", not is_stated or found["confidence"] < 0.95


def _looks_binary(data: bytes) -> bool:
    """A NUL or two in a string literal does not make a file binary."""
    head = data[:8192]
    return b"\0" in head and len(head) - len(head.translate(None, _CONTROL)) > 2 + len(head) // 20


def _is_damaged_utf8(data: bytes) -> bool:
    """If most of its other bytes are right as UTF-8, any other encoding would garble those."""
    valid, plain = (len(data.decode(codec, "ignore").encode()) for codec in ("utf-8", "ascii"))
    return valid - plain >= 2 * (len(data) - valid)


def line_ends(text: str) -> str:
    """Name the line ends of a text: lf, crlf, cr or mixed."""
    if "\r" not in text:
        return "lf"
    crlf = text.count("\r\n")
    counts = {"crlf": crlf, "cr": text.count("\r") - crlf, "lf": text.count("\n") - crlf}
    found = [name for name, count in counts.items() if count]
    return found[0] if len(found) == 1 else "mixed"


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_typed(text: str) -> str:
    """As an editor holds it: with LF, and no byte order mark."""
    return with_lf(text.removeprefix("\ufeff"))


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey: control characters become escapes."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def on_one_line(text: str) -> str:
    """`printable`, with its line ends as escapes too."""
    return printable(text).replace("\n", "\\n")


def counted(number: int, noun: str) -> str:
    """`1 file`, `1,200 files`, `2 repositories`."""
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def largest_first(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def tallied(counts: Mapping[str, int]) -> str:
    """`1,200 email, 3 token`, the largest count first."""
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common())


def first_few(names: Sequence[str], count: int = 5, total: int = 0) -> str:
    """`a, b and 7 more`. `total` is the length of a list of which `names` is only the start."""
    more = (total or len(names)) - count
    return ", ".join(names[:count]) + (f" and {more:,} more" if more > 0 else "")


def in_bytes(size: int) -> str:
    """`310 B`, `1.2 MB`."""
    for unit, scale in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"


def folders_above(path: str) -> Iterator[str]:
    """From the one that it lies in up to the top, which is the empty string."""
    while path:
        yield (path := path.rpartition("/")[0])

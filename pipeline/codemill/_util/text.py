"""A source file's bytes as text, however it was saved."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

_BOMS = (  # UTF-32 first: its little-endian mark starts with that of UTF-16
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODING_LINE = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)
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


def decode(data: bytes, language: str | None = None) -> Decoded:
    """As a byte order mark or a Python coding line says, or as UTF-8. Else `chardet` guesses."""
    declared = next((name for mark, name in _BOMS if data.startswith(mark)), None)
    if declared is None and _looks_binary(data):
        raise NotTextError("binary", "NUL and control bytes; UTF-16 needs a byte order mark")
    if declared is None and language == "python":
        declared = _declared_coding(data)
    guessed = not (declared or _is_utf8(data) or _is_damaged_utf8(data))
    encoding = declared or (guessed and _guess(data)) or "utf-8"
    try:
        text = data.decode(encoding)
        if declared:
            text.encode()  # a few codecs let lone surrogates through
    except UnicodeError as error:
        name, place = declared or encoding.upper(), getattr(error, "start", 0)
        raise NotTextError(
            "encoding", f"not valid {name} at byte {place}; save it as UTF-8"
        ) from None
    return Decoded(text, encoding, guessed)


def _guess(data: bytes) -> str | None:
    """From the lines that are not ASCII: the rest is code, which would pass for English."""
    import chardet

    telling = b"\n".join(line for line in data.splitlines() if not line.isascii())
    era = chardet.EncodingEra.MODERN_WEB  # without the code pages of DOS and mainframes
    found = chardet.detect(telling, encoding_era=era, prefer_superset=True, compat_names=False)
    return found["encoding"]


def _looks_binary(data: bytes) -> bool:
    """A NUL or two in a string literal does not make a file binary."""
    head = data[:8192]
    return b"\0" in head and len(head) - len(head.translate(None, _CONTROL)) > 2 + len(head) // 20


def _declared_coding(data: bytes) -> str | None:
    """A coding line counts unless the file has since been saved as UTF-8, which is plain to see."""
    if (line := _CODING_LINE.match(data, 0, 1024)) and (data.isascii() or not _is_utf8(data)):
        name = line[1].decode()
        with suppress(LookupError, UnicodeError):
            # Only a codec that reads its own declaration can be meant.
            if line[1].decode(name) == name and codecs.lookup(name).name != "utf-8":
                return codecs.lookup(name).name
    return None


def _is_damaged_utf8(data: bytes) -> bool:
    """If most of its other bytes are right as UTF-8, any other encoding would garble those."""
    valid, plain = (len(data.decode(it, "ignore").encode()) for it in ("utf-8", "ascii"))
    return valid - plain >= 2 * (len(data) - valid)


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeError:
        return False


def line_ends(text: str) -> str:
    """lf, crlf, cr or mixed."""
    if "\r" not in text:
        return "lf"
    crlf = text.count("\r\n")
    counts = {"crlf": crlf, "cr": text.count("\r") - crlf, "lf": text.count("\n") - crlf}
    found = [name for name, count in counts.items() if count]
    return found[0] if len(found) == 1 else "mixed"


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey: control characters become escapes."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str) -> str:
    """`1 file`, `1,200 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(size: int) -> str:
    """`310 B`, `1.2 MB`."""
    for unit, scale in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"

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
_LEGACY = "cp1252"  # the one encoding that is guessed rather than declared


class NotTextError(ValueError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Decoded(NamedTuple):
    text: str
    encoding: str
    guessed: bool = False


def decode(data: bytes, language: str | None = None) -> Decoded:
    """By a byte order mark, a Python coding line, UTF-8 or, where that is plausible, cp1252."""
    declared = next((name for mark, name in _BOMS if data.startswith(mark)), None)
    if declared is None and _looks_binary(data):
        raise NotTextError("binary", "NUL and control bytes; UTF-16 needs a byte order mark")
    if declared is None and language == "python":
        declared = _declared_coding(data)
    try:
        text = data.decode(declared or "utf-8")
        if declared:
            text.encode()  # a few codecs let lone surrogates through
        return Decoded(text, declared or "utf-8")
    except UnicodeError as error:
        problem = f"not valid {declared or 'UTF-8'} at byte {getattr(error, 'start', 0)}"
    if declared is None and _looks_western(data):
        with suppress(UnicodeError):
            return Decoded(data.decode(_LEGACY), _LEGACY, guessed=True)
    raise NotTextError("encoding", f"{problem}; save it as UTF-8")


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


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data


def _looks_western(data: bytes) -> bool:
    """Accents stand among ASCII letters. Cyrillic, Greek and CJK come as runs of high bytes."""
    runs = re.findall(rb"[\x80-\xff]+", data)
    in_long_runs = sum(len(run) for run in runs if len(run) > 2)
    part_utf8 = sum(len(run) for run in runs if _is_utf8(run))
    return 4 * max(in_long_runs, part_utf8) <= sum(map(len, runs))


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

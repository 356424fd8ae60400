"""The spelling of bytes in a byte-level vocabulary, where a space is `Ġ` and a newline `Ċ`."""

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(0x100) if byte not in _VISIBLE]
_SPELLING = {byte: 0x100 + place for place, byte in enumerate(_HIDDEN)}
_READING = {letter: byte for byte, letter in _SPELLING.items()}

#: The bytes that occur in UTF-8.
UTF8_BYTES = bytes([*range(0xC0), *range(0xC2, 0xF5)])


def spell(data: bytes) -> str:
    return data.decode("latin-1").translate(_SPELLING)


def read(token: str) -> bytes:
    try:
        return token.translate(_READING).encode("latin-1")
    except UnicodeEncodeError:  # not spelled in bytes: a token that was added by hand
        return token.encode()

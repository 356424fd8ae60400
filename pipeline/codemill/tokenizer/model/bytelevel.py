"""The spelling of bytes in a byte-level vocabulary, where a space is `Ġ` and a newline `Ċ`."""

from tokenizers import Tokenizer, decoders, pre_tokenizers

from codemill.standalone.codemill_decoder import SPELLED

_SPELLING = {byte: letter for letter, byte in SPELLED.items()}

#: The bytes that occur in UTF-8.
UTF8_BYTES = bytes([*range(0xC0), *range(0xC2, 0xF5)])


def spell(data: bytes) -> str:
    return data.decode("latin-1").translate(_SPELLING)


def wired(tokenizer: Tokenizer, split: pre_tokenizers.PreTokenizer) -> Tokenizer:
    """Have a BPE take the words of `split` in this spelling, and decode from it."""
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer

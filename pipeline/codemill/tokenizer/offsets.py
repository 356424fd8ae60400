"""Where each token comes from, in characters of the original source."""

import numpy as np

from codemill.tokenizer.codec import Codec
from codemill.tokenizer.format.grammar import AnnotatedText
from codemill.tokenizer.format.stream import NOTHING


def ids_and_offsets(doc: AnnotatedText, codec: Codec) -> tuple[list[int], list[tuple[int, int]]]:
    vocabulary, engine = codec.vocabulary, codec.engine
    stream = codec.render([doc], origins=True)
    ids: list[int] = []
    ranges: list[tuple[int, int]] = []  # in bytes of the source
    for piece, control, (origins, behind) in zip(
        stream.pieces, stream.controls.tolist(), stream.origins, strict=True
    ):
        position = 0
        for fragment in engine.fragments(piece) if piece else ():
            encoding = vocabulary.reference.encode(fragment, add_special_tokens=False)
            starts = position + character_starts(fragment.encode())
            first, end = starts[np.array(encoding.offsets, np.intp).reshape(-1, 2).T]
            first = np.minimum(first, len(origins) - 1)
            ids += encoding.ids
            ranges += zip(origins[first, 0], origins[np.maximum(end - 1, first), 1], strict=True)
            position = starts[-1]
        if control != NOTHING:
            ids.append(control)
            ranges.append((behind[0], behind[1]))
    in_characters = np.searchsorted(character_starts(doc.source), np.reshape(ranges, (-1, 2)))
    return ids, [(start, end) for start, end in in_characters.tolist()]


def character_starts(data: bytes) -> np.ndarray:
    """The offset of each character's first byte, and last the length."""
    return np.flatnonzero(np.frombuffer(data + b"\0", np.uint8) & 0xC0 != 0x80)

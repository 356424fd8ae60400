"""Where each token comes from, in characters of the original source."""

import numpy as np

from codemill.tokenizer.codec import Codec
from codemill.tokenizer.grammar import Annotated
from codemill.tokenizer.stream import NOTHING, render


def ids_and_offsets(doc: Annotated, codec: Codec) -> tuple[list[int], list[tuple[int, int]]]:
    vocabulary, engine = codec.vocabulary, codec.engine
    stream = render([doc], vocabulary.controls, vocabulary.settings.indent, origins=True)
    assert stream.origins is not None
    ids: list[int] = []
    ranges: list[tuple[int, int]] = []  # first and last byte in the rendered stream
    position = 0
    for piece, control in zip(stream.pieces, stream.controls.tolist(), strict=True):
        for fragment in engine.fragments(piece) if piece else ():
            encoding = vocabulary.reference.encode(fragment, add_special_tokens=False)
            starts = (position + _character_starts(fragment.encode())).tolist()
            ids += encoding.ids
            ranges += [
                (starts[first], max(starts[last] - 1, starts[first]))
                for first, last in encoding.offsets
            ]
            position = starts[-1]
        if control != NOTHING:
            ids.append(control)
            ranges.append((position, position))
        position += 1
    first, last = np.array(ranges, np.int64).reshape(-1, 2).T
    in_bytes = np.stack([stream.origins[first, 0], stream.origins[last, 1]], axis=1)
    in_characters = np.searchsorted(_character_starts(doc.source), in_bytes)
    return ids, [(start, end) for start, end in in_characters.tolist()]


def _character_starts(data: bytes) -> np.ndarray:
    """The offset of each character's first byte, and last the length."""
    return np.flatnonzero(np.frombuffer(data + b"\0", np.uint8) & 0xC0 != 0x80)

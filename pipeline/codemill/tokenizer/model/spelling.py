"""What each id stands for, as bytes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from codemill.errors import UsageError
from codemill.standalone.codemill_decoder import DEDENT, INDENT, marker_table, written_by
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model.vocabulary import METASPACE, Vocabulary

IdsLike = Sequence[int] | np.ndarray


class Spelling:
    """What each id stands for, with the markers as the bytes that the decoder reads."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        #: The ids that are not the model's to decode.
        self.literal = written_by(vocabulary.controls, vocabulary.special)
        if not vocabulary.has_bytes and "\n" in vocabulary.ids:
            self.literal[vocabulary.ids["\n"]] = b"\n"

    @cached_property
    def table(self) -> list[bytes]:
        """Of a vocabulary that has bytes."""
        markers = marker_table(self.vocabulary.settings.indent)
        tokens = enumerate(self.vocabulary.token_bytes)
        return [self.literal.get(id, data.translate(markers)) for id, data in tokens]

    def checked(self, ids: IdsLike | Any) -> list[int]:
        """Takes a list, a NumPy array or a tensor."""
        try:
            array = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        except ValueError:  # rows of different lengths
            array = np.empty((0, 0))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise UsageError(
                "expected one flat sequence of whole numbers; decode_batch takes several."
            )
        size = self.vocabulary.size
        if array.size and not 0 <= int(array.min()) <= int(array.max()) < size:
            place = next(i for i, id in enumerate(array.tolist()) if not 0 <= id < size)
            raise UsageError(
                f"id {array[place]} at position {place} is outside the vocabulary "
                f"(0 to {size - 1}). Is this the tokenizer that made the ids?"
            )
        return array.tolist()  # type: ignore[no-any-return]

    def shown(self, id: int) -> bytes:
        """A token for people to read: control tokens and markers by name."""
        vocabulary = self.vocabulary
        if id in vocabulary.special:
            return vocabulary.tokens[id].encode()
        if not vocabulary.has_bytes:
            return vocabulary.tokens.get(id, "").replace(METASPACE, " ").encode()
        data = self.table[id].replace(INDENT, c.INDENT.encode())
        return data.replace(DEDENT, c.DEDENT.encode())


def show(spelling: Spelling, ids: Iterable[int]) -> str:
    gap = b"" if spelling.vocabulary.has_bytes else b" "
    return gap.join(map(spelling.shown, ids)).decode(errors="replace")
